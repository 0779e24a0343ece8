"""What agents see of each asset: causal figures over a finite look-back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab_models.prices.panel import Panel

VERSION = 1
"""Raise this whenever a feature's meaning changes. A policy records it, and is refused under another."""

TREND_YEARS = (1 / 52, 1 / 24, 1 / 12, 1 / 6, 1 / 4, 1 / 2, 1)
LEAST_VOLATILITY = 1e-4


class Features(NamedTuple):
    values: Tensor
    """(rows, assets, features): trends, then the log of volatility, then the largest recent move."""
    usable: Tensor
    """(rows, assets): has a price, and enough returns in the look-back."""


@dataclass(frozen=True)
class FeatureSet:
    """Windows are set in years, so they mean the same on daily, weekly and monthly bars."""

    periods_per_year: int

    @property
    def trend_windows(self) -> list[int]:
        return sorted({max(1, round(years * self.periods_per_year)) for years in TREND_YEARS})

    @property
    def warm_up(self) -> int:
        """Returns that an asset needs before it is usable."""
        return max(6, self.periods_per_year // 4)

    @property
    def look_back(self) -> int:
        return max(self.warm_up, self.periods_per_year)

    def compute(self, history: Panel, rows: Tensor) -> Features:
        """In float64, for ascending `rows`. Row t uses the returns that end at close t."""
        span = slice(max(0, int(rows[0]) - self.look_back + 1), int(rows[-1]) + 1)
        rows = rows - span.start
        returns = torch.from_numpy(np.log(history.growth[span]))
        known, returns = ~returns.isnan(), returns.nan_to_num()

        def trailing(series: Tensor, windows: list[int]) -> Tensor:
            sums = torch.cat([series.new_zeros(1, series.shape[1]), series.cumsum(0)])
            return torch.stack([sums[rows + 1] - sums[(rows + 1 - window).clamp(min=0)] for window in windows], -1)

        count = trailing(known.double(), [self.look_back])
        variance = trailing(returns.square(), [self.look_back]) / count.clamp(min=1)
        volatility = variance.clamp(min=LEAST_VOLATILITY**2).sqrt()
        trends = trailing(returns, self.trend_windows) / (volatility * torch.tensor(self.trend_windows).double().sqrt())
        recent = (rows[:, None] - torch.arange(self.trend_windows[0])).clamp(min=0)
        largest_move = returns.abs()[recent].amax(1)[..., None]
        usable = torch.from_numpy(history.priced[span])[rows] & (count[..., 0] >= self.warm_up)
        return Features(torch.cat([trends, volatility.log(), largest_move], -1) * usable[..., None], usable)


def familiar_range(features: Features) -> Tensor:
    """(2, features): each one's range in training, widened by half its width, and a little, on both sides."""
    low, high = features.values[features.usable].aminmax(dim=0)
    margin = (high - low) / 2 + 0.05
    return torch.stack([low - margin, high + margin])


def outside(features: Features, familiar: Tensor) -> Tensor:
    """(rows, assets): the usable assets with an input beyond `familiar_range`."""
    return ((features.values < familiar[0]) | (features.values > familiar[1])).any(-1) & features.usable
