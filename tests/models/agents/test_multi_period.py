import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from tests.markets import random_walks
from trimtab_models.agents.moments import estimates
from trimtab_models.agents.multi_period import MultiPeriod
from trimtab_models.agents.policy import Training
from trimtab_models.evidence.backtest import backtest
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

STEPS_A_YEAR = 252 / 5


def market(assets=3, drift=0.002):
    """It ends on the first row of a month, so the estimate uses every return. Ten million trades each day."""
    prices = random_walks(400, assets, drift=drift, end="2024-07-01").rename(columns=lambda s: f"S{ord(s):03}")
    return Panel.from_frames(prices, volume=1e7 / prices), prices


def step(panel, held, terms, capital=1e6, **options):
    policy = MultiPeriod.fit(panel, Training(terms, capital=capital, options=options))
    prepared = policy.prepare(panel, torch.tensor([len(panel) - 1])).at(0)
    return policy.act(prepared, torch.tensor(held, dtype=torch.float64)).numpy()


def moments_of(panel):
    return next(estimates(panel, np.array([len(panel) - 1]), 3))[2]


@pytest.mark.parametrize(("horizon", "held"), [(1, [0, 0, 0]), (12, [1, 0, 0])])
def test_free_trading_gives_the_single_period_optimum(horizon, held):
    panel, _ = market(drift=np.array([0.003, 0.001, 0.001]))
    mean, covariance, _ = moments_of(panel)
    best = np.linalg.solve(50 * covariance, mean - 252 * (1.03 ** (1 / 252) - 1))
    assert 0 < best.min() < best.sum() < 1
    found = step(panel, held, Terms(cost_bps=0, cash_rate=0.03), horizon=horizon, risk_aversion=50)
    assert found == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("impact", [0, 1])
def test_high_costs_give_no_trade_at_all(impact):
    assert list(step(market()[0], [0.7, 0, 0.3], Terms(cost_bps=1000, impact=impact))) == [0.7, 0, 0.3]


def test_one_asset_trades_to_the_edge_of_a_band_that_narrows_with_the_horizon():
    panel, prices = market(1)
    mean, variance = 252 * prices.pct_change().agg(["mean", "var"]).to_numpy()[:, 0]
    terms = Terms(cost_bps=10, half_spread_bps=5, per_share=0.02)
    rate = 0.0015 + 0.02 / prices.iloc[-1, 0]
    for horizon, aversion in [(2, 1), (8, 2)]:
        drag = aversion * rate * STEPS_A_YEAR / horizon
        low, high = (mean - drag) / (30 * variance), (mean + drag) / (30 * variance)
        found = step(
            panel, [[0], [(low + high) / 2], [1]], terms, horizon=horizon, risk_aversion=30, trade_aversion=aversion
        )
        assert found[:, 0] == pytest.approx([low, (low + high) / 2, high], abs=1e-6)


@pytest.mark.parametrize("horizon", [4, 20])
def test_with_impact_it_takes_the_first_step_of_the_best_path_of_up_to_eight_trades(horizon):
    panel, prices = market(1)
    mean, variance = 252 * prices.pct_change().agg(["mean", "var"]).to_numpy()[:, 0]
    volatility = np.log(prices).diff().iloc[-63:].pow(2).mean().item() ** 0.5

    def loss(trades):
        weights, money = trades.cumsum(), trades * 1e7
        costs = (0.001 * money + volatility * money * np.sqrt(money / 1e7)) / 1e7
        return (STEPS_A_YEAR * costs - mean * weights + 30 / 2 * variance * weights**2).sum()

    path = minimize(loss, [0] * horizon, bounds=[(0, step < 8) for step in range(horizon)], tol=1e-14).x
    assert path[1] > 0.01
    found = step(panel, [0], Terms(impact=1), 1e7, horizon=horizon, risk_aversion=30)
    assert found == pytest.approx(path[:1], abs=1e-5)


def test_an_asset_with_its_own_high_cost_is_left_alone_while_the_others_trade():
    found = step(market()[0], [0.2, 0, 0], Terms(overrides={"S065": {"half_spread_bps": 1000}}))
    assert (found[0], found.sum()) == (0.2, pytest.approx(1))


def test_falling_prices_are_sold_for_cash():
    assert list(step(market(drift=-0.003)[0], [0.3, 0.3, 0.4], Terms())) == [0, 0, 0]


def test_many_assets_come_close_to_the_optimum_of_the_full_covariance():
    panel, _ = market(60)
    mean, covariance, _ = moments_of(panel)

    def loss(weights):
        return 100 / 2 * weights @ covariance @ weights - mean @ weights

    best = minimize(
        loss, np.zeros(60), bounds=[(0, 1)] * 60, constraints={"type": "ineq", "fun": lambda w: 1 - w.sum()}
    )
    assert loss(step(panel, [0] * 60, Terms(cost_bps=0), risk_aversion=100)) == pytest.approx(best.fun, rel=0.02)


def test_counting_costs_lowers_the_turnover_of_a_backtest():
    panel, terms = market(drift=0.0005)[0], Terms(cost_bps=50, impact=1)

    def run(aversion):
        policy = MultiPeriod.fit(panel, Training(terms, options={"trade_aversion": aversion, "risk_aversion": 20}))
        return backtest(panel, policy, terms, Mandate(), 250)

    careless, careful = run(0), run(1)
    assert careless.fallbacks == careful.fallbacks == {}
    assert 0 < careful.metrics.turnover < careless.metrics.turnover / 2
