"""What an order costs, and how large the market lets it be. Simulations and proposals both read it here."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from trimtab_models.errors import some
from trimtab_models.market.money import exact
from trimtab_models.market.terms import Override, Terms
from trimtab_models.prices.panel import Panel, Table

VOLUME_ROWS, VOLATILITY_ROWS = 21, 63
NO_TRADE = 1e-12
"""A trade below this is rounding error, and pays no minimum."""

Number = TypeVar("Number", bound=Any)


class Costs(NamedTuple, Generic[Number]):
    """The cost of trading an amount x is max(commission * x, minimum) + spread * x + impact * x^1.5.

    Each part is a tensor that broadcasts to (..., assets), or one asset's decimal.
    None stands for zero, and skips the work.
    """

    commission: Number
    spread: Number
    minimum: Number | None = None
    impact: Number | None = None

    @property
    def proportional(self) -> bool:
        return self.minimum is None and self.impact is None

    def of(self, amounts: Number) -> Number:
        """The cost of trading each of these unsigned amounts."""
        slope, intercept = self.tangent(amounts)
        cost: Number = slope * amounts + intercept
        return cost

    def tangent(self, amounts: Number) -> tuple[Number, Number | int]:
        """The slope and intercept of the cost at these unsigned amounts."""
        slope: Number = self.commission + self.spread
        intercept: Number | int = 0
        if self.minimum is not None:
            floored = (self.commission * amounts < self.minimum) & (amounts > NO_TRADE)
            slope, intercept = slope - self.commission * floored, self.minimum * floored
        if self.impact is not None:
            rate = self.impact * amounts.sqrt()
            slope, intercept = slope + 3 * rate / 2, intercept - rate * amounts / 2
        return slope, intercept

    def in_units_of(self: "Costs[Tensor]", value: Tensor | float) -> "Costs[Tensor]":
        """For amounts that are shares of `value`, which is (..., 1)."""
        return self._replace(
            minimum=None if self.minimum is None else self.minimum / value,
            impact=None if self.impact is None else self.impact * value**0.5,
        )

    def times(self: "Costs[Tensor]", factor: Tensor) -> "Costs[Tensor]":
        return Costs._make(None if part is None else part * factor for part in self)

    def by_asset(self: "Costs[Tensor]", assets: int) -> list["Costs[Decimal]"]:
        columns: list[Any] = [
            [None] * assets if part is None else map(exact, part.expand(assets).tolist()) for part in self
        ]
        return list(map(Costs, *columns))


@dataclass(frozen=True, eq=False)
class Tariff:
    """The terms, applied to a panel's prices and volumes. Row t uses rows up to t alone."""

    panel: Panel
    terms: Terms
    device: torch.device | str = "cpu"
    dtype: torch.dtype = torch.float64

    @classmethod
    def latest(cls, panel: Panel, terms: Terms) -> "Tariff":
        """Right on the last row alone, and quick."""
        recent = cls(panel.rows(slice(-2 * VOLATILITY_ROWS, None)), terms)
        return cls(panel, terms) if recent.notes else recent

    def at(self, rows: Tensor | int) -> Costs[Tensor]:
        """In money, for trades at the close of `rows` (...)."""
        return Costs._make(part[rows] if part is not None and part.dim() > 1 else part for part in self._costs)

    @property
    def proportional(self) -> bool:
        return self._costs.proportional

    @cached_property
    def capacity(self) -> Tensor | None:
        """(rows, assets) the largest order in money, infinite where no volume is known. None without a cap."""
        share = self._fields["max_volume_share"]
        if np.isnan(share).all():
            return None
        return self._tensor(np.nan_to_num(share * self._volume, nan=np.inf))

    def capacity_at(self, row: Tensor | int) -> list[float] | None:
        return None if self.capacity is None else self.capacity[row].tolist()

    @cached_property
    def notes(self) -> list[str]:
        """Names the assets for which the terms need a volume that the prices do not have."""
        needed = (self._fields["impact"] > 0) | (self._fields["max_volume_share"] > 0)
        lacking = [self.panel.symbols[i] for i in np.flatnonzero(needed & ~(self.panel.volume > 0).any(axis=0))]
        return [f"No volume is known, so there is no impact and no volume cap: {some(lacking)}."] if lacking else []

    @cached_property
    def _costs(self) -> Costs[Tensor]:
        commission = self._fields["cost_bps"] / 10_000
        per_share, minimum, impact = (self._fields[name] for name in ("per_share", "min_commission", "impact"))
        if per_share.any():
            commission = commission + np.nan_to_num(per_share / self.panel.close)
        return Costs(
            self._tensor(commission),
            self._tensor(self._fields["half_spread_bps"] / 10_000),
            self._tensor(minimum) if minimum.any() else None,
            self._tensor(np.nan_to_num(impact * self._volatility / np.sqrt(self._volume))) if impact.any() else None,
        )

    @cached_property
    def _volume(self) -> Table:
        """The mean amount traded on a row, in money.

        Vendors write zero for unknown, so zeros do not count, and the last mean stands until there is a new one.
        """
        traded = np.where(self.panel.volume > 0, self.panel.volume * self.panel.close, np.nan)
        return self.panel.frame(self._trailing_mean(traded)).ffill().to_numpy()

    @property
    def _volatility(self) -> Table:
        variance = self._trailing_mean(np.log(self.panel.growth) ** 2, VOLATILITY_ROWS)
        return np.sqrt(np.maximum(variance, 0))

    def _trailing_mean(self, table: Table, rows: int = VOLUME_ROWS) -> Table:
        return self.panel.frame(table).rolling(rows, min_periods=1).mean().to_numpy()

    @cached_property
    def _fields(self) -> dict[str, Table]:
        """Each cost by asset, NaN where it is not set."""
        symbols = self.panel.symbols
        return {name: np.array([self.terms.of(s, name) for s in symbols], float) for name in Override.model_fields}

    def _tensor(self, table: Table) -> Tensor:
        return torch.tensor(table, device=self.device, dtype=self.dtype)
