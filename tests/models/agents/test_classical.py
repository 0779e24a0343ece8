import cvxpy
import numpy as np
import pandas as pd
import pytest
import torch

from tests.desk import ok, refusal
from tests.markets import random_walks
from trimtab_models.agents.artifact import Artifact
from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.decision import Fault, observe
from trimtab_models.agents.estimating import CLARABEL
from trimtab_models.agents.moments import Moments
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import backtest
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

NAMES = ["inverse-volatility", "min-variance", "markowitz", "risk-parity", "hrp", "multi-period"]
MEAN = np.array([0.06, 0.08, 0.12])
VOLATILITY = np.array([0.10, 0.15, 0.25])
COVARIANCE = np.array([[1, 0.2, 0.1], [0.2, 1, 0.3], [0.1, 0.3, 1]]) * np.outer(VOLATILITY, VOLATILITY)


def fitted(name, terms=None, **options):
    """There is no panel, since fitting must read no prices."""
    return policy_class(name).fit(None, Training(terms or Terms(), options=options))


def weights(name, mean=MEAN, covariance=COVARIANCE, terms=None, **options):
    return fitted(name, terms, **options).weights(Moments(np.array(mean), np.array(covariance), 1))


def decided(policy, prices, rows=None):
    """The wanted weights and faults on these rows, from a portfolio that is half in cash."""
    panel = Panel.from_frames(prices)
    situation = observe(policy, panel, torch.tensor(rows or [len(panel) - 1]))
    holdings = situation.priced.double() / 2 / situation.priced.sum(-1, keepdim=True)
    return policy.act(situation.prepared, holdings * situation.prepared.usable).numpy(), situation.fault.tolist()


def ragged():
    prices = random_walks(260, 6, drift=0.001)
    prices.iloc[:120, 1] = prices.iloc[215:, 2] = prices.iloc[[150, 200, 201, 240], 3] = np.nan
    return prices


def test_inverse_volatility_ignores_correlations():
    assert weights("inverse-volatility") == pytest.approx([15 / 31, 10 / 31, 6 / 31])


@pytest.mark.parametrize(("calm", "wild", "rho"), [(0.1, 0.2, 0.3), (0.1, 0.2, 0.8), (0.002, 0.8, -0.5)])
def test_the_least_variance_of_two_assets_is_the_textbook_mix_or_the_calmer_one(calm, wild, rho):
    both = rho * calm * wild
    second = max(0, (calm**2 - both) / (calm**2 + wild**2 - 2 * both))
    found = weights("min-variance", [0.1, -0.1], [[calm**2, both], [both, wild**2]])
    assert found == pytest.approx([1 - second, second], rel=1e-4)


@pytest.mark.parametrize("cash_rate", [0, 0.03])
def test_the_highest_sharpe_ratio_is_the_tangency_portfolio(cash_rate):
    tangent = np.linalg.solve(COVARIANCE, MEAN - cash_rate)
    assert weights("markowitz", terms=Terms(cash_rate=cash_rate)) == pytest.approx(tangent / tangent.sum(), abs=1e-5)


def test_a_target_return_is_met_with_the_least_variance():
    sides = np.array([np.ones(3), MEAN])
    funds = np.linalg.solve(COVARIANCE, sides.T)
    expected = funds @ np.linalg.solve(sides @ funds, [1, 0.09])
    assert weights("markowitz", target_return="0.09") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("target", [0, 0.065])
def test_a_target_that_the_least_variance_exceeds_costs_no_more_risk(target):
    safest = np.linalg.solve(COVARIANCE, np.ones(3))
    assert weights("markowitz", target_return=target) == pytest.approx(safest / safest.sum(), abs=1e-4)


@pytest.mark.parametrize("target", [0.12, 0.5])
def test_a_target_out_of_reach_gives_the_highest_return(target):
    assert list(weights("markowitz", target_return=target)) == [0, 0, 1]


@pytest.mark.parametrize("options", [{}, {"target_return": 0.05}])
def test_markowitz_holds_cash_when_no_asset_beats_it(options):
    assert list(weights("markowitz", -MEAN, **options)) == [0, 0, 0]
    assert list(weights("markowitz", terms=Terms(cash_rate=0.13), **options)) == [0, 0, 0]


def test_risk_parity_gives_each_asset_the_same_share_of_the_variance():
    rng = np.random.default_rng(0)
    returns = (rng.normal(size=(60, 25)) + rng.normal(size=(60, 1))) * np.geomspace(0.002, 0.8, 25)
    covariance = np.cov(returns.T)
    found = weights("risk-parity", np.zeros(25), covariance)
    assert found * (covariance @ found) / (found @ covariance @ found) == pytest.approx([1 / 25] * 25, rel=1e-3)
    assert found.sum() == pytest.approx(1)


def test_hrp_splits_by_inverse_variance_between_clusters_and_then_within_them():
    volatility = np.array([0.1, 0.2, 0.2, 0.2])
    correlation = [[1, 0, 0.5, 0], [0, 1, 0, 0.8], [0.5, 0, 1, 0], [0, 0.8, 0, 1]]
    # The first pair, at 80/20, has a variance of 0.0112. The second, at 50/50, has 0.036.
    first = 0.036 / (0.0112 + 0.036)
    found = weights("hrp", np.zeros(4), correlation * np.outer(volatility, volatility))
    assert found == pytest.approx([0.8 * first, (1 - first) / 2, 0.2 * first, (1 - first) / 2])


