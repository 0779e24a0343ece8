"""A rebalance on the last row of some prices, made as the service makes it."""

from decimal import Decimal

import torch

from trimtab_models.agents.decision import decide, observe
from trimtab_models.market.book import Book, latest_quotes
from trimtab_models.market.case import Case
from trimtab_models.market.costs import Tariff
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.money import exact
from trimtab_models.market.orders import size_orders
from trimtab_models.market.projection import Limits, Size
from trimtab_models.market.terms import Terms

FREE = Terms(cost_bps=0)


def rebalance(policy, panel, held=None, terms=FREE, **limits):
    """The case and the target, for 1,000,000 with these weights. Lots are too fine to matter, unless they are set."""
    mandate, tariff, held = Mandate(**{"lot_size": "1e-9"} | limits), Tariff.latest(panel, terms), held or {}
    quotes = latest_quotes(panel, tariff.capacity_at(-1))
    positions = {symbol: exact(weight) * 10**6 / quotes[symbol].price for symbol, weight in held.items()}
    book = Book(10**6 * (Decimal(1) - sum(map(exact, held.values()))), positions, quotes)
    situation = observe(policy, panel, torch.tensor([len(panel) - 1])).at(0)
    holdings = torch.tensor(list(book.weights.values()), dtype=torch.float64)
    found = decide(policy, situation, holdings, Limits(mandate, panel.symbols, terms), Size.of(book, mandate))
    assert not found.fault
    target = dict(zip(panel.symbols, found.target.tolist(), strict=True))
    return Case(book, size_orders(book, target, mandate, tariff.at(-1)), mandate, terms, book.as_of, False), target
