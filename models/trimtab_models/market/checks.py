"""Checks orders against the mandate. It shares no code with the projection or the sizing, so it can catch them."""

from collections.abc import Callable
from fractions import Fraction

from pydantic import BaseModel

from trimtab_models.errors import some
from trimtab_models.market.book import Order
from trimtab_models.market.case import SLACK, Band, Case
from trimtab_models.market.money import exact
from trimtab_models.prices.calendar import trading_days_since
from trimtab_models.prices.panel import too_many_missing


class Check(BaseModel):
    name: str
    passed: bool
    detail: str


Finding = tuple[bool, str] | None
"""Whether it passed, and what was found. None where the mandate sets no such limit."""


def tradable(case: Case) -> Finding:
    book = case.before
    wrong = [o.symbol for o in case.orders if not book.tradable(o.symbol) or o.price != book.quotes[o.symbol].price]
    if wrong:
        return False, f"Not at a close of {book.as_of}: {some(wrong)}."
    return True, f"Every order is sized at the close of {book.as_of}."


def price_age(case: Case) -> Finding:
    limit = case.mandate.max_price_age_days
    age = trading_days_since(case.before.as_of, case.today, weekends_trade=case.weekends_trade)
    if limit is None:
        return True, f"Paper portfolio: no limit. Age of the prices in trading days: {age}."
    return age <= limit or not case.orders, f"Age of the prices in trading days: {age}. The limit is {limit}."


def price_coverage(case: Case) -> Finding:
    """Prices that have only half arrived would put all free cash into the few assets that have one."""
    book = case.before
    gone = set(case.mandate.restricted) - set(book.positions)
    expected = [s for s, quote in book.quotes.items() if book.tradable(s) or not (quote.manual or s in gone)]
    missing = [symbol for symbol in expected if not book.tradable(symbol)]
    detail = f"{len(expected) - len(missing)} of {len(expected)} assets have a price on {book.as_of}."
    detail += f" Left as they are: {some(missing)}." if missing else ""
    return not too_many_missing(len(missing), len(expected)), detail


def splits(case: Case) -> Finding:
    """A stale count of shares puts the whole value out, and so every order, even if that asset is not traded."""
    at_stake = {*case.before.positions, *(order.symbol for order in case.orders)}
    if not (found := [words for symbol, words in case.suspected_splits.items() if symbol in at_stake]):
        return None
    return False, f"A suspected split must first be confirmed or dismissed, and a bad price restated: {some(found)}."


def reconciliation(case: Case) -> Finding:
    if (limit := case.mandate.max_reconciliation_age_days) is None:
        return None
    if case.reconciled_on is None:
        return not case.orders, f"The books have never been reconciled. The limit is {limit} trading days."
    age = trading_days_since(case.reconciled_on, case.today, weekends_trade=case.weekends_trade)
    return (
        age <= limit or not case.orders,
        f"Trading days since the books were reconciled: {age}. The limit is {limit}.",
    )


def whole_lots(case: Case) -> Finding:
    odd = [
        o.symbol for o in case.orders if o.quantity <= 0 or Fraction(o.quantity) % Fraction(case.mandate.lot(o.symbol))
    ]
    return not odd, f"Not in whole lots: {some(odd)}." if odd else "Every order is in whole lots."


def long_only(case: Case) -> Finding:
    short = [symbol for symbol, quantity in case.after.positions.items() if quantity < 0]
    return not short, f"Sells more than is held: {some(short)}." if short else "Nothing is sold short."


def trading_lists(case: Case) -> Finding:
    barred = {"buy": case.mandate.restricted, "sell": case.mandate.do_not_sell}
    if not any(barred.values()):
        return None
    wrong = [f"{order.side}s {order.symbol}" for order in case.orders if order.symbol in barred[order.side]]
    clean = "Nothing restricted is bought, and nothing on the do-not-sell list is sold."
    return not wrong, f"Against the lists, it {some(wrong)}." if wrong else clean


def order_size(case: Case) -> Finding:
    """An order that sells all of a holding is never too small."""
    least = case.mandate.min_order
    if not least and all(case.largest_order(symbol).is_infinite() for symbol in case.before.quotes):
        return None
    small = [o.symbol for o in case.orders if o.quantity * o.price < least and not case.sells_out(o)]
    large = [symbol for (symbol, _), amount in case.traded.items() if amount > case.largest_order(symbol)]
    found = _listed({"Under the smallest order": small, "Over the largest order, or the share of volume": large})
    return not found, found.strip() or "Every order is within the limits on its size."


def max_weight(case: Case) -> Finding:
    """An asset may stay over its cap only if no more of it can be sold."""
    book = case.after
    largest = max(book.amounts, key=book.amounts.__getitem__)
    weight, cap = book.amounts[largest] / book.value, case.mandate.cap_of(largest)
    passed, found = _caps(case, [band for band in case.bands if band.kind == "asset"])
    return passed, f"The largest weight is {weight:.2%}, in {largest}. Its cap is {cap:.2%}.{found}"