@pytest.mark.parametrize("name", NAMES)
def test_a_decision_is_the_same_alone_in_a_backtest_and_whatever_follows(name):
    prices, rows = ragged(), [190, 200, 214, 216, 240, 245]
    together, faults = decided(fitted(name), prices, rows)
    assert faults == [0] * 6
    assert not np.allclose(together[0], together[-1])
    for place, row in enumerate(rows):
        assert np.array_equal(decided(fitted(name), prices.iloc[: row + 1])[0][0], together[place])
    prices.iloc[215:] *= np.random.default_rng(0).uniform(0.5, 2, (45, 6))
    assert np.array_equal(decided(fitted(name), prices, rows)[0][:3], together[:3])


@pytest.mark.parametrize("name", NAMES)
def test_a_ragged_backtest_falls_back_only_until_there_is_history(name):
    prices, terms = ragged(), Terms(rebalance="monthly")
    run = backtest(Panel.from_frames(prices), fitted(name, terms), terms, Mandate())
    # The prices start on 3 July, and have 63 returns by 2 October.
    assert run.fallbacks == {"missing_inputs": 3}
    assert not run.weights["B"].iloc[:183].any()
    assert not run.weights["C"].iloc[221:].any()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("freq", "rows", "assets"), [("B", 100, 1), ("B", 100, 2), ("W", 30, 5), ("ME", 15, 26)])
def test_any_rhythm_and_number_of_assets_gives_weights(name, freq, rows, assets):
    prices = random_walks(rows, assets, drift=0.01).set_axis(pd.date_range("2020-01-01", periods=rows, freq=freq))
    target, faults = decided(fitted(name), prices)
    assert (faults, target.sum()) == ([0], pytest.approx(1))


@pytest.mark.parametrize("name", NAMES)
def test_a_flat_price_draws_no_money_and_all_flat_prices_fall_back(name):
    prices = random_walks(100, drift=0.003).assign(D=100.0)
    target, faults = decided(fitted(name), prices)
    assert (faults, target[0, 3], target.sum()) == ([0], 0, pytest.approx(1))
    assert decided(fitted(name), prices * 0 + 100)[1] == [Fault.MISSING_INPUTS]


@pytest.mark.parametrize("name", ["min-variance", "markowitz", "risk-parity", "multi-period"])
@pytest.mark.parametrize("failure", ["stops early", "raises"])
def test_a_solver_failure_gives_equal_weight_and_is_logged(name, failure, monkeypatch, caplog):
    def fail(*_, **__):
        raise cvxpy.SolverError("broken")

    if failure == "raises":
        monkeypatch.setattr(cvxpy.Problem, "solve", fail)
    else:
        monkeypatch.setitem(CLARABEL, "max_iter", 2)
    run = backtest(Panel.from_frames(random_walks(100, drift=0.003)), fitted(name), Terms(), Mandate(), start=98)
    assert (run.fallbacks, list(run.weights.iloc[-1])) == ({"invalid_output": 1}, pytest.approx([0.25] * 4))
    assert f"{name} has no" in caplog.text


@pytest.mark.parametrize("freq", ["B", "D", "W", "ME"])
def test_the_rows_that_it_asks_for_are_enough_whatever_day_they_start(freq):
    for start in pd.date_range("2023-03-01", periods=31):
        panel = Panel.from_frames(random_walks(150).set_axis(pd.date_range(start, periods=150, freq=freq)))
        policy = fitted("inverse-volatility")
        assert policy.prepare(panel, torch.tensor([policy.rows_needed(panel, Terms()) - 1])).usable.all()


def test_a_saved_strategy_keeps_its_options_and_terms():
    prices, training = random_walks(200), Training(Terms(cash_rate=0.5), options={"target_return": "0.1", "years": "1"})
    panel = Panel.from_frames(prices)
    loaded = Artifact.pack(policy_class("markowitz").fit(panel, training), panel, training).load()
    assert "10% a year" in loaded.summary
    assert "1-year window" in loaded.summary
    assert loaded.terms.cash_rate == 0.5


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("markowitz", "target_return", "8"),
        ("markowitz", "target_return", "nan"),
        ("hrp", "target_return", "0.1"),
        ("hrp", "years", "0"),
        ("multi-period", "horizon", "0"),
    ],
)
def test_a_bad_option_is_refused_by_name(name, option, value):
    with pytest.raises(InputError, match=option):
        fitted(name, **{option: value})


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_strategy_is_trained_by_a_job_approved_and_served(desk, work):
    prices = random_walks(220, 3)
    prices["C"] = prices["C"] ** 3 / 10_000
    portfolio = desk.open(prices)
    job = work(portfolio, agent="inverse-volatility", options={"years": 0.5})
    assert (job["state"], job["result"]["fallbacks"]) == ("succeeded", {})
    ok(desk.judge(job["model_id"], override=True))
    proposal = ok(desk.propose(portfolio))
    inverse = 1 / prices.pct_change().loc[:"2024-06-03"].iloc[-126:].std()
    assert proposal["source"] == "model"
    assert proposal["weights"] == pytest.approx((inverse / inverse.sum()).to_dict(), abs=1e-6)
    assert "too few rows" in refusal(desk.submit(desk.open(prices.iloc[-60:]), agent="hrp"), 422)
