"""Checks orders against the mandate. It shares no code with the projection or the sizing, so it can catch them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

from pydantic import BaseModel

from trimtab_models.errors import some
from trimtab_models.market.book import Book, Order
from trimtab_models.market.mandate import Mandate
from trimtab_models.prices.calendar import trading_days_since
from trimtab_models.prices.panel import too_many_missing

SLACK = Decimal("1e-18")
"""The share of the value that is forgiven, for the last of a decimal's 28 digits."""


class Check(BaseModel):
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Case:
    before: Book
    orders: Sequence[Order]
    mandate: Mandate
    today: date
    weekends_trade: bool

    @cached_property
    def after(self) -> Book:
        return self.before.after(self.orders)

    def share(self, weight: float) -> Decimal:
        return Decimal(str(weight)) * self.after.value


Finding = tuple[bool, str]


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
    missing = [symbol for symbol in book.quotes if not book.tradable(symbol)]
    detail = f"{len(book.quotes) - len(missing)} of {len(book.quotes)} assets have a price on {book.as_of}."
    detail += f" Left as they are: {some(missing)}." if missing else ""
    return not too_many_missing(len(missing), len(book.quotes)), detail


def whole_lots(case: Case) -> Finding:
    odd = [
        o.symbol for o in case.orders if o.quantity <= 0 or Fraction(o.quantity) % Fraction(case.mandate.lot(o.symbol))
    ]
    return not odd, f"Not in whole lots: {some(odd)}." if odd else "Every order is in whole lots."


def long_only(case: Case) -> Finding:
    short = [symbol for symbol, quantity in case.after.positions.items() if quantity < 0]
    return not short, f"Sells more than is held: {some(short)}." if short else "Nothing is sold short."


def min_cash(case: Case) -> Finding:
    """A portfolio that stays below its floor passes only if it buys nothing."""
    cash, limit = case.after.cash, case.mandate.min_cash
    detail = f"Cash after orders and fees is {cash:,.2f} ({cash / case.after.value:.2%}). The floor is {limit:.2%}."
    enough = cash >= case.share(limit) - SLACK * case.after.value
    return enough or all(order.side == "sell" for order in case.orders), detail


def max_cash(case: Case) -> Finding:
    """Excused are a lot of each asset and the size of the fees, as rounding, and cash that the cap cannot place."""
    book, limit = case.after, case.mandate.max_cash
    open_to_buy = [symbol for symbol in book.quotes if book.tradable(symbol)]
    rounding = sum(case.mandate.lot(symbol) * book.quotes[symbol].price for symbol in open_to_buy)
    rounding += sum(order.fee for order in case.orders) + case.share(1e-9)
    room = sum(max(case.share(case.mandate.cap) - book.amounts[symbol], Decimal(0)) for symbol in open_to_buy)
    detail = f"Cash after orders and fees is {book.cash / book.value:.2%}. The limit is {limit:.2%}."
    return min(book.cash - case.share(limit), room) <= rounding, detail


def max_weight(case: Case) -> Finding:
    """An asset may stay over the cap only if it is frozen, or less than a lot of it is left to sell."""
    book, cap = case.after, case.mandate.cap
    over = [symbol for symbol, amount in book.amounts.items() if amount > case.share(cap) + SLACK * book.value]
    stuck = [s for s in over if not book.tradable(s) or book.positions[s] < case.mandate.lot(s)]
    largest = max(book.amounts, key=book.amounts.__getitem__)
    detail = f"The largest weight is {book.amounts[largest] / book.value:.2%}, in {largest}. The cap is {cap:.2%}."
    return over == stuck, detail + (f" Over it, and cannot be sold: {some(stuck)}." if stuck else "")


CHECKS: tuple[Callable[[Case], Finding], ...] = (
    price_age,
    price_coverage,
    tradable,
    whole_lots,
    long_only,
    max_weight,
    min_cash,
    max_cash,
)


def run_checks(case: Case) -> list[Check]:
    findings = ((check.__name__, *check(case)) for check in CHECKS)
    return [Check(name=name, passed=passed, detail=detail) for name, passed, detail in findings]
