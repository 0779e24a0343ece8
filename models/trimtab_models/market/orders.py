"""Turns target weights into orders in whole lots that pay their own fees."""

import math
from collections.abc import Mapping
from decimal import Decimal

import torch

from trimtab_models.market.book import Book, Order
from trimtab_models.market.costs import Costs
from trimtab_models.market.ledger import trade_around
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.money import exact
from trimtab_models.market.terms import Terms


def size_orders(book: Book, target: Mapping[str, float], mandate: Mandate, terms: Terms) -> list[Order]:
    """Round each trade to the nearest lot, then give up lots until the cap and cash floor hold. Sells come first."""
    sizing = _Sizing(book, target, mandate, terms)
    nearest = dict(sizing.lots)
    sizing.cut_to_limits()
    sizing.restore_what_fits(nearest)
    sizing.cut_to_limits()
    orders = []
    for symbol, lots in sizing.lots.items():
        price, quantity = book.quotes[symbol].price, abs(lots) * mandate.lot(symbol)
        if lots:
            fee = sizing.fee * quantity * price
            orders.append(
                Order(symbol=symbol, side="buy" if lots > 0 else "sell", quantity=quantity, price=price, fee=fee)
            )
    return sorted(orders, key=lambda order: order.side == "buy")


def _amounts_after_fees(book: Book, target: Mapping[str, float], fee: float) -> dict[str, Decimal]:
    """What each asset would be worth if the simulator filled this target, in fractional shares."""
    pairs = torch.tensor([[now, target.get(symbol, 0.0)] for symbol, now in book.weights.items()], dtype=torch.float64)
    frozen = torch.tensor([not book.tradable(symbol) for symbol in book.quotes])
    after, left = trade_around(pairs[:, 0], pairs[:, 1], frozen, Costs(pairs.new_tensor(fee), pairs.new_zeros(())))
    shares = (after * left).tolist()
    return {symbol: book.value * exact(share) for symbol, share in zip(book.quotes, shares, strict=True)}


class _Sizing:
    """The signed number of lots to trade in each tradable asset."""

    def __init__(self, book: Book, target: Mapping[str, float], mandate: Mandate, terms: Terms) -> None:
        self.book, self.cap, self.floor = book, exact(mandate.cap), exact(mandate.min_cash)
        self.fee = exact(terms.cost_bps) / 10_000
        symbols = list(filter(book.tradable, book.quotes))
        self.lot_value = {s: mandate.lot(s) * book.quotes[s].price for s in symbols}
        self.wanted = _amounts_after_fees(book, target, terms.cost_bps / 10_000)
        self.fewest = {s: -math.floor(book.positions.get(s, 0) / mandate.lot(s)) for s in symbols}
        self.lots = {
            s: max(self.fewest[s], round((self.wanted[s] - book.amounts[s]) / self.lot_value[s])) for s in symbols
        }

    def held(self, symbol: str) -> Decimal:
        return self.book.amounts[symbol] + self.lots[symbol] * self.lot_value[symbol]

    def headroom(self) -> tuple[Decimal, Decimal]:
        """After these trades and their fees: the most that one asset may be worth, and the cash above its floor."""
        traded = [lots * self.lot_value[symbol] for symbol, lots in self.lots.items()]
        fees = self.fee * sum(map(abs, traded))
        value = self.book.value - fees
        return self.cap * value, self.book.cash - sum(traded) - fees - self.floor * value

    def cut_to_limits(self) -> None:
        while cuts := self._next_cuts():
            for symbol, amount in cuts.items():
                self.lots[symbol] = max(
                    self.fewest[symbol], self.lots[symbol] - math.ceil(amount / self.lot_value[symbol])
                )

    def restore_what_fits(self, nearest: dict[str, int]) -> None:
        """Giving up a dear lot can free the cash for cheap ones that went before it."""
        ceiling, spare = self.headroom()
        for symbol in sorted(self.lots, key=lambda symbol: self.held(symbol) - self.wanted[symbol]):
            cost = self.lot_value[symbol] * (1 + self.fee)
            if self.lots[symbol] < nearest[symbol] and cost <= spare and self.held(symbol) + cost <= ceiling:
                self.lots[symbol] += 1
                spare -= cost

    def _next_cuts(self) -> dict[str, Decimal]:
        """What is over the cap; else, if cash is short, some of the asset furthest over its target, a buy if any."""
        ceiling, spare = self.headroom()
        held = {symbol: self.held(symbol) for symbol, lots in self.lots.items() if lots > self.fewest[symbol]}
        over_cap = {symbol: amount - ceiling for symbol, amount in held.items() if amount > ceiling}
        if over_cap or spare >= 0 or not held:
            return over_cap
        excess = {symbol: amount - self.wanted[symbol] for symbol, amount in held.items()}
        symbol = max(held, key=lambda symbol: (self.lots[symbol] > 0 and excess[symbol] > 0, excess[symbol]))
        return {symbol: min(-spare, excess[symbol]) if excess[symbol] > 0 else -spare}
