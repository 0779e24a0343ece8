from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from trimtab_models.errors import InputError
from trimtab_models.planning.g_learner import Goal, Outlook, Paths, Planner, Prior, solve
from trimtab_models.planning.girl import infer_goal, log_likelihood

OUTLOOK = Outlook(np.array([[0.01, 0.05], [0.01, 0.03]]), np.diag([0, 0.04]), np.array([3, 3.5]))
SMALL = Planner(OUTLOOK, Prior.around_no_trade(2, variance=1), beta=2)
SMALL_GOAL = Goal(miss_penalty=0.5, growth=1.1, own_share=0.4, trade_penalty=0.2)
GOAL = Goal(miss_penalty=0.001, growth=1.01, own_share=0.4, trade_penalty=0.15)
FAR = Goal(0.002, 1.3, 0.5, 0.3)
QUARTER, BOND = 0.25, 0.005


class World(NamedTuple):
    planner: Planner
    start: np.ndarray
    returns: np.ndarray


def world(rng, stocks, periods, paths, growth, foresight=0.2):
    """A bond, and stocks that follow one market history. With foresight, expected returns hold some of its future."""
    surprise = 0.25 * QUARTER**0.5 * rng.standard_normal((periods, 1))
    alpha, loading = np.append(0.02, rng.uniform(-0.05, 0.15, stocks)), np.append(0, rng.uniform(0.05, 0.85, stocks))
    own = np.append(0, 0.05 * np.sqrt((1 - loading[1:] ** 2) * QUARTER))
    expected = alpha * QUARTER + loading * (0.05 * QUARTER + foresight * surprise)
    returns = (expected + loading * surprise)[:, None] + own * rng.standard_normal((periods, paths, stocks + 1))
    covariance = 0.25**2 * QUARTER * np.outer(loading, loading) + np.diag(own**2)
    outlook = Outlook(expected, covariance, 1000 * np.exp(growth * QUARTER * np.arange(1, periods + 1)))
    return World(Planner(outlook, Prior.around_no_trade(stocks + 1)), np.full(stocks + 1, 1000 / (stocks + 1)), returns)


def test_two_periods_give_the_known_plan():
    plan = solve(SMALL, SMALL_GOAL)
    assert plan.value.at(np.ones(2)) == pytest.approx(-1.81135887, abs=1e-8)
    assert plan.mean_trades(0, np.ones(2)) == pytest.approx([0.060237, 0.031126], abs=1e-6)
    assert plan.covariance[0].ravel() == pytest.approx([0.356159, -0.188681, -0.188681, 0.328966], abs=1e-6)


@pytest.mark.parametrize(
    "prior",
    [SMALL.prior, Prior(np.array([0.3, -0.2]), np.array([[-0.2, 0.1], [0, -0.3]]), np.array([[1, 0.3], [0.3, 0.8]]))],
)
def test_the_plan_agrees_with_quadrature_of_the_raw_reward(prior):
    axis = np.linspace(-4.5, 4.5, 25)
    trades = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    density = multivariate_normal(cov=prior.covariance).logpdf

    def log_weights(t, x):
        """(..., trades) for holdings (..., 2). Two stock returns match the variance, which is all that counts."""
        x = x[..., None, :]
        after = np.stack([(1 + OUTLOOK.returns[t] + [0, noise]) * (x + trades) for noise in (-0.2, 0.2)])
        target = 0.6 * OUTLOOK.benchmark[t] + 0.4 * 1.1 * x.sum(-1)
        value = -trades.sum(-1) - 0.5 * ((target - after.sum(-1)) ** 2).mean(0) - 0.2 * (trades**2).sum(-1)
        if t == 0:
            value += 0.95 * logsumexp(log_weights(1, after), -1).mean(0) / 2
        return 2 * value + density(trades - prior.offset - x @ prior.feedback.T) + 2 * np.log(axis[1] - axis[0])

    holdings = np.array([1.2, 0.7])
    plan, weights = solve(replace(SMALL, prior=prior), SMALL_GOAL), log_weights(0, holdings)
    assert plan.value.at(holdings) == pytest.approx(logsumexp(weights) / 2, abs=1e-6)
    assert plan.mean_trades(0, holdings) == pytest.approx(np.exp(weights - logsumexp(weights)) @ trades, abs=1e-6)


