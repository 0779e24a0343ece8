import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.markets import panel_of, random_walks
from trimtab_models.market.costs import Costs
from trimtab_models.market.ledger import Market, Schedule, mark, settle, simulate, trade_around
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def flat(fee):
    return Costs(tensor(fee), tensor(0))


def on_rows(rows, delay):
    return Schedule.on_rows(torch.as_tensor(rows), torch.as_tensor(rows) + delay)


@pytest.mark.parametrize(
    ("before", "target", "fee", "left"),
    [([0], [1], 0.01, 990.10), ([1, 0], [0, 1], 0.01, 980.20), ([0], [1], 0.0025, 997.51), ([1], [0], 0.01, 990)],
)
def test_the_fee_is_paid_on_assets_traded_and_not_on_cash(before, target, fee, left):
    assert 1000 * settle(tensor(before), tensor(target), flat(fee)).item() == pytest.approx(left, abs=0.005)


@pytest.mark.parametrize("costs", [flat(0.05), Costs(*tensor([0.05, 0.01, 0.01, 0.1]))])
def test_the_fee_has_the_right_gradient(costs):
    before, target = tensor([0.5, 0.1, 0.3]).requires_grad_(), tensor([0.2, 0.4, 0.35]).requires_grad_()
    assert torch.autograd.gradcheck(lambda *weights: settle(*weights, costs), (before, target))


def test_an_asset_unpriced_for_six_rows_turns_into_cash_and_misses_its_return():
    panel = panel_of(A=[10, 20, *[None] * 6, 80, 160], B=[1] * 10)
    market, schedule = Market(panel, Terms(cost_bps=0)), on_rows([0], 0)
    trades = simulate(market, schedule, tensor([0, 0]), tensor([[1, 0]]))
    values, weights = mark(market, schedule, trades, torch.arange(10))
    assert values.tolist() == [1, *[2] * 9]
    assert weights[:, 0].tolist() == [1] * 7 + [0] * 3


def test_a_sale_that_is_frozen_does_not_let_buying_spend_the_targets_cash():
    after = trade_around(tensor([0.6, 0.2]), tensor([0.4, 0.4]), torch.tensor([True, False]), flat(0)).weights
    assert after.tolist() == pytest.approx([0.6, 0.2])


def share_by_share(prices, decisions, delay, fee, rule):
    """A ledger of shares and cash, a row at a time."""
    shares, cash, last, unpriced = np.zeros(prices.shape[1]), 1.0, np.zeros(prices.shape[1]), 0
    orders, values = {}, []

    def fill(row):
        nonlocal cash
        target, free = orders.pop(row), ~np.isnan(prices[row] + prices[row - delay])
        value, pot = cash + shares @ last, cash + shares[free] @ last[free]
        amounts, affordable = target[free] * value, max(0, pot - (1 - target.sum()) * value)
        wanted, left = amounts * min(1, affordable / max(amounts.sum(), 1e-300)) / max(pot, 1e-300), pot
        for _ in range(50):
            left = pot - fee * np.abs(left * wanted - (shares * last)[free]).sum()
        shares[free], cash = left * wanted / last[free], left * (1 - wanted.sum())

    for row, close in enumerate(prices):
        last, unpriced = np.where(np.isnan(close), last, close), np.where(np.isnan(close), unpriced + 1, 0)
        cash, shares = cash + shares[unpriced > 5] @ last[unpriced > 5], shares * (unpriced <= 5)
        if row in orders:
            fill(row)
        if row in decisions:
            orders[row + delay] = rule(decisions.index(row), shares * last / (cash + shares @ last))
        if row in orders:
            fill(row)
        values.append(cash + shares @ last)
    return values


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(0, 4), st.integers(1, 9), st.sampled_from([0, 0.001, 0.1]), st.booleans())
def test_the_simulator_agrees_with_a_ledger_of_shares(seed, delay, stride, fee, ragged):
    rng, prices = np.random.default_rng(seed), random_walks(60, seed=seed)
    for _ in range(5 * ragged):
        start = rng.integers(50)
        prices.iloc[start : start + rng.integers(1, 10), rng.integers(1, 4)] = np.nan
    decisions = list(range(0, 55, stride))
    aims = rng.dirichlet(np.ones(5), len(decisions))[:, :4] * prices.notna().to_numpy()[decisions]

    market, schedule = Market(Panel.from_frames(prices), Terms(cost_bps=fee * 10_000)), on_rows(decisions, delay)
    trades = simulate(market, schedule, tensor([0] * 4), lambda step, held, _: (held + tensor(aims[step])) / 2)
    expected = share_by_share(prices.to_numpy(), decisions, delay, fee, lambda step, held: (held + aims[step]) / 2)
    np.testing.assert_allclose(mark(market, schedule, trades, torch.arange(60))[0], expected, rtol=1e-9)


@pytest.mark.parametrize("delay", [0, 1, 3, 4, 7])
def test_batched_episodes_with_their_own_delays_match_single_runs(delay):
    prices = random_walks(80)
    prices.iloc[20:28, 1] = np.nan
    market = Market(Panel.from_frames(prices), Terms(cost_bps=100, cash_rate=0.05))
    starts, delays, start = (
        torch.tensor([[0, 11], [17, 30]]),
        torch.tensor([[delay, 0], [1, delay + 1]]),
        tensor([0.2] * 4),
    )

    def rule(step, held, value):
        return (held + tensor([0.4, 0.3, 0.2, 0.1])) / 2

    rows = starts + 3 * torch.arange(8)[:, None, None]
    batch = simulate(market, Schedule.on_rows(rows, rows + delays), start.expand(2, 2, 4), rule)
    for place in np.ndindex(2, 2):
        single = simulate(market, on_rows(starts[place] + 3 * torch.arange(8), delays[place]), start, rule)
        np.testing.assert_allclose(batch.growth[:, *place], single.growth, rtol=1e-12)
