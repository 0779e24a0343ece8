"""What a portfolio holds, at its latest prices, and the orders that change it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict

from trimtab_models.market.money import Amount, exact
from trimtab_models.prices.panel import Panel

Side = Literal["buy", "sell"]


class Quote(BaseModel):
    """An asset's latest close."""

    model_config = ConfigDict(frozen=True)

    price: Amount
    date: date
    capacity: Amount | None = None
    """The largest order that its volume allows, in money, where the terms set such a cap."""
    manual: bool = False
    """A person gave it, for a position that is never traded."""


class Order(BaseModel):
    model_config = ConfigDict(frozen=True)

    symbol: str
    side: Side
    quantity: Amount
    price: Amount
    """The close that sized it."""
    fee: Amount
    """The expected fee."""


class Trade(Order):
    """What was done, at the price and the fee that were paid."""

    day: date | None = None
    """When it was made, if that may be before it was booked."""
    final: bool = False
    """It settles a delisting, so its price may be any."""


def renamed(positions: Mapping[str, Decimal], names: Mapping[str, str]) -> dict[str, Decimal]:
    found: dict[str, Decimal] = {}
    for symbol, quantity in positions.items():
        found[names.get(symbol, symbol)] = found.get(names.get(symbol, symbol), 0) + quantity
    return found


@dataclass(frozen=True)
class Book:
    cash: Decimal
    positions: Mapping[str, Decimal]
    quotes: Mapping[str, Quote]
    """One for each symbol that the portfolio may hold."""

    @cached_property
    def as_of(self) -> date:
        return max(quote.date for quote in self.quotes.values() if not quote.manual)

    @cached_property
    def amounts(self) -> dict[str, Decimal]:
        """Each asset's worth. One without a price on `as_of` keeps its last value."""
        return {symbol: self.positions.get(symbol, 0) * quote.price for symbol, quote in self.quotes.items()}

    @cached_property
    def value(self) -> Decimal:
        return self.cash + sum(self.amounts.values())

    @cached_property
    def weights(self) -> dict[str, float]:
        return {symbol: float(amount / self.value) for symbol, amount in self.amounts.items()}

    def tradable(self, symbol: str) -> bool:
        return symbol in self.quotes and self.quotes[symbol].date == self.as_of and not self.quotes[symbol].manual

    def after(self, orders: Iterable[Order]) -> "Book":
        """The book once these trades are done, at their prices and fees."""
        cash, positions = self.cash, dict(self.positions)
        for order in orders:
            bought = order.quantity if order.side == "buy" else -order.quantity
            positions[order.symbol] = positions.get(order.symbol, 0) + bought
            cash -= bought * order.price + order.fee
        return Book(cash, {symbol: held for symbol, held in sorted(positions.items()) if held}, self.quotes)


def latest_quotes(panel: Panel, capacity: Sequence[float] | None = None) -> dict[str, Quote]:
    capacities = [
        exact(amount) if math.isfinite(amount) else None for amount in capacity or [math.inf] * len(panel.symbols)
    ]
    return {
        symbol: Quote(price=exact(panel.close[row, column]), date=panel.day(row), capacity=capacities[column])
        for column, (symbol, row) in enumerate(zip(panel.symbols, panel.last_priced[-1], strict=True))
        if row >= 0
    }