def min_weight(case: Case) -> Finding:
    if not (bands := [band for band in case.bands if band.kind == "asset" and band.low]):
        return None
    passed, found = _floors(case, bands)
    return passed, found.strip() or "Every asset is at its floor or above."


def groups(case: Case) -> Finding:
    if not (bands := [band for band in case.bands if band.kind == "group"]):
        return None
    (capped, over), (floored, under) = _caps(case, bands), _floors(case, bands)
    shares = (f"{b.name} {b.worth(case.after) / case.after.value:.2%} ({b.low:.2%} to {b.high:.2%})" for b in bands)
    return capped and floored, f"{some(shares, 12)}.{over}{under}"


def ucits(case: Case) -> Finding:
    if not case.mandate.ucits:
        return None
    large = case.large(case.after)
    passed, found = _caps(case, [large])
    return passed, f"Assets over 5% make up {large.worth(case.after) / case.after.value:.2%}. The cap is 40%.{found}"


def max_assets(case: Case) -> Finding:
    """More may be held only if none is new, and none of them could have been sold out."""
    if (limit := case.mandate.max_assets) is None:
        return None
    held = case.holdings(case.after)
    stuck = not any(map(case.could_sell_out, held))
    return len(held) <= limit or stuck, f"Assets held: {len(held)}. The limit is {limit}."


def min_cash(case: Case) -> Finding:
    """A portfolio may stay below its floor only if no more can be sold."""
    cash, limit = case.after.cash, case.mandate.min_cash
    detail = f"Cash after orders and fees is {cash:,.2f} ({cash / case.after.value:.2%}). The floor is {limit:.2%}."
    return not case.bands[-1].over(case.after) or case.sold_down(case.bands[-1]), detail


def max_cash(case: Case) -> Finding:
    book, limit = case.after, case.mandate.max_cash
    detail = f"Cash after orders and fees is {book.cash / book.value:.2%}. The limit is {limit:.2%}."
    return case.excuses_shortfall(case.bands[-1]), detail


def turnover(case: Case) -> Finding:
    """The cap yields to a breach, by what its cure takes."""
    if (cap := case.mandate.max_turnover) is None:
        return None
    book = case.before
    traded = max(sum(case.traded[symbol, side] for symbol in book.quotes) for side in ("buy", "sell"))
    detail = f"The larger of the buys and the sells is {traded / book.value:.2%}. The cap is {cap:.2%}."
    if (excess := traded - (exact(cap) + SLACK) * book.value) <= 0:
        return True, detail
    if excess > case.cure:
        return False, detail
    return True, f"{detail} It yields, because the portfolio is in breach of its limits."


def no_trade_band(case: Case) -> Finding:
    """A smaller order passes if it opens or closes a holding, can be no larger, or is needed by some limit."""
    if not (band := case.mandate.no_trade_band):
        return None

    def needed(order: Order) -> bool:
        without = case.breaches(case.before.after(other for other in case.orders if other is not order))
        return any(size > with_it for size, with_it in zip(without, case.breaches_after, strict=True))

    least = exact(band) * case.before.value
    held = case.holdings(case.before)
    small = [
        o for o in case.orders if o.quantity * o.price < least and o.symbol in held and case.left_to(o.symbol, o.side)
    ]
    needless = [order.symbol for order in small if not needed(order)]
    needs = [order.symbol for order in small if order.symbol not in needless]
    found = _listed({"Smaller": needless, "Smaller, and needed by a limit": needs})
    return not needless, f"Orders must be at least {band:.2%} of the value.{found}"


def _caps(case: Case, bands: list[Band]) -> tuple[bool, str]:
    over = {band.name: case.sold_down(band) for band in bands if band.over(case.after)}
    return _outcome(over, "Over the cap", "Over the cap, and no more can be sold")


def _floors(case: Case, bands: list[Band]) -> tuple[bool, str]:
    short = {band.name: case.excuses_shortfall(band) for band in bands if band.short(case.after)}
    return _outcome(short, "Under the floor", "Under the floor, by rounding or because no more can be bought")


def _outcome(excused: dict[str, bool], failed: str, passed: str) -> tuple[bool, str]:
    names = {
        words: [name for name in excused if excused[name] == ok] for words, ok in ((failed, False), (passed, True))
    }
    return all(excused.values()), _listed(names)


def _listed(findings: dict[str, list[str]]) -> str:
    return "".join(f" {words}: {some(names)}." for words, names in findings.items() if names)


CHECKS: tuple[Callable[[Case], Finding], ...] = (
    price_age,
    price_coverage,
    splits,
    reconciliation,
    tradable,
    whole_lots,
    long_only,
    trading_lists,
    order_size,
    max_weight,
    min_weight,
    groups,
    ucits,
    max_assets,
    min_cash,
    max_cash,
    turnover,
    no_trade_band,
)


def run_checks(case: Case) -> list[Check]:
    findings = ((check.__name__, check(case)) for check in CHECKS)
    return [Check(name=name, passed=found[0], detail=found[1]) for name, found in findings if found]
