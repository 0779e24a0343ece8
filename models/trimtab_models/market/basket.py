"""A set of orders in the making, counted in lots, with the running sums that the mandate's ranges need."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal

from torch import Tensor

from trimtab_models.market.book import Book, Order
from trimtab_models.market.costs import Costs
from trimtab_models.market.mandate import UCITS_LARGE_TOTAL, UCITS_SMALL, Mandate
from trimtab_models.market.money import ENDLESS, exact

FEE_DIGITS = Context(prec=12)
UNLIMITED = 10**40


@dataclass(frozen=True)
class Line:
    """The signed numbers of lots that an order in one asset may have."""

    lot_value: Decimal
    costs: Costs[Decimal]
    all_out: int
    """Sells every whole lot that is held. It is never too small."""
    smallest: int
    fewest: int
    most: int

    @classmethod
    def of(cls, symbol: str, book: Book, mandate: Mandate, costs: Costs[Decimal]) -> "Line":
        lot_value = mandate.lot(symbol) * book.quotes[symbol].price
        held = math.floor(book.positions.get(symbol, 0) / mandate.lot(symbol))
        smallest = max(1, math.ceil(mandate.min_order / lot_value))
        ceiling = min(mandate.max_order or ENDLESS, book.quotes[symbol].capacity or ENDLESS)
        largest = math.floor(ceiling / lot_value) if ceiling.is_finite() else UNLIMITED
        usual = largest if largest >= smallest else 0
        fewest = 0 if symbol in mandate.do_not_sell else -held if held <= largest else -usual
        return cls(lot_value, costs, -held, smallest, fewest, 0 if symbol in mandate.restricted else usual)

    def lots_for(self, amount: Decimal) -> int:
        return math.ceil(amount / self.lot_value)

    def allowed(self, lots: int, toward: int) -> int:
        """The nearest allowed order. One that is too small moves to the end of the gap that is on `toward`'s side."""
        lots = min(max(lots, self.fewest), self.most)
        if abs(lots) >= self.smallest or lots in (0, self.all_out):
            return lots
        low, high = (0, self.smallest) if lots > 0 else (max(-self.smallest, self.fewest), 0)
        return high if toward > lots else low


@dataclass(eq=False)
class Range:
    """Limits on the worth of some assets, as shares of the value after fees."""

    members: list[str]
    """The tradable ones."""
    low: Decimal
    high: Decimal
    worth: Decimal