def against_buy_and_hold(growth, foresight=0.2, told_alphas=True, goal=GOAL):
    """The gain in the quarterly Sharpe ratio, and the money paid in, over 20 worlds of 30 paths."""

    def sharpe(at_work, returns):
        earned = (at_work * returns).sum(-1) / at_work.sum(-1)
        return ((earned.mean(0) - BOND) / earned.std(0)).mean()

    results = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        planner, start, returns = world(rng, 99, 30, 30, growth, foresight)
        if not told_alphas:
            expected = planner.outlook.returns
            expected[:, 1:] = expected[:, 1:].mean(-1, keepdims=True)
        holdings, trades = solve(planner, goal).follow(start, returns, rng)
        untouched = start * (1 + returns).cumprod(0) / (1 + returns)
        results.append((sharpe(holdings + trades, returns) - sharpe(untouched, returns), trades.sum() / 30))
    return np.mean(results, 0)


@pytest.mark.parametrize(
    ("case", "known", "paid_in"),
    [
        ({"growth": 0.5}, 0.19, 27_000),
        ({"growth": 0.15}, 0.20, 0),
        ({"growth": 0.15, "foresight": 0}, 0.23, None),
        ({"growth": 0.15, "foresight": 0, "told_alphas": False}, 0.03, None),
        ({"growth": 0.5, "goal": replace(GOAL, growth=1.5, trade_penalty=1)}, 0.06, None),
    ],
)
def test_the_gain_on_100_assets_comes_from_being_told_the_alphas(case, known, paid_in):
    gain, paid = against_buy_and_hold(**case)
    assert gain == pytest.approx(known, abs=0.04)
    assert paid_in is None or paid == pytest.approx(paid_in, rel=0.2, abs=500)


def test_the_likelihood_is_the_normal_density_of_the_trades():
    plan, rng = solve(SMALL, SMALL_GOAL), np.random.default_rng(0)
    paths = Paths(*rng.normal(size=(2, 2, 3, 2)))
    densities = [
        multivariate_normal(plan.mean_trades(t, x), plan.covariance[t]).logpdf(u)
        for t in range(2)
        for x, u in zip(paths.holdings[t], paths.trades[t], strict=True)
    ]
    assert log_likelihood(plan, paths) == pytest.approx(sum(densities))


@pytest.mark.parametrize(("beta", "known"), [(1000, [0.007, 0.0008, 0.007, 0.003]), (1, [0.08, 0.014, 0.09, 0.015])])
def test_girl_finds_the_goal_from_far_away_and_knows_how_well(beta, known):
    rng = np.random.default_rng(0)
    planner, start, returns = world(rng, 4, 10, 200, growth=0.15)
    planner = replace(planner, beta=beta)
    found = infer_goal(planner, solve(planner, GOAL).follow(start, returns, rng), FAR)
    for (name, truth), relative_error in zip(vars(GOAL).items(), known, strict=True):
        error = found.standard_errors[name]
        assert abs(getattr(found.goal, name) - truth) < 4 * error
        assert 0.5 < error / truth / relative_error < 2


def test_girl_refuses_trades_that_cannot_tell_the_figures_apart():
    """With a benchmark of zero, only the product of growth and own_share shows."""
    planner, rng = replace(SMALL, outlook=replace(OUTLOOK, benchmark=np.zeros(2))), np.random.default_rng(0)
    paths = solve(planner, SMALL_GOAL).follow(np.ones(2), rng.normal(0, 0.1, (2, 200, 2)), rng)
    with pytest.raises(InputError, match="do not pin down a goal"):
        infer_goal(planner, paths, FAR)


@pytest.mark.parametrize(
    ("given", "changes", "cause"),
    [
        (GOAL, {"own_share": 1.2}, "own_share at most 1"),
        (GOAL, {"miss_penalty": np.nan}, "finite"),
        (OUTLOOK, {"benchmark": np.ones(3)}, r"benchmark must be finite, with the shape \(2,\)"),
        (OUTLOOK, {"covariance": np.diag([0, -0.04])}, "positive semidefinite"),
        (SMALL.prior, {"covariance": np.zeros((2, 2))}, "positive definite"),
        (SMALL, {"prior": Prior.around_no_trade(3)}, "prior's offset"),
        (SMALL, {"beta": 0}, "beta must be"),
    ],
)
def test_bad_inputs_are_refused(given, changes, cause):
    with pytest.raises(InputError, match=cause):
        replace(given, **changes)
