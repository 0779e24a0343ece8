"""How near the orders leave a portfolio to each limit that its mandate sets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from trimtab_models.market.case import Band, Case
from trimtab_models.market.mandate import UCITS_LARGE_TOTAL, UCITS_SMALL
from trimtab_models.prices.calendar import trading_days_since

NEAR = 1e-6
"""A solver's answer is on a limit to within this share of the value."""

Side = Literal["at most", "at least"]
Unit = Literal["weight", "money", "count"]


class Limit(BaseModel):
    field: str = Field(description="What sets it, in the mandate or the terms.", examples=["max_weight"])
    name: str
    side: Side
    unit: Unit
    value: float | None = Field(description="After the orders. Null for a limit on orders, when it applies to none.")
    limit: float
    headroom: float | None = Field(description="Negative beyond the limit. The checks say whether that is allowed.")
    bound: bool | None = Field(description="It held the target back. Null if only the model could tell, and did not.")
    symbols: list[str] = Field(description="Where it covers many assets: those that it bound, or else the nearest.")


def limits_of(case: Case, target: Mapping[str, float]) -> list[Limit]:
    """Lots and fees leave a little room under a limit that bound, so that is judged on the `target`.

    A limit that stops a trade altogether leaves no trace there, and its `bound` is null.
    """
    limits = [*_on_assets(case, target), *_on_sums(case, target), *_on_orders(case, target)]
    # There can be hundreds of groups and of assets with a range of their own, so those go last, the tightest first.
    return sorted(limits, key=lambda x: (1, x.headroom) if x.field in ("groups", "bounds") else (0, 0))


def _limit(
    field: str,
    name: str,
    side: Side,
    value: Decimal | float | None,
    limit: Decimal | float,
    bound: bool | None,
    unit: Unit = "weight",
    symbols: list[str] | None = None,
) -> Limit:
    room = None if value is None else round((float(limit) - float(value)) * (1 if side == "at most" else -1), 12) + 0
    return Limit(
        field=field,
        name=name,
        side=side,
        unit=unit,
        value=None if value is None else float(value),
        limit=float(limit),
        headroom=room,
        bound=bound,
        symbols=symbols or [],
    )


def _ends(band: Band) -> Iterator[tuple[Side, Decimal]]:
    if band.low > 0:
        yield "at least", band.low
    if band.high < 1:
        yield "at most", band.high


def _reached(side: Side, value: float, limit: Decimal | float) -> bool:
    return value >= float(limit) - NEAR if side == "at most" else value <= float(limit) + NEAR


def _on_assets(case: Case, target: Mapping[str, float]) -> Iterator[Limit]:
    """A limit that all assets share is one entry."""
    mandate, weights = case.mandate, case.after.weights
    sharing: dict[tuple[str, str, Side, Decimal], list[str]] = defaultdict(list)
    for band in (band for band in case.bands if band.kind == "asset"):
        for side, limit in _ends(band):
            end, name = ("max", "Largest weight") if side == "at most" else ("min", "Smallest weight")
            if getattr(mandate.bounds.get(band.name), end, None) == float(limit):
                field, name = "bounds", f"Weight of {band.name}"
            else:
                field = f"{end}_weight" if getattr(mandate, f"{end}_weight") == float(limit) else "ucits"
            sharing[field, name, side, limit].append(band.name)
    for (field, name, side, limit), symbols in sharing.items():
        symbols.sort(key=weights.__getitem__, reverse=side == "at most")
        bound = [symbol for symbol in symbols if _reached(side, target[symbol], limit)]
        named = [] if field == "bounds" else bound or symbols[:1]
        yield _limit(field, name, side, weights[symbols[0]], limit, bool(bound), symbols=named)


