"""The terms on which a portfolio trades."""

from collections.abc import Collection, Mapping
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from trimtab_models.errors import InputError, some
from trimtab_models.prices.calendar import Rebalance

BasisPoints = Annotated[float, Field(ge=0, le=1000)]
Money = Annotated[float, Field(ge=0, le=1e9)]
Impact = Annotated[float, Field(ge=0, le=10)]
Share = Annotated[float, Field(gt=0, le=1)]

Value = TypeVar("Value")

CAPITAL = 1_000_000.0
"""What a simulated portfolio starts with, unless told."""


def rekeyed(by_symbol: Mapping[str, Value], names: Mapping[str, str]) -> dict[str, Value]:
    """Under new symbols. What an old one had replaces what its new one had."""
    kept = {symbol: value for symbol, value in by_symbol.items() if symbol not in names}
    return kept | {names[symbol]: value for symbol, value in by_symbol.items() if symbol in names}


class Override(BaseModel):
    """The costs in which one asset differs. Each means what it does in `Terms`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cost_bps: BasisPoints | None = None
    per_share: Money | None = None
    min_commission: Money | None = None
    half_spread_bps: BasisPoints | None = None
    impact: Impact | None = None
    max_volume_share: Share | None = None


class Terms(BaseModel):
    """What trading costs, how often it is decided, and how long a decision takes to fill."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cost_bps: BasisPoints = Field(10, description="Commission on the amount traded in assets, in basis points.")
    per_share: Money = Field(0, description="Commission on each share traded, on top of `cost_bps`.")
    min_commission: Money = Field(0, description="The least commission on an order.")
    half_spread_bps: BasisPoints = Field(0, description="Half the bid-ask spread, in basis points.")
    impact: Impact = Field(0, description="Trading a whole row's volume moves the price by this many volatilities.")
    max_volume_share: Share | None = Field(None, description="The largest order, as a share of the mean volume.")
    overrides: dict[str, Override] = Field({}, description="Symbols whose costs differ.")
    cash_rate: float = Field(0, ge=-0.1, le=0.5, description="What cash earns in a year: 0.04 is 4%.")
    rebalance: Rebalance = "weekly"
    delay: int = Field(1, ge=0, le=20, description="Rows between a decision and its fill.")

    def of(self, symbol: str, name: str) -> float | None:
        """One of `Override`'s fields, as it applies to this asset."""
        own: float | None = getattr(self.overrides.get(symbol), name, None)
        return getattr(self, name) if own is None else own

    def require_known(self, symbols: Collection[str]) -> None:
        if unknown := sorted(set(self.overrides) - set(symbols)):
            raise InputError(f"overrides names an unknown symbol: {some(unknown)}")

    @property
    def costs_in_words(self) -> str:
        parts = {
            f"{self.cost_bps:g} bp": True,
            f"{self.per_share:g} a share": self.per_share,
            f"at least {self.min_commission:g} an order": self.min_commission,
            f"a half spread of {self.half_spread_bps:g} bp": self.half_spread_bps,
            f"market impact of {self.impact:g}": self.impact,
            f"other costs for {some(self.overrides, 3)}": self.overrides,
        }
        return ", ".join(words for words, applies in parts.items() if applies)
