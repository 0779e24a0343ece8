"""Turns target weights into orders in whole lots that pay their own fees."""

import math
from collections.abc import Mapping
from decimal import Decimal

import torch

from trimtab_models.market.book import Book, Order
from trimtab_models.market.ledger import settle
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.money import exact
from trimtab_models.market.terms import Terms


def size_orders(book: Book, target: Mapping[str, float], mandate: Mandate, terms: Terms) -> list[Order]:
    """Round each trade to the nearest lot, then give up lots until the cap and cash floor hold. Sells come first."""
    fee, cap, floor = exact(terms.cost_bps) / 10_000, exact(mandate.cap), exact(mandate.min_cash)
    weights = torch.tensor(
        [[now, target.get(symbol, 0.0)] for symbol, now in book.weights.items()], dtype=torch.float64
    )
    value = book.value * exact(settle(weights[:, 0], weights[:, 1], terms.fee).item())

    symbols = [symbol for symbol in book.quotes if book.tradable(symbol)]
    lot_value = {symbol: mandate.lot(symbol) * book.quotes[symbol].price for symbol in symbols}
    wanted = {symbol: value * exact(target.get(symbol, 0.0)) for symbol in symbols}
    fewest = {symbol: -math.floor(book.positions.get(symbol, 0) / mandate.lot(symbol)) for symbol in symbols}
    lots = {s: max(fewest[s], round((wanted[s] - book.amounts[s]) / lot_value[s])) for s in symbols}

    while True:
        traded = {symbol: lots[symbol] * lot_value[symbol] for symbol in symbols}
        fees = fee * sum(map(abs, traded.values()))
        value, cash = book.value - fees, book.cash - sum(traded.values()) - fees
        held = {symbol: book.amounts[symbol] + traded[symbol] for symbol in symbols if lots[symbol] > fewest[symbol]}
        cuts = {symbol: amount - cap * value for symbol, amount in held.items() if amount > cap * value}
        if not cuts and held and (shortfall := floor * value - cash) > 0:
            excess, symbol = max((amount - wanted[symbol], symbol) for symbol, amount in held.items())
            cuts = {symbol: min(shortfall, excess) if excess > 0 else shortfall}
        if not cuts:
            break
        for symbol, amount in cuts.items():
            lots[symbol] = max(fewest[symbol], lots[symbol] - math.ceil(amount / lot_value[symbol]))

    orders = [_order(book, symbol, count * mandate.lot(symbol), fee) for symbol, count in lots.items() if count]
    return sorted(orders, key=lambda order: order.side == "buy")


def _order(book: Book, symbol: str, bought: Decimal, fee: Decimal) -> Order:
    price, quantity = book.quotes[symbol].price, abs(bought)
    side = "buy" if bought > 0 else "sell"
    return Order.model_validate(
        {"symbol": symbol, "side": side, "quantity": quantity, "price": price, "fee": fee * quantity * price}
    )
