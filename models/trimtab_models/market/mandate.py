"""The mandate: the limits that every target and every order must respect."""

from collections.abc import Collection
from decimal import Decimal
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from trimtab_models.errors import InputError, some
from trimtab_models.market.money import Positive


class Mandate(BaseModel):
    """Weights are shares of the portfolio's value, from 0 to 1. An unknown field is refused, never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_weight: float | None = Field(None, gt=0, le=1, strict=True, description="The most in any one asset.")
    min_cash: float = Field(0, ge=0, lt=1, strict=True, description="The least in cash.")
    max_cash: float = Field(1, ge=0, le=1, strict=True, description="The most in cash, give or take whole lots.")
    lot_size: Positive = Field(Decimal(1), description="Orders are multiples of this quantity.")
    lot_sizes: dict[str, Positive] = Field({}, description="Symbols whose lot differs from `lot_size`.")
    max_price_age_days: int | None = Field(
        2, ge=0, le=10_000, strict=True, description="In trading days. Null makes a paper portfolio."
    )

    @model_validator(mode="after")
    def _cash_range_is_not_empty(self) -> Self:
        if self.min_cash > self.max_cash:
            raise ValueError(f"min_cash {self.min_cash:g} is above max_cash {self.max_cash:g}")
        return self

    @property
    def cap(self) -> float:
        return self.max_weight or 1.0

    @property
    def paper(self) -> bool:
        return self.max_price_age_days is None

    def lot(self, symbol: str) -> Decimal:
        return self.lot_sizes.get(symbol, self.lot_size)

    def require_feasible(self, symbols: Collection[str]) -> None:
        """Refuse limits that no portfolio of these assets can meet."""
        if unknown := sorted(set(self.lot_sizes) - set(symbols)):
            raise InputError(f"lot_sizes names an unknown symbol: {some(unknown)}")
        if len(symbols) * self.cap + self.max_cash < 1 - 1e-12:
            raise InputError(
                f"max_weight and max_cash conflict: {len(symbols)} assets at {self.cap:.4g} each leave "
                f"{1 - len(symbols) * self.cap:.4g} in cash, and max_cash is {self.max_cash:g}"
            )