def _on_sums(case: Case, target: Mapping[str, float]) -> Iterator[Limit]:
    mandate, book = case.mandate, case.after
    for band in (band for band in case.bands if band.kind == "group"):
        share, aimed = band.worth(book) / book.value, sum(target[symbol] for symbol in band.symbols)
        for side, limit in _ends(band):
            yield _limit("groups", f"Group {band.name}", side, share, limit, _reached(side, aimed, limit))
    if mandate.ucits:
        large = sum(weight for weight in target.values() if weight > UCITS_SMALL + NEAR)
        share, full = case.large(book).worth(book) / book.value, _reached("at most", large, UCITS_LARGE_TOTAL)
        # The rule also binds by holding an asset at 5%, as the policy might have done anyway.
        maybe = None if any(abs(weight - UCITS_SMALL) < NEAR for weight in target.values()) else False
        yield _limit("ucits", "Assets over 5%, together", "at most", share, UCITS_LARGE_TOTAL, full or maybe)
    if most := mandate.max_assets:
        held = len(case.holdings(book))
        full = sum(weight > NEAR for weight in target.values()) >= most
        yield _limit("max_assets", "Assets held", "at most", held, most, full and most < len(target), "count")
    cash, aimed = book.cash / book.value, 1 - sum(target.values())
    if floor := mandate.min_cash:
        yield _limit("min_cash", "Cash", "at least", cash, floor, _reached("at least", aimed, floor))
    if (cap := mandate.max_cash) < 1:
        yield _limit("max_cash", "Cash", "at most", cash, cap, _reached("at most", aimed, cap))


def _on_orders(case: Case, target: Mapping[str, float]) -> Iterator[Limit]:
    mandate, book, orders = case.mandate, case.before, case.orders
    amounts = {order.symbol: order.quantity * order.price for order in orders}
    moves = {symbol: target[symbol] - weight for symbol, weight in book.weights.items()}

    def extreme(field: str, name: str, side: Side, of: dict[str, Decimal], limit: Decimal | float, unit: Unit) -> Limit:
        found = sorted(of, key=of.__getitem__, reverse=side == "at most")[:1]
        return _limit(field, name, side, of[found[0]] if found else None, limit, None, unit, found)

    if cap := mandate.max_turnover:
        traded = max(sum(amounts[o.symbol] for o in orders if o.side == side) for side in ("buy", "sell")) / book.value
        aimed = max(sum(max(0, sign * move) for move in moves.values()) for sign in (1, -1))
        yield _limit("max_turnover", "Turnover", "at most", traded, cap, _reached("at most", aimed, cap) or None)
    if mandate.max_order:
        yield extreme("max_order", "Largest order", "at most", amounts, mandate.max_order, "money")
    if room := {symbol: quote.capacity for symbol, quote in book.quotes.items() if quote.capacity}:
        symbol = max(room, key=lambda symbol: amounts.get(symbol, 0) / room[symbol])
        nearest = {symbol: amounts[symbol]} if symbol in amounts else {}
        yield extreme("max_volume_share", "Order nearest its cap on volume", "at most", nearest, room[symbol], "money")
    # Neither of the next two applies to selling out, nor the band to opening a holding.
    sized = {order.symbol: amounts[order.symbol] for order in orders if not case.sells_out(order)}
    if mandate.min_order:
        yield extreme("min_order", "Smallest order", "at least", sized, mandate.min_order, "money")
    if mandate.no_trade_band:
        changes = {symbol: sized[symbol] / book.value for symbol in case.holdings(book) if symbol in sized}
        yield extreme(
            "no_trade_band", "Smallest change to a holding", "at least", changes, mandate.no_trade_band, "weight"
        )
    if (size := mandate.two_officers_above) is not None:
        total = sum(amounts.values(), Decimal(0))
        yield _limit("two_officers_above", "Buys and sells for one officer", "at most", total, size, False, "money")
    lists = (("restricted", "buy", "Buys of restricted assets"), ("do_not_sell", "sell", "Sales of assets to be kept"))
    for field, barred, name in lists:
        if listed := getattr(mandate, field):
            count = sum(order.side == barred and order.symbol in listed for order in orders)
            yield _limit(field, name, "at most", count, 0, None, "count")
    if (oldest := mandate.max_reconciliation_age_days) is not None:
        day, name = case.reconciled_on, "Age of the reconciliation when made, in trading days"
        since = trading_days_since(day, case.today, weekends_trade=case.weekends_trade) if day else None
        yield _limit("max_reconciliation_age_days", name, "at most", since, oldest, False, "count")
    if (oldest := mandate.max_price_age_days) is not None:
        age = trading_days_since(book.as_of, case.today, weekends_trade=case.weekends_trade)
        yield _limit(
            "max_price_age_days", "Age of prices when made, in trading days", "at most", age, oldest, False, "count"
        )
