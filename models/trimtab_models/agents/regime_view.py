"""What the `regime` agent sees of the last quarter, and the mixes that it makes of that."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab_models.market.bounds import SmoothLimits, equal_weights
from trimtab_models.prices.panel import Panel, Table

MIXES = ("equal weight", "low volatility", "momentum", "half in cash")
EQUAL, HALF_IN_CASH = 0, 3
REGIMES = (("calm", "rising"), ("calm", "falling"), ("turbulent", "rising"), ("turbulent", "falling"))
FAR = 3
"""An input is unfamiliar once it lies beyond the range of training by this factor."""


def window_of(periods_per_year: int) -> int:
    """The look-back in rows: a quarter, or six bars if that is longer."""
    return max(6, periods_per_year // 4)


class Familiar(NamedTuple):
    least_volatility: float
    most_volatility: float
    most_trend: float


class View(NamedTuple):
    """A trend is a log return over the look-back, and a volatility is yearly."""

    usable: Tensor
    """(rows, assets) has a price, and returns on half the rows of the look-back."""
    trend: Tensor
    """(rows, assets)"""
    volatility: Tensor
    """(rows, assets)"""
    market_trend: Tensor
    """(rows,) of the listed assets in equal weights."""
    market_volatility: Tensor
    """(rows,)"""

    @classmethod
    def of(cls, history: Panel, rows: Tensor, periods_per_year: int) -> "View":
        """For ascending `rows`. Row t uses the returns that end at close t."""
        window = window_of(periods_per_year)
        span = slice(max(0, int(rows[0]) - window + 1), int(rows[-1]) + 1)
        growth, ends = history.growth[span], (rows + 1 - span.start).tolist()

        def trailing(table: Table) -> Tensor:
            # Each window has its own sum: running totals would round, and so rank, by the rows before it.
            table = np.ascontiguousarray(np.nan_to_num(table))
            return torch.from_numpy(np.array([table[max(0, end - window) : end].sum(0) for end in ends]))

        # An asset that is listed and has no price today stands still. Its first price is no return.
        known = ~np.isnan(growth)
        members = (known | (history.listed[span] & ~history.priced[span])).sum(-1)
        market = 1 + np.ascontiguousarray(np.nan_to_num(growth - 1)).sum(-1) / members.clip(min=1)
        returns = np.log(np.column_stack([growth, market.clip(min=1e-12)]))
        counts, trend = trailing(np.column_stack([known, members > 0]).astype(float)), trailing(returns)
        volatility = (trailing(returns**2) * periods_per_year / counts.clamp(min=1)).sqrt()
        usable = torch.from_numpy(history.priced)[rows] & (2 * counts[:, :-1] >= window)
        return cls(usable, trend[:, :-1], volatility[:, :-1], trend[:, -1], volatility[:, -1])

    def regimes(self, calm_up_to: float) -> Tensor:
        """(rows,) places in `REGIMES`."""
        return 2 * (self.market_volatility > calm_up_to) + (self.market_trend < 0)

    def mixes_within(self, limits: SmoothLimits) -> Tensor:
        """What each mix becomes, as shares of the whole portfolio."""
        return limits(mixes := self.mixes, self.usable[:, None].expand_as(mixes))

    @property
    def mixes(self) -> Tensor:
        """(rows, mixes, assets)"""

        def lower_half(scores: Tensor) -> Tensor:
            """Ties are all in, so that an asset's place in the file cannot matter."""
            return self.usable & (scores <= scores.where(self.usable, torch.nan).nanmedian(-1, keepdim=True).values)

        equal = equal_weights(self.usable)
        tilts = [equal_weights(lower_half(scores)) for scores in (self.volatility, -self.trend)]
        return torch.stack([equal, *tilts, equal / 2], -2)

    @property
    def familiar(self) -> Familiar:
        volatility, trend = self.volatility[self.usable], self.trend[self.usable]
        return Familiar(float(volatility.min()) / FAR, float(volatility.max()) * FAR, float(trend.abs().max()) * FAR)

    def outside(self, familiar: Familiar) -> Tensor:
        """(rows, assets)"""
        strange = (self.volatility < familiar.least_volatility) | (self.volatility > familiar.most_volatility)
        return self.usable & (strange | (self.trend.abs() > familiar.most_trend))
