"""Markets whose best policy is known. In the first two, every constant allocation has an expected return of zero."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.stats import norm

from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.policy import Prepared, Training
from trimtab_models.market.ledger import Market, Schedule, simulate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signals import Signal

WARM_UP, TEST_DAYS, TRAINING_DAYS = 252, 100_000, 12_000
STANDARD_ERROR = (252 / TEST_DAYS) ** 0.5


def panel_with(returns, signal):
    """The signal on a row is known at its close, and `returns` on a row are those that follow it."""
    dates = pd.DatetimeIndex(np.busday_offset("1600-01-03", np.arange(len(signal))).astype("datetime64[s]"))
    levels = np.vstack([0 * returns[:1], np.log1p(returns[:-1]).cumsum(axis=0)])
    prices = pd.DataFrame(np.exp(levels), dates, ["A", "B"][: returns.shape[1]])
    return Panel.from_frames(prices).with_signals({"s": Signal.from_frame(pd.Series(signal, dates), lag_days=0)})


@cache
def drifting(days, seed, strength=0.2, shuffled=False):
    rng = np.random.default_rng(seed)
    signal = lfilter([(1 - 0.95**2) ** 0.5], [1, -0.95], rng.standard_normal(days))
    returns = 0.01 * (strength * signal + rng.standard_normal(days))
    # Agents also read past returns, which give the drift away, so it is these that are shuffled against the signal.
    return panel_with((rng.permutation(returns) if shuffled else returns)[:, None], signal)


@cache
def rotating(days, seed):
    rng = np.random.default_rng(seed)
    regime = np.where(rng.random(days) < 0.05, -1.0, 1.0).cumprod()
    return panel_with(0.001 * np.outer(regime, [1, -1]) + 0.01 * rng.standard_normal((days, 2)), regime)


def daily(cost):
    return Terms(cost_bps=cost * 10_000, rebalance="daily", delay=0)


def traded(panel, cost, rule):
    """The Sharpe ratio over the test days, cut into 100 runs side by side, and the first asset's weights."""
    steps = TEST_DAYS // 100
    rows = WARM_UP + torch.arange(TEST_DAYS).view(100, steps).T
    schedule = Schedule.on_rows(rows, rows)
    start = torch.zeros(100, len(panel.symbols)).double()
    trades = simulate(
        Market(panel, daily(cost)), schedule, start, lambda step, held, _: rule(schedule.decisions[step], held)
    )
    returns = trades.growth[1:] - 1
    return float(returns.mean() / returns.std() * 252**0.5), trades.weights[1:, :, 0].T.flatten().numpy()


def signal_of(panel):
    return torch.tensor(panel.signal("s").values[:, :1])


def agent_result(agent, training, test, cost, **options):
    """Its Sharpe ratio, and how its weight in the first asset correlates with the signal."""
    policy = policy_class(agent).fit(training, Training(daily(cost), options=options))
    usable, unfamiliar, inputs, _ = policy.prepare(test, torch.arange(len(test)))

    def rule(rows, held):
        return policy.act(Prepared(usable[rows], unfamiliar[rows], tuple(part[rows] for part in inputs)), held)

    sharpe, weights = traded(test, cost, rule)
    return sharpe, np.corrcoef(weights, signal_of(test)[WARM_UP:, 0])[0, 1]


GRID = np.linspace(-6, 6, 1201)
STEP = norm.pdf(GRID, 0.95 * GRID[:, None], (1 - 0.95**2) ** 0.5)
STEP /= STEP.sum(axis=1, keepdims=True)


def best_band(cost):
    worth = 0 * GRID
    for _ in range(200):
        worth = 0.002 * GRID + STEP @ worth.clip(-cost, cost)
    return brentq(lambda signal: np.interp(signal, GRID, worth) - cost, -1, 3)


