"""Turns target weights into orders in whole lots that pay their own fees, and still obey the mandate."""

from collections.abc import Mapping
from decimal import Decimal
from functools import partial

import torch

from trimtab_models.market.basket import Basket, Range
from trimtab_models.market.book import Book, Order
from trimtab_models.market.costs import Costs
from trimtab_models.market.ledger import TINY, trade_around
from trimtab_models.market.mandate import UCITS_LARGE_TOTAL, UCITS_SMALL, Mandate
from trimtab_models.market.money import ENDLESS, exact

ROUNDS = 6


def size_orders(book: Book, target: Mapping[str, float], mandate: Mandate, costs: Costs[torch.Tensor]) -> list[Order]:
    """Round each trade to the nearest lot, then move lots until the limits hold. Sells come first.

    `costs` are in money, with an entry for each of the book's quotes.
    """
    pairs = torch.tensor([[now, target.get(symbol, 0.0)] for symbol, now in book.weights.items()], dtype=torch.float64)
    now, aim = pairs.unbind(1)
    untouched = torch.tensor([not book.tradable(symbol) for symbol in book.quotes]) | ((aim - now).abs() < TINY)
    after, left = trade_around(now, aim, untouched, costs.in_units_of(float(book.value)))
    wanted = {s: book.value * exact(share) for s, share in zip(book.quotes, (after * left).tolist(), strict=True)}
    # Where the projection let the turnover cap yield to a breach, so does the sizing.
    turnover = float(max((aim - now).clamp(min=0).sum(), (now - aim).clamp(min=0).sum()))
    cap = mandate.max_turnover
    budget = ENDLESS if cap is None else exact(cap if turnover < cap + 1e-5 else turnover) * book.value
    sizing = _Sizing(Basket(book, mandate, costs), wanted, budget)
    return sorted(sizing.settled().orders(), key=lambda order: order.side == "buy")


