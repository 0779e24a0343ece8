from decimal import Decimal

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.markets import DAY, book_of
from trimtab_models.market.case import Case
from trimtab_models.market.checks import run_checks
from trimtab_models.market.costs import Costs
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.orders import size_orders
from trimtab_models.market.projection import Limits, Size
from trimtab_models.market.terms import Terms


def flat(cost_bps):
    return Costs(*torch.tensor([cost_bps / 10_000, 0], dtype=torch.float64))


def sized(book, target, cost_bps=100, **limits):
    orders = size_orders(book, target, Mandate(**limits), flat(cost_bps))
    return [(order.side, order.quantity, order.symbol) for order in orders], book.after(orders).cash


def test_orders_leave_cash_for_their_fee():
    assert sized(book_of(1000, A=100), {"A": 1}) == ([("buy", 9, "A")], 91)


def test_orders_start_from_the_holdings():
    orders, cash = sized(book_of(0, {"A": 10}, A=100, B=30), {"A": 0.5, "B": 0.5})
    assert (orders, cash) == ([("sell", 5, "A"), ("buy", 16, "B")], Decimal("10.20"))


def test_each_asset_trades_in_its_own_lot():
    orders, _ = sized(book_of(10_000, A=7, B=30_000), {"A": 0.5, "B": 0.5}, 0, lot_size=100, lot_sizes={"B": "0.001"})
    assert orders == [("buy", 700, "A"), ("buy", Decimal("0.167"), "B")]


def test_an_overdraft_is_sold_off():
    assert sized(book_of(-150, {"A": 10}, A=100), {"A": 1}) == ([("sell", 2, "A")], 48)


def test_a_portfolio_on_target_does_not_trade():
    assert sized(book_of(3, {"A": 10, "B": 20}, A=100, B=50), {"A": 0.5, "B": 0.5}) == ([], 3)


def test_rounding_never_takes_a_group_over_its_cap_or_leaves_it_under_its_floor():
    book, target = book_of(1000, A=70, B=70, C=1), {"A": 0.25, "B": 0.25, "C": 0.5}
    capped, _ = sized(book, target, 0, groups={"x": {"symbols": ["A", "B"], "max": 0.5}})
    assert sum(quantity for _, quantity, symbol in capped if symbol != "C") == 7
    floored, cash = sized(book_of(1000, A=80, C=1), {"A": 0.5, "C": 0.5}, 0, bounds={"A": {"min": 0.5}})
    assert (floored, cash) == ([("buy", 7, "A"), ("buy", 440, "C")], 0)


def test_a_sale_that_would_cost_more_than_it_brings_is_not_made():
    costs = Costs(*torch.tensor([0, 0, 5], dtype=torch.float64))
    assert size_orders(book_of(0, {"A": 3, "B": 10}, A=1, B=100), {"B": 1}, Mandate(), costs) == []


@given(
    seed=st.integers(0, 10**6),
    assets=st.integers(1, 12),
    cap=st.sampled_from([None, 0.05, 0.2, 1 / 3, 0.6]),
    cash_range=st.sampled_from([(0, 1), (0.05, 1), (0, 0), (0.1, 0.2)]),
    lot=st.sampled_from(["1", "100", "0.00000001"]),
    cost_bps=st.sampled_from([0, 10, 300]),
)
def test_orders_pass_the_checks_and_end_within_two_lots_of_the_target(seed, assets, cap, cash_range, lot, cost_bps):
    rng, symbols = np.random.default_rng(seed), [f"S{i}" for i in range(assets)]
    prices = dict(zip(symbols, 10 ** rng.uniform(-2, 4, assets), strict=True))
    positions = {s: round(rng.uniform(0, 1e5) / prices[s], 1) for s in symbols if rng.random() < 0.6}
    frozen = [symbol for symbol in symbols[1 : (assets + 1) // 2] if rng.random() < 0.3]
    book = book_of(round(10 ** rng.uniform(0, 7), 2), positions, frozen, **prices)
    mandate = Mandate(max_weight=cap, min_cash=cash_range[0], max_cash=cash_range[1], lot_size=lot)

    priced = torch.tensor([symbol not in frozen for symbol in symbols])
    wish = torch.tensor(rng.dirichlet(np.full(assets, 0.5))) * priced
    holdings = torch.tensor(list(book.weights.values()), dtype=torch.float64)
    target = Limits(mandate, symbols).project(wish / wish.sum(), holdings, priced, priced, Size.of(book, mandate))
    target = dict(zip(symbols, target.tolist(), strict=True))
    orders = size_orders(book, target, mandate, flat(cost_bps))

    assert [check for check in run_checks(Case(book, orders, mandate, Terms(), DAY, False)) if not check.passed] == []
    after = book.after(orders)
    assert after.cash >= -1e-15
    dearest = max(float(lot) * prices[s] for s in symbols) / float(after.value)
    assert all(abs(after.weights[s] - target[s]) <= 2 * dearest + cost_bps / 5000 + 1e-9 for s in symbols)