@pytest.mark.parametrize(
    ("cost", "band", "best", "careless"),
    [(0, 0, 1.767, 1.767), (0.001, 0.247, 1.628, 1.540), (0.005, 0.567, 1.339, 0.630)],
)
def test_the_ledger_gives_the_known_sharpe_ratios_of_trading_a_drift(cost, band, best, careless):
    assert best_band(cost) == pytest.approx(band, abs=0.002)
    panel = drifting(WARM_UP + TEST_DAYS, 1)
    signal = signal_of(panel)
    for width, expected in ((band, best), (0, careless)):
        sharpe, _ = traded(
            panel, cost, lambda rows, held, b=width: held.where(signal[rows].abs() < b, 1.0 * (signal[rows] > 0))
        )
        assert sharpe == pytest.approx(expected, abs=3 * STANDARD_ERROR)


def test_the_ledger_gives_the_known_ceiling_of_a_drift_and_the_known_gain_of_a_rotation():
    drift, rotation = drifting(WARM_UP + TEST_DAYS, 1), rotating(WARM_UP + TEST_DAYS, 1)
    signal, regime = signal_of(drift), signal_of(rotation)
    sized = signal.clamp(min=0) / (1 + 0.04 * signal**2) / 2.5
    assert traded(drift, 0, lambda rows, _: sized[rows])[0] == pytest.approx(2.148, abs=3 * STANDARD_ERROR)
    favoured = torch.cat([regime > 0, regime < 0], 1).double()
    assert traded(rotation, 0.001, lambda rows, _: favoured[rows])[0] == pytest.approx(1.427, abs=3 * STANDARD_ERROR)


@pytest.mark.parametrize(("agent", "cost", "best"), [("direct", 0.005, 1.339), ("a2c", 0.001, 1.628)])
def test_an_agent_times_a_drift_with_cash(agent, cost, best):
    sharpe, correlation = agent_result(agent, drifting(TRAINING_DAYS, 0), drifting(WARM_UP + TEST_DAYS, 1), cost)
    assert sharpe > 0.6 * best
    assert correlation > 0.5


def test_an_agent_rotates_on_a_market_wide_signal():
    sharpe, correlation = agent_result("direct", rotating(TRAINING_DAYS, 0), rotating(WARM_UP + TEST_DAYS, 1), 0.001)
    assert sharpe > 0.6 * 1.427
    assert correlation > 0.5


@pytest.mark.parametrize("spoilt", [{"strength": 0}, {"shuffled": True}])
def test_an_agent_finds_nothing_in_a_useless_signal(spoilt):
    training, test = drifting(TRAINING_DAYS, 0, **spoilt), drifting(WARM_UP + TEST_DAYS, 1, **spoilt)
    assert agent_result("direct", training, test, 0.001, updates=50)[0] < 3 * STANDARD_ERROR


MEANS, DEVIATIONS = np.array([2.5, 2, 0.1]) / 100, np.array([3.5, 3.3, 3.4]) / 100


def three_assets(months, seed):
    growth = 1 + np.random.default_rng(seed).normal(MEANS, DEVIATIONS, (months, 3))
    return Panel.from_frames(
        pd.DataFrame(growth.cumprod(axis=0), pd.date_range("1990", periods=months, freq="ME"), [*"ABC"])
    )


def exact_omega(weights):
    """Of holding each of these rows of weights for a month."""
    mean, deviation = weights @ MEANS, np.linalg.norm(weights * DEVIATIONS, axis=-1)
    loss = deviation * norm.pdf(mean / deviation) - mean * norm.cdf(-mean / deviation)
    return 1 + mean.mean() / loss.mean()


def omega_reached(seed):
    policy = policy_class("omega").fit(
        three_assets(360, seed), Training(Terms(cost_bps=0, rebalance="monthly", delay=0))
    )
    prepared, held, weights = (
        policy.prepare(three_assets(480, seed + 100), torch.arange(120, 480)),
        torch.zeros(3).double(),
        [],
    )
    for month in range(360):
        weights.append(held := policy.act(prepared.at(month), held))
    return exact_omega(torch.stack(weights).numpy())


def test_the_omega_agent_nears_the_best_ratio_of_three_assets():
    assert exact_omega(np.array([0.5149, 0.4633, 0.0218])) == pytest.approx(10.9956, abs=1e-4)
    assert omega_reached(0) > 9.5
