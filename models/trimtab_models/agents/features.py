"""What agents see of each asset: causal figures over a finite look-back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab_models.agents.prior import prior_exposure
from trimtab_models.prices.panel import Panel

VERSION = 2
"""Raise this whenever a feature's meaning changes. A policy records it, and is refused under another."""

TREND_YEARS = (1 / 52, 1 / 24, 1 / 12, 1 / 6, 1 / 4, 1 / 2, 1, 3)
PATH_STEPS, PATH_STEP_YEARS = 16, 1 / 26
LEAST_VOLATILITY = 1e-4


class Features(NamedTuple):
    values: Tensor
    """(rows, assets, features): trends, two for each signal, the log of volatility, the largest recent move."""
    usable: Tensor
    """(rows, assets): has a price, and enough returns in the look-back."""
    path: Tensor
    """(rows, assets, steps): the latest returns over volatility, oldest first. No steps unless asked for."""
    exposure: Tensor
    """(rows, 1): the share that the prior invests."""
    lacking: Tensor
    """(rows, signals): the signal is missing."""


@dataclass(frozen=True)
class FeatureSet:
    """Windows are set in years, so they mean the same on daily, weekly and monthly bars."""

    periods_per_year: int
    with_path: bool = False
    manages_volatility: bool = False
    signals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Each signal's mean and standard deviation in training."""

    @classmethod
    def for_training(cls, panel: Panel, with_path: bool, manages_volatility: bool) -> "FeatureSet":
        """A signal that has not changed yet can teach nothing, and is left out."""
        scales = {}
        for name in panel.signals:
            values = panel.signal(name).values[panel.priced]
            values = values[~np.isnan(values)]
            if len(values) and values.min() < values.max():
                scales[name] = (float(values.mean()), float(values.std()))
        return cls(panel.periods_per_year, with_path, manages_volatility, scales)

    @property
    def trend_windows(self) -> list[int]:
        return sorted({self._rows(years) for years in TREND_YEARS})

    @property
    def width(self) -> int:
        return len(self.trend_windows) + 2 * len(self.signals) + 2

    @property
    def signal_columns(self) -> slice:
        return slice(len(self.trend_windows), -2)

    @property
    def warm_up(self) -> int:
        """Returns that an asset needs before it is usable."""
        return max(6, self.periods_per_year // 4)

    @property
    def look_back(self) -> int:
        """For all but the longest trend."""
        return max(self.warm_up, self.periods_per_year)

    def compute(self, history: Panel, rows: Tensor, growth: Tensor | None = None) -> Features:
        """In float64, for ascending `rows`. Row t uses the returns that end at close t.

        `growth` stands in for the history's own, and the features can be differentiated by it.
        """
        growth = torch.from_numpy(history.growth) if growth is None else growth
        exposure = torch.ones(len(rows), 1).double()
        if self.manages_volatility:
            # A new listing cannot be held yet, so its storms are no reason to sell the others.
            listings = torch.from_numpy(history.priced.argmax(axis=0))
            exposure = prior_exposure(growth, rows, self.periods_per_year, (listings + self.warm_up) * (listings > 0))
        step = self._rows(PATH_STEP_YEARS)
        span = slice(
            max(0, int(rows[0]) - max(self.trend_windows[-1], self.look_back, PATH_STEPS * step)), int(rows[-1]) + 1
        )
        rows = rows - span.start
        returns = growth[span].log()
        known, returns = ~returns.isnan(), returns.nan_to_num()

        def trailing(series: Tensor, *windows: int) -> Tensor:
            sums = torch.cat([series.new_zeros(1, series.shape[1]), series.cumsum(0)])
            return torch.stack([sums[rows + 1] - sums[(rows + 1 - window).clamp(min=0)] for window in windows], -1)

        count = trailing(known.double(), self.look_back)
        variance = trailing(returns.square(), self.look_back) / count.clamp(min=1)
        volatility = variance.clamp(min=LEAST_VOLATILITY**2).sqrt()
        parts = [trailing(returns, *self.trend_windows) / volatility / torch.tensor(self.trend_windows).double().sqrt()]
        lacking = torch.zeros(len(rows), len(self.signals), dtype=torch.bool)
        for column, (name, (mean, deviation)) in enumerate(self.signals.items()):
            signal = history.signal(name)
            lacking[:, column] = torch.tensor(signal.missing[span])[rows]
            level = torch.tensor((signal.values[span] - mean) / deviation).nan_to_num()
            # The network cannot tell assets apart by name, so it is also shown how each has followed the signal.
            earlier = torch.cat([torch.zeros_like(level[:1]), level[:-1].clamp(-5, 5)]) * known
            followed = trailing(earlier * returns, self.look_back) / volatility
            t = followed / trailing(earlier.square(), self.look_back).clamp(min=1).sqrt()
            parts += [level[rows, :, None], level[rows, :, None] * (t / 2).tanh()]
        recent = (rows[:, None] - torch.arange(self.trend_windows[0])).clamp(min=0)
        parts += [volatility.log(), returns.abs()[recent].amax(1)[..., None]]
        path = -trailing(returns, *range(step * PATH_STEPS * self.with_path, -1, -step)).diff() / volatility / step**0.5
        usable = torch.from_numpy(history.priced[span])[rows] & (count[..., 0] >= self.warm_up)
        return Features(torch.cat(parts, -1) * usable[..., None], usable, path * usable[..., None], exposure, lacking)

    def _rows(self, years: float) -> int:
        return max(1, round(years * self.periods_per_year))


def extremes(features: Features) -> Tensor:
    """(2, features): each one's lowest and highest value, over the usable assets."""
    unusable = ~features.usable[..., None]
    low, high = features.values.masked_fill(unusable, torch.inf), features.values.masked_fill(unusable, -torch.inf)
    return torch.stack([low.amin((0, 1)), high.amax((0, 1))])


def outside(features: Features, seen: Tensor) -> Tensor:
    """(rows, assets, features): usable assets' inputs that are beyond the `extremes` seen by 60% of their distance."""
    margin = 0.6 * (seen[1] - seen[0]) + 0.05
    return ((features.values < seen[0] - margin) | (features.values > seen[1] + margin)) & features.usable[..., None]
