"""Whatever a policy wants, and whatever is held, the orders pass checks that share no code with them."""

from decimal import Decimal

import numpy as np
import pytest
import torch

from tests.mandates import random_mandate, random_terms
from tests.markets import random_walks
from trimtab_models.market.book import Book, latest_quotes
from trimtab_models.market.case import Case
from trimtab_models.market.checks import run_checks
from trimtab_models.market.costs import Tariff
from trimtab_models.market.orders import size_orders
from trimtab_models.market.projection import Limits, Size
from trimtab_models.prices.panel import Panel


def rebalances(seed):
    """Three in a row, so that both books in breach and books within their limits are met."""
    rng, value = np.random.default_rng(seed), 10 ** np.random.default_rng(seed).uniform(4.5, 8)
    count = int(rng.choice([1, 3, 6, 12, 25]))
    prices = random_walks(30, count, seed) * 10 ** rng.uniform(-2, 1, count)
    symbols, volume = list(prices), value / prices * 10 ** rng.uniform(-1, 2, count)
    mandate, terms = random_mandate(rng, symbols, value), random_terms(rng, value)
    shares = rng.dirichlet(np.ones(count + 1)) * np.append(rng.random(count) < rng.random(), 1)
    positions = {
        s: Decimal(f"{value * share / prices[s].iloc[0]:.1f}") for s, share in zip(symbols, shares, strict=False)
    }
    cash = Decimal(f"{value * (1 - shares[:-1].sum()):.2f}")
    for day in (10, 20, 30):
        seen = prices.iloc[:day].copy()
        seen.iloc[-1, 1 : (count + 1) // 2] *= np.where(rng.random((count - 1) // 2) < 0.1, np.nan, 1)
        panel = Panel.from_frames(seen, volume=volume)
        tariff = Tariff.latest(panel, terms)
        book = Book(
            cash, {s: held for s, held in positions.items() if held}, latest_quotes(panel, tariff.capacity_at(-1))
        )
        priced = torch.tensor(panel.priced[-1])
        usable = priced & torch.tensor(np.append(True, rng.random(count - 1) < 0.95))
        wish = torch.tensor(rng.dirichlet(np.full(count, rng.choice([0.3, 3, 1e9])))) * usable
        wish = wish / wish.sum().clamp(min=1e-300) * rng.choice([1, 1, 0.6])
        holdings = torch.tensor(list(book.weights.values()), dtype=torch.float64)
        target = Limits(mandate, symbols, terms).project(wish, holdings, usable, priced, Size.of(book, mandate))
        target = dict(zip(symbols, target.tolist(), strict=True))
        orders = size_orders(book, target, mandate, tariff.at(-1))
        yield Case(book, orders, mandate, terms, book.as_of, weekends_trade=False), target
        cash, positions = book.after(orders).cash, book.after(orders).positions


HARD = [369, 1167, 2100, 2204, 2278, 2506, 3179, 3241, 9728, 21052]
"""Odd lots and floors under `max_assets`, and a programme with no interior."""


@pytest.mark.parametrize("seeds", [range(100), range(100, 200), range(200, 300), HARD])
def test_projected_and_sized_targets_pass_the_independent_checks(seeds):
    for seed in seeds:
        for case, _ in rebalances(seed):
            assert [check for check in run_checks(case) if not check.passed] == [], seed
            assert case.after.cash >= -1e-12, seed
