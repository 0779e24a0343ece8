"""What the checks look at: a book, orders on it, and the room that the mandate leaves after them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Literal, NamedTuple

from trimtab_models.market.book import Book, Order, Side
from trimtab_models.market.mandate import UCITS_LARGE_TOTAL, UCITS_SMALL, Mandate
from trimtab_models.market.money import ENDLESS, exact
from trimtab_models.market.terms import Terms

SLACK = Decimal("1e-18")
"""The share of the value that is forgiven, for the last of a decimal's 28 digits."""
ZERO = Decimal(0)


class Band(NamedTuple):
    """The least and the most that some assets may be worth together, as shares of the value."""

    kind: Literal["asset", "group", "invested"]
    name: str
    symbols: frozenset[str]
    low: Decimal
    high: Decimal

    def worth(self, book: Book) -> Decimal:
        return sum((book.amounts[symbol] for symbol in self.symbols), ZERO)

    def over(self, book: Book) -> Decimal:
        return max(ZERO, self.worth(book) - (self.high + SLACK) * book.value)

    def short(self, book: Book) -> Decimal:
        return max(ZERO, (self.low - SLACK) * book.value - self.worth(book))


@dataclass(frozen=True)
class Case:
    before: Book
    orders: Sequence[Order]
    mandate: Mandate
    terms: Terms
    today: date
    weekends_trade: bool
    suspected_splits: Mapping[str, str] = field(default_factory=dict)
    """In words, by symbol."""
    reconciled_on: date | None = None

    @cached_property
    def after(self) -> Book:
        return self.before.after(self.orders)

    @cached_property
    def bands(self) -> list[Band]:
        """Every range in the mandate. The last is that of all assets together, which the cash range sets."""
        mandate, symbols = self.mandate, self.before.quotes
        own = [Band("asset", s, frozenset([s]), exact(mandate.floor_of(s)), exact(mandate.cap_of(s))) for s in symbols]
        groups = [
            Band("group", name, frozenset(group.symbols), exact(group.min), exact(group.max))
            for name, group in mandate.groups.items()
        ]
        cash = Band("invested", "", frozenset(symbols), 1 - exact(mandate.max_cash), 1 - exact(mandate.min_cash))
        return [*own, *groups, cash]

    @cached_property
    def traded(self) -> dict[tuple[str, Side], Decimal]:
        amounts: dict[tuple[str, Side], Decimal] = defaultdict(Decimal)
        for order in self.orders:
            amounts[order.symbol, order.side] += order.quantity * order.price
        return amounts

    @cached_property
    def fees(self) -> Decimal:
        return sum((order.fee for order in self.orders), ZERO)

    def holdings(self, book: Book) -> list[str]:
        """Less than a lot cannot be sold, so it does not count."""
        return [symbol for symbol, quantity in book.positions.items() if quantity >= self.mandate.lot(symbol)]

    def large(self, book: Book) -> Band:
        """The assets over 5%, which UCITS limits to 40% together."""
        threshold = (exact(UCITS_SMALL) + SLACK) * book.value
        symbols = frozenset(symbol for symbol, amount in book.amounts.items() if amount > threshold)
        return Band("group", "over 5%", symbols, ZERO, exact(UCITS_LARGE_TOTAL) if self.mandate.ucits else ENDLESS)

    def excesses(self, book: Book, joining: int = 0) -> list[Decimal]:
        """How far, in money, the book is over each cap, with room made for `joining` more assets."""
        return [*(band.over(book) for band in (*self.bands, self.large(book))), self._surplus(book, joining)]

    def breaches(self, book: Book, joining: int = 0) -> list[Decimal]:
        """Of the caps and the floors, in the same order for every book."""
        return [*self.excesses(book, joining), *(band.short(book) for band in self.bands)]

    @cached_property
    def breaches_after(self) -> list[Decimal]:
        return self.breaches(self.after)

    @property
    def cure(self) -> Decimal:
        """The most trading that the breaches which these orders reduce can have needed."""
        # A new holding that a floor needs may have had to take another's place.
        missed = [band.symbols for band in self.bands[:-1] if band.short(self.before)]
        new = set(self.holdings(self.after)) - set(self.holdings(self.before))
        joining = sum(any(symbol in symbols for symbols in missed) for symbol in new)
        before, after = self.breaches(self.before, joining), self.breaches_after
        rounding = 2 * max((self.step(order.symbol) for order in self.orders), default=ZERO) + self.fees
        return sum((was - now + rounding for was, now in zip(before, after, strict=True) if now < was), ZERO)

    def largest_order(self, symbol: str) -> Decimal:
        return min(self.mandate.max_order or ENDLESS, self.before.quotes[symbol].capacity or ENDLESS)

    def step(self, symbol: str) -> Decimal:
        """The least that it takes to move a holding: a lot, on top of the smallest order and commission."""
        least = self.mandate.min_order + exact(self.terms.of(symbol, "min_commission") or 0)
        return self._lot_value(symbol) + least if self.before.tradable(symbol) else ZERO

    def sells_out(self, order: Order) -> bool:
        return order.side == "sell" and self.after.positions.get(order.symbol, 0) < self.mandate.lot(order.symbol)

    def could_sell_out(self, symbol: str) -> bool:
        """True too of an asset that was not held."""
        amount = self.before.amounts[symbol]
        return amount <= self.largest_order(symbol) and amount - self.open_to(symbol, "sell") < self._lot_value(symbol)

    def open_to(self, symbol: str, side: Side) -> Decimal:
        """The largest order on this side that the lists, the lots and the limits on size allow."""
        barred = self.mandate.restricted if side == "buy" else self.mandate.do_not_sell
        if symbol in barred or not self.before.tradable(symbol):
            return ZERO
        largest, lot = self.largest_order(symbol), self._lot_value(symbol)
        everything = _whole(self.before.positions.get(symbol, ZERO) / self.mandate.lot(symbol)) * lot
        if side == "sell" and everything <= largest:
            return everything
        largest = _whole(largest / lot) * lot
        return largest if largest >= self.mandate.min_order else ZERO

    def left_to(self, symbol: str, side: Side) -> Decimal:
        """How much further the holding could have been moved that way."""
        opposite: Side = "sell" if side == "buy" else "buy"
        left = self.open_to(symbol, side) - self.traded[symbol, side] + self.traded[symbol, opposite]
        return left if left > SLACK * self.before.value else ZERO

    def sold_down(self, band: Band) -> bool:
        """Whether nothing more could have been done about a cap."""
        return not any(self.left_to(symbol, "sell") for symbol in band.symbols)

    def excuses_shortfall(self, band: Band) -> bool:
        """Orders may deepen a shortfall only by rounding, or to cure a cap. An old one stays if buying is blocked."""
        short, was = band.short(self.after), band.short(self.before)
        extra = self.fees + Decimal("1e-9") * self.after.value
        rounding = max((self._lot_value(order.symbol) for order in self.orders), default=ZERO) + extra
        if short <= rounding:
            return True
        if short > was + rounding and not any(self.excesses(self.before)):
            return False
        funds = self.after.cash - exact(self.mandate.min_cash) * self.after.value
        outsiders = self.before.quotes.keys() - band.symbols
        spare = (min(self.left_to(symbol, "sell"), self._above_floors(symbol)) for symbol in outsiders)
        funds += max((amount - self.step(s) for s, amount in zip(outsiders, spare, strict=True)), default=ZERO).max(0)
        return all(min(self._room(symbol), funds, short) <= 2 * self.step(symbol) + extra for symbol in band.symbols)

    @cached_property
    def _worths(self) -> list[tuple[Band, Decimal]]:
        return [(band, band.worth(self.after)) for band in self.bands[:-1] if band.low or band.high < 1]

    def _surplus(self, book: Book, joining: int) -> Decimal:
        """The worth of the holdings beyond the most allowed: the smallest, of those that nothing keeps."""
        floored = {symbol for band in self.bands[:-1] if band.low for symbol in band.symbols}
        held = sorted(self.holdings(book), key=lambda s: (not self.could_sell_out(s), s in floored, book.amounts[s]))
        beyond = len(held) + joining - (self.mandate.max_assets or len(book.quotes))
        return sum((book.amounts[symbol] for symbol in held[: max(0, beyond)]), ZERO)

    def _above_floors(self, symbol: str) -> Decimal:
        spare = (worth - band.low * self.after.value for band, worth in self._worths if symbol in band.symbols)
        return min(spare, default=ENDLESS)

    def _room(self, symbol: str) -> Decimal:
        """How much more of an asset the caps leave room for."""
        book, most = self.after, self.mandate.max_assets
        rooms = [band.high * book.value - worth for band, worth in self._worths if symbol in band.symbols]
        if most and symbol not in (held := self.holdings(book)) and len(held) >= most:
            return ZERO
        if self.mandate.ucits and symbol in (large := self.large(book)).symbols:
            rooms.append(large.high * book.value - large.worth(book))
        elif self.mandate.ucits:
            rooms.append(exact(UCITS_SMALL) * book.value - book.amounts[symbol])
        return min([self.left_to(symbol, "buy"), *rooms])

    def _lot_value(self, symbol: str) -> Decimal:
        return self.mandate.lot(symbol) * self.before.quotes[symbol].price


def _whole(number: Decimal) -> Decimal:
    return number.to_integral_value("ROUND_FLOOR")