class Basket:
    def __init__(self, book: Book, mandate: Mandate, costs: Costs[Tensor]) -> None:
        self.book, self.mandate, self.value, self.held = book, mandate, book.value, dict(book.amounts)
        self.lines = {
            symbol: Line.of(symbol, book, mandate, own)
            for symbol, own in zip(book.quotes, costs.by_asset(len(book.quotes)), strict=True)
            if book.tradable(symbol)
        }
        self.lots, self.fees = dict.fromkeys(self.lines, 0), dict.fromkeys(self.lines, Decimal(0))
        self.traded = {1: Decimal(0), -1: Decimal(0)}
        """The sums bought and sold."""
        self.count = sum(quantity >= mandate.lot(symbol) for symbol, quantity in book.positions.items())

        limits = [([s], exact(mandate.floor_of(s)), exact(mandate.cap_of(s))) for s in self.lines]
        limits += [(sorted(set(each.symbols)), exact(each.min), exact(each.max)) for each in mandate.groups.values()]
        limits = [(symbols, low, high) for symbols, low, high in limits if low > 0 or high < 1]
        limits.append((list(book.quotes), 1 - exact(mandate.max_cash), 1 - exact(mandate.min_cash)))
        ranges = [
            Range([s for s in symbols if s in self.lines], low, high, sum((self.held[s] for s in symbols), Decimal(0)))
            for symbols, low, high in limits
        ]
        self.invested, self.floored = ranges[-1], [each for each in ranges if each.low]
        self.capped = [each for each in ranges if each.high < 1 or each is self.invested]
        self.ranges_of: dict[str, list[Range]] = {symbol: [] for symbol in self.lines}
        for each in ranges:
            for symbol in each.members:
                self.ranges_of[symbol].append(each)

    def set(self, symbol: str, lots: int) -> None:
        line, old = self.lines[symbol], self.lots[symbol]
        if lots == old:
            return
        change, fee = (lots - old) * line.lot_value, FEE_DIGITS.plus(line.costs.of(abs(lots) * line.lot_value))
        self.value += self.fees[symbol] - fee
        self.held[symbol] += change
        self.count += (lots > line.all_out) - (old > line.all_out)
        for side in self.traded:
            self.traded[side] += (max(0, side * lots) - max(0, side * old)) * line.lot_value
        for each in self.ranges_of[symbol]:
            each.worth += change
        self.lots[symbol], self.fees[symbol] = lots, fee

    def reset(self, lots: dict[str, int]) -> None:
        for symbol in lots:
            self.set(symbol, lots[symbol])

    def move(self, symbol: str, goal: int, holds: Callable[[], bool]) -> None:
        """Go as far towards `goal` as `holds` stays true, by bisection. No new asset is held past the most allowed."""
        line, start = self.lines[symbol], self.lots[symbol]
        most_assets = max(self.count, self.mandate.max_assets or UNLIMITED)
        good, bad, lots = start, goal + (goal > start) - (goal < start), goal
        while abs(bad - good) > 1:
            self.set(symbol, line.allowed(lots, toward=start))
            good, bad = (lots, bad) if self.count <= most_assets and holds() else (good, lots)
            lots = (good + bad) // 2
        self.set(symbol, line.allowed(good, toward=start))

    def over(self, limits: Range) -> Decimal:
        return limits.worth - limits.high * self.value

    def short(self, limits: Range) -> Decimal:
        return limits.low * self.value - limits.worth

    def too_large(self) -> list[str]:
        """The assets over 5%, if together they break the UCITS rule."""
        small = exact(UCITS_SMALL) * self.value
        large = [symbol for symbol, amount in self.held.items() if amount > small] if self.mandate.ucits else []
        return large if large and sum(self.held[s] for s in large) > exact(UCITS_LARGE_TOTAL) * self.value else []

    def caps_hold(self, symbol: str, cash: bool = True) -> bool:
        """Those that this asset counts towards, with or without the one that the cash floor sets."""
        ranges = self.ranges_of[symbol][: None if cash else -1]
        return all(self.over(each) <= 0 for each in ranges) and symbol not in self.too_large()

    def floors_hold(self, symbol: str, cash: bool = True) -> bool:
        return all(self.short(each) <= 0 for each in self.ranges_of[symbol][: None if cash else -1])

    def above_floors(self, symbol: str) -> Decimal:
        """How much of the asset can go before a floor, other than that of the total, is missed."""
        return min((-self.short(each) for each in self.ranges_of[symbol][:-1] if each.low), default=ENDLESS)

    def breaches(self, symbol: str) -> list[Decimal]:
        """The size of the breach, or zero, of each limit that this asset counts towards."""
        sizes = [size for each in self.ranges_of[symbol] for size in (self.over(each), self.short(each))]
        sizes.append(sum((self.held[large] for large in self.too_large()), Decimal(0)))
        sizes.append(Decimal(self.count - (self.mandate.max_assets or UNLIMITED)))
        return [max(size, Decimal(0)) for size in sizes]

    def can_sell(self, symbol: str) -> bool:
        return symbol in self.lines and self.lots[symbol] > self.lines[symbol].fewest

    @property
    def dearest_lot(self) -> Decimal:
        """Among the orders."""
        return max((self.lines[symbol].lot_value for symbol, lots in self.lots.items() if lots), default=Decimal(0))

    def orders(self) -> list[Order]:
        return [
            Order(
                symbol=symbol,
                side="buy" if lots > 0 else "sell",
                quantity=abs(lots) * self.mandate.lot(symbol),
                price=self.book.quotes[symbol].price,
                fee=self.fees[symbol],
            )
            for symbol, lots in self.lots.items()
            if lots
        ]
