"""The mandate: the limits that every target and every order must respect."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from trimtab_models.market.money import NonNegative, Positive
from trimtab_models.market.terms import rekeyed

Weight = Annotated[float, Field(ge=0, le=1, strict=True)]

UCITS_SMALL, UCITS_CAP, UCITS_LARGE_TOTAL = 0.05, 0.10, 0.40


class Bounds(BaseModel):
    """One asset's own range. An end that is left out is the mandate's `min_weight` or `max_weight`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min: Weight | None = None
    max: Weight | None = None


class Group(BaseModel):
    """A range for the sum of some assets' weights. Groups may overlap."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    symbols: list[str] = Field(min_length=1)
    min: Weight = 0
    max: Weight = 1


class Mandate(BaseModel):
    """Weights are shares of the portfolio's value, from 0 to 1. An unknown field is refused, never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_weight: Weight | None = Field(None, gt=0, description="The most in any one asset.")
    min_weight: Weight = Field(0, description="The least in every asset.")
    bounds: dict[str, Bounds] = Field({}, description="Symbols whose range differs from those two.")
    groups: dict[str, Group] = Field({}, max_length=500, description="Sectors, regions or any label, by name.")
    max_assets: int | None = Field(None, ge=1, lt=2**63, strict=True, description="The most assets held.")
    ucits: bool = Field(False, strict=True, description="At most 10% in an asset, and 40% in those over 5%.")
    min_cash: Weight = Field(0, lt=1, description="The least in cash.")
    max_cash: Weight = Field(1, description="The most in cash, give or take a lot.")
    restricted: list[str] = Field([], description="Symbols that are never bought.")
    do_not_sell: list[str] = Field([], description="Symbols that are never sold.")
    max_turnover: Weight | None = Field(None, gt=0, description="The most bought, and sold, in one rebalance.")
    no_trade_band: Weight = Field(0, lt=1, description="An asset this close to its target is not traded.")
    min_order: NonNegative = Field(Decimal(0), description="The smallest order, in money.")
    max_order: Positive | None = Field(None, description="The largest order, in money.")
    lot_size: Positive = Field(Decimal(1), description="Orders are multiples of this quantity.")
    lot_sizes: dict[str, Positive] = Field({}, description="Symbols whose lot differs from `lot_size`.")
    max_price_age_days: int | None = Field(
        2, ge=0, le=10_000, strict=True, description="In trading days. Null makes a paper portfolio."
    )
    max_reconciliation_age_days: int | None = Field(
        None, ge=0, le=10_000, strict=True, description="Trading days since the books were last reconciled."
    )
    two_officers_above: NonNegative | None = Field(
        None, description="Buys and sells that add up to more than this, in money, need two officers."
    )

    @model_validator(mode="after")
    def _ranges_are_not_empty(self) -> Self:
        ranges: list[tuple[str, float | Decimal | None, str, float | Decimal | None]] = [
            ("min_cash", self.min_cash, "max_cash", self.max_cash),
            ("min_order", self.min_order, "max_order", self.max_order),
            ("no_trade_band", self.no_trade_band, "max_turnover", self.max_turnover),
            *((f"bounds.{name}.min", each.min, "its max", each.max) for name, each in self.bounds.items()),
            *((f"groups.{name}.min", each.min, "its max", each.max) for name, each in self.groups.items()),
        ]
        for low_name, low, high_name, high in ranges:
            if low and high is not None and low > high:
                raise ValueError(f"{low_name} {float(low):g} is above {high_name} {float(high):g}")
        return self

    @property
    def paper(self) -> bool:
        return self.max_price_age_days is None

    def floor_of(self, symbol: str) -> float:
        own = self.bounds[symbol].min if symbol in self.bounds else None
        return self.min_weight if own is None else own

    def cap_of(self, symbol: str) -> float:
        own = self.bounds[symbol].max if symbol in self.bounds else None
        return min((self.max_weight or 1) if own is None else own, UCITS_CAP if self.ucits else 1)

    def renamed(self, names: Mapping[str, str]) -> "Mandate":
        """The same limits under new symbols. Where a new symbol had its own range or lot, the old one's wins."""

        def listed(symbols: list[str]) -> list[str]:
            return list(dict.fromkeys(names.get(symbol, symbol) for symbol in symbols))

        groups = {name: each.model_copy(update={"symbols": listed(each.symbols)}) for name, each in self.groups.items()}
        lists = {"restricted": listed(self.restricted), "do_not_sell": listed(self.do_not_sell)}
        own = {"bounds": rekeyed(self.bounds, names), "lot_sizes": rekeyed(self.lot_sizes, names)}
        return self.model_copy(update={"groups": groups, **lists, **own})

    def among(self, symbols: Collection[str]) -> "Mandate":
        """Without what it says of any other asset."""
        known = set(symbols)
        members = {name: [symbol for symbol in each.symbols if symbol in known] for name, each in self.groups.items()}
        groups = {name: self.groups[name].model_copy(update={"symbols": own}) for name, own in members.items() if own}
        lists = {name: [s for s in getattr(self, name) if s in known] for name in ("restricted", "do_not_sell")}
        own = {name: {s: x for s, x in getattr(self, name).items() if s in known} for name in ("bounds", "lot_sizes")}
        return self.model_copy(update={"groups": groups, **lists, **own})

    def barring(self, symbols: Collection[str]) -> "Mandate":
        """With these assets restricted, and under no floor of their own."""
        bounds = self.bounds | {symbol: Bounds(min=0.0) for symbol in symbols if self.floor_of(symbol)}
        restricted = [*self.restricted, *sorted(set(symbols) - set(self.restricted))]
        return self.model_copy(update={"bounds": bounds, "restricted": restricted})

    def unpaced(self) -> "Mandate":
        """Without the limits on how much is traded at once."""
        lifted = {"max_turnover": None, "no_trade_band": 0, "min_order": Decimal(0), "max_order": None}
        return self.model_copy(update=lifted)

    def lot(self, symbol: str) -> Decimal:
        return self.lot_sizes.get(symbol, self.lot_size)