class _Sizing:
    """Caps come first, then floors, then the turnover cap and the band, and last nearness to the target."""

    def __init__(self, basket: Basket, wanted: dict[str, Decimal], budget: Decimal) -> None:
        self.basket, self.wanted, self.budget, mandate = basket, wanted, budget, basket.mandate
        self.sparing = bool(mandate.max_turnover or mandate.no_trade_band or mandate.min_order)
        self.band = exact(mandate.no_trade_band) * basket.book.value
        for symbol, line in basket.lines.items():
            lots = round((wanted[symbol] - basket.held[symbol]) / line.lot_value)
            basket.set(symbol, line.allowed(lots, toward=0))
        self.nearest = dict(basket.lots)

    def settled(self) -> Basket:
        for _ in range(ROUNDS):
            before = dict(self.basket.lots)
            self.cut_to_caps()
            self.trim_turnover()
            self.cut_to_caps()
            for floor in self.basket.floored:
                self.raise_to(floor, self.budget)
                if self.basket.short(floor) > self.basket.dearest_lot:
                    self.raise_to(floor, ENDLESS)
            self.restore_what_fits()
            self.cut_to_caps()
            self.drop_needless()
            if self.basket.lots == before:
                break
        return self.basket

    def excess(self, symbol: str) -> Decimal:
        return self.basket.held[symbol] - self.wanted[symbol]

    def cut_to_caps(self) -> None:
        """A sale's fee lowers the value, and every cap with it, so this runs until nothing moves."""
        basket, moved = self.basket, True
        while moved:
            moved = False
            for cap in basket.capped:
                while basket.over(cap) > 0 and self._cut(cap.members, basket.over(cap)):
                    moved = True
            if large := basket.too_large():
                small = exact(UCITS_SMALL) * basket.value
                # First those that only rounding took over 5%.
                strays = [s for s in large if self.wanted[s] < small * Decimal("1.001") and basket.can_sell(s)]
                over = sum(basket.held[s] for s in large) - exact(UCITS_LARGE_TOTAL) * basket.value
                moved |= self._cut(strays[:1], basket.held[strays[0]] - small) if strays else self._cut(large, over)

    def trim_turnover(self) -> None:
        """Shrink the orders that no range needs, and then buys that a floor does."""
        basket = self.basket
        for side, guarded in ((-1, True), (1, True), (1, False)):
            if basket.traded[side] <= self.budget:
                continue
            for symbol in sorted(basket.lines, key=lambda s: (not self.wanted[s], -side * self.excess(s))):
                line, lots, over = basket.lines[symbol], basket.lots[symbol], basket.traded[side] - self.budget
                if lots * side > 0 and over > 0:
                    goal = line.allowed(side * max(0, abs(lots) - line.lots_for(over)), toward=0)
                    holds = partial(basket.caps_hold if side < 0 else basket.floors_hold, symbol, cash=False)
                    basket.move(symbol, goal, holds if guarded else lambda: True)

    def raise_to(self, floor: Range, budget: Decimal) -> None:
        """Buy the members furthest under their target, selling others for the cash if need be."""
        basket = self.basket
        if basket.short(floor) <= 0:
            return
        for symbol in sorted(floor.members, key=lambda s: (self.sparing and basket.lots[s] >= 0, self.excess(s))):
            if basket.short(floor) <= 0:
                return
            line, start, before = basket.lines[symbol], basket.lots[symbol], dict(basket.lots)
            goal = line.allowed(start + line.lots_for(basket.short(floor)), toward=line.most)
            basket.move(symbol, goal, partial(self._fits, symbol, budget, dict(basket.traded), cash=False))
            goal = basket.lots[symbol]
            if basket.over(basket.invested) > 0 and goal > start:
                self._fund(floor, budget)
                basket.set(symbol, start)
                basket.move(symbol, goal, partial(basket.caps_hold, symbol))
                if basket.lots[symbol] == start:
                    basket.reset(before)

    def restore_what_fits(self) -> None:
        """Giving up a dear lot can free the cash for cheap ones that went before it."""
        basket = self.basket
        for symbol in sorted((s for s, lots in self.nearest.items() if basket.lots[s] < lots), key=self.excess):
            basket.move(symbol, self.nearest[symbol], partial(self._fits, symbol, self.budget, dict(basket.traded)))

    def drop_needless(self) -> None:
        """Orders inside the band, and sales that would cost more than they bring, stay only if a limit needs them."""
        basket, dropped = self.basket, True
        while dropped:
            dropped = False
            for symbol, lots in basket.lots.items():
                line, amount = basket.lines[symbol], abs(lots) * basket.lines[symbol].lot_value
                if lots and (
                    (amount < self.band and line.all_out and lots not in (line.fewest, line.most))
                    or amount <= basket.fees[symbol]
                ):
                    breaches = basket.breaches(symbol)
                    basket.set(symbol, 0)
                    if any(after > before for after, before in zip(basket.breaches(symbol), breaches, strict=True)):
                        basket.set(symbol, lots)
                    else:
                        self.nearest[symbol], dropped = 0, True

    def _fits(self, symbol: str, budget: Decimal, traded: dict[int, Decimal], cash: bool = True) -> bool:
        within = all(self.basket.traded[side] <= max(budget, traded[side]) for side in traded)
        return within and self.basket.caps_hold(symbol, cash)

    def _cut(self, symbols: list[str], amount: Decimal) -> bool:
        """Lower the one furthest over its target: one that no floor needs, and a buy, if there is such."""
        basket = self.basket

        def rank(symbol: str) -> tuple[bool, bool, bool, Decimal]:
            excess, lots = self.excess(symbol), basket.lots[symbol]
            spare = basket.above_floors(symbol) >= basket.lines[symbol].lot_value
            return self.sparing and lots > 0, spare, lots > 0 and excess > 0, excess

        if (symbol := max(filter(basket.can_sell, symbols), key=rank, default=None)) is None:
            return False
        line, lots = basket.lines[symbol], basket.lots[symbol]
        stops = (self.excess(symbol), basket.above_floors(symbol), self.sparing * lots * line.lot_value)
        amount = min([amount, *(stop for stop in stops if stop > 0)])
        basket.set(symbol, line.allowed(lots - line.lots_for(amount), toward=line.fewest))
        return True

    def _fund(self, floor: Range, budget: Decimal) -> None:
        basket, members = self.basket, set(floor.members)
        outsiders = (symbol for symbol in basket.lines if symbol not in members)
        for symbol in sorted(outsiders, key=lambda s: (self.sparing and basket.lots[s] <= 0, -self.excess(s))):
            line, sold = basket.lines[symbol], max(budget, basket.traded[-1])

            def spared(symbol: str = symbol, sold: Decimal = sold) -> bool:
                return basket.traded[-1] <= sold and basket.floors_hold(symbol, cash=False)

            while (needed := basket.over(basket.invested)) > 0:
                start = basket.lots[symbol]
                basket.move(symbol, line.allowed(start - line.lots_for(needed), toward=line.fewest), spared)
                if basket.lots[symbol] == start:
                    break
            else:
                return
