import numpy as np
import pytest
from plotly.graph_objects import Figure
from pydantic import ValidationError
from scipy.stats import lognorm

from tests.markets import random_walks
from trimtab_models.errors import InputError
from trimtab_models.planning import figures
from trimtab_models.planning.goal import GoalRequest, plan_goal
from trimtab_models.prices.panel import Panel

ONE = {"returns": {"A": 0.07}, "volatilities": {"A": 0.2}}
THREE = {
    "returns": {"A": 0.08, "B": 0.06, "C": 0.03},
    "volatilities": {"A": 0.2, "B": 0.15, "C": 0.05},
    "correlations": {"A": {"B": 0.5, "C": 0}, "C": {"B": 0.1}},
}
SAVER = {"goal": 2000, "years": 3, "cash": 1000, "max_contribution": 80, "cash_rate": 0.02, "beliefs": THREE}


def plan_for(prices=None, **changes):
    return plan_goal(GoalRequest(**SAVER | changes), None if prices is None else Panel.from_frames(prices))


def test_a_portfolio_that_must_stay_in_one_asset_has_its_lognormal_chance_and_fan():
    mandate = {"max_cash": 0}
    plan = plan_for(goal=1200, max_contribution=0, beliefs=ONE, mandate=mandate, cost_bps=100, paths=20_000)
    spread = 0.2 * 3**0.5 / 1.07**0.25
    final = lognorm(spread, scale=990 * 1.07**3 * np.exp(-(spread**2) / 2))
    assert plan.chance == pytest.approx(final.sf(1200), abs=4 * plan.chance_error)
    assert plan.chance_error == pytest.approx(0.0035, abs=1e-4)
    percentiles = final.ppf([0.05, 0.25, 0.5, 0.75, 0.95])
    assert list(plan.periods[-1].wealth.model_dump().values()) == pytest.approx(percentiles, rel=0.02)


@pytest.mark.parametrize(("start", "goal"), [(0, 5000), (1000, 2000), (2000, 500)])
def test_in_cash_alone_the_payments_are_an_annuitys(start, goal):
    limits = {"max_contribution": 1e4, "max_withdrawal": 1e4, "mandate": {"restricted": ["A"]}, "paths": 100}
    plan = plan_for(cash=start, goal=goal, periods_per_year=1, beliefs=ONE, margin=0.001, trade_penalty=0, **limits)
    annuity = (goal - start * 1.02**3) / (1.02 + 1.02**2 + 1.02**3)
    assert [plan.level_payment, *(each.payment for each in plan.periods)] == pytest.approx([annuity] * 4, rel=0.01)
    assert (plan.chance, plan.periods[-1].wealth.p5) == pytest.approx((1, 1.001 * goal), rel=1e-5)
    assert "Cash alone would reach the goal" in plan.notes[0]


@pytest.mark.parametrize("aversion", [5, 10])
def test_where_no_limit_binds_it_holds_mertons_amount_and_ends_on_the_goal(aversion):
    free = {"max_contribution": 1e4, "max_withdrawal": 1e4, "margin": 0, "trade_penalty": 0, "cost_bps": 0}
    plan = plan_for(beliefs=ONE, periods_per_year=1, risk_aversion=aversion, **free)
    today = plan.periods[0]
    assert today.weights["A"] * (1000 + today.payment) == pytest.approx(2000 * 0.05 / 0.04 / aversion, rel=0.03)
    assert plan.periods[-1].wealth.p50 == pytest.approx(2000, rel=0.01)


def test_payments_do_not_count_on_gains_that_need_borrowing():
    plan = plan_for(beliefs=ONE, risk_aversion=0.2, max_contribution=1e4, max_withdrawal=1e4, margin=0, trade_penalty=0)
    assert plan.periods[-1].weights["A"] == pytest.approx(1)
    assert plan.periods[-1].wealth.p50 == pytest.approx(2000, rel=0.015)


def test_an_asset_that_would_be_shorted_does_not_swell_the_others():
    pair = {"returns": {"A": 0.07, "B": 0.02}, "volatilities": {"A": 0.2, "B": 0.2}, "correlations": {"A": {"B": 0.9}}}
    alone, beside = (plan_for(beliefs=each, trade_penalty=0).periods[0].weights for each in (ONE, pair))
    assert beside == pytest.approx(alone | {"B": 0}, abs=1e-4)


@pytest.mark.parametrize("order", [0, 20])
def test_nothing_depends_on_the_unit_of_money(order):
    def in_units(unit):
        money = {"goal": 1300, "cash": 700, "max_contribution": 160, "max_withdrawal": 10}
        plan = plan_for(
            **{name: amount * unit for name, amount in money.items()},
            holdings={"B": 300 * unit},
            mandate={"min_order": order * unit},
            years=1,
            periods_per_year=2,
            paths=100,
            own_share=0.4,
        )
        amounts = [[each.payment, each.wealth.p5, each.wealth.p95] for each in plan.periods]
        return [plan.chance, *np.ravel(amounts) / unit, *(w for each in plan.periods for w in each.weights.values())]

    assert in_units(1e-3) == pytest.approx(in_units(1), abs=1e-6)
    assert in_units(1e9) == pytest.approx(in_units(1), abs=1e-6)


def test_the_chance_rises_with_the_contribution_limit_which_no_payment_passes():
    plans = {limit: plan_for(max_contribution=limit, max_withdrawal=5) for limit in (50, 70, 200)}
    assert plans[50].chance + 0.1 < plans[70].chance < plans[200].chance - 0.1
    for limit, plan in plans.items():
        assert all(-5.000001 < each.payments.p5 <= each.payments.p95 < limit + 1e-6 for each in plan.periods)
    assert len(plans[50].notes) == 1


def test_every_period_obeys_groups_lists_and_the_cash_floor():
    mandate = {"groups": {"Stocks": {"symbols": ["A", "B"], "max": 0.3}}, "restricted": ["C"], "min_cash": 0.1}
    short = {"goal": 1200, "years": 0.75, "paths": 100}
    for each in plan_for(mandate=mandate, **short).periods:
        assert (each.weights["A"] + each.weights["B"], each.weights["C"]) == pytest.approx((0.3, 0), abs=1e-6)
    assert sum(plan_for(mandate={"max_turnover": 0.1}, **short).periods[0].weights.values()) == pytest.approx(0.1)


@pytest.mark.parametrize(
    "mandate", [{"do_not_sell": ["A"]}, {"max_turnover": 0.05}, {"max_order": 20}, {"min_order": 950}]
)
def test_a_withdrawal_takes_only_what_may_be_sold(mandate):
    spender = {"goal": 100, "years": 1, "periods_per_year": 1, "max_withdrawal": 900, "paths": 100}
    today = plan_for(cash=100, holdings={"A": 900}, beliefs=ONE, mandate=mandate, **spender).periods[0]
    sold = 900 - today.weights["A"] * (1000 + today.payment)
    assert today.payment < -95
    assert today.weights["A"] < 1 + 1e-6
    assert sold < mandate.get("max_order", 0) + 1000 * mandate.get("max_turnover", 0) + 1e-3


def test_history_is_shrunk_towards_a_usual_sharpe_ratio_by_its_length():
    for years in (2, 25):
        prices = random_walks(252 * years + 1, 1, drift=0.001)
        returns = prices["A"].pct_change()
        seen, usual = 252 * returns.mean(), np.log(1.02) + 0.25 * returns.std() * 252**0.5
        assumed = plan_for(prices, beliefs={}).assumed["A"]
        assert np.log1p(assumed.expected_return) == pytest.approx((years * seen + 25 * usual) / (years + 25), rel=1e-3)
        assert assumed.volatility == pytest.approx(returns.std() * 252**0.5)


def test_the_fan_starts_today_and_shows_the_plans_percentiles():
    plan = plan_for()
    low, high, _, _, path, median = Figure(figures.fan(plan)).data
    final = plan.periods[-1].wealth
    assert [trace.y[-1] for trace in (low, median, high, path)] == pytest.approx([final.p5, final.p50, final.p95, 2000])
    assert (low.x[0], low.y[0], low.x[-1]) == (0, 1000, 3)


def correlated(**rows):
    return {"beliefs": THREE | {"correlations": rows}}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"goal": 10_000}, r"goal of 10,000.00 is out of reach.* end below \d,\d{3}"),
        (correlated(A={"B": 1, "C": 0}, B={"C": 0}), "singular: a mix of A, B has no risk"),
        (correlated(A={"B": 0.9, "C": 0.9}, B={"C": -0.9}), "A, B, C contradict"),
        (correlated(A={"B": 0.5, "C": 0}), "no correlation is given for B and C"),
        (correlated(A={"B": 0.5}, B={"A": 0.4}), "both 0.5 and 0.4"),
        (correlated(A={"Z": 0.5}), "correlations names an unknown symbol: Z"),
        ({"beliefs": ONE | {"returns": {"A": 0.07, "B": 0.1}}}, "needs both .*: B"),
        ({"holdings": {"Z": 1}}, "holdings names an unknown symbol: Z"),
        ({"mandate": {"max_weight": 0.1, "max_cash": 0}}, "max_weight and max_cash conflict"),
        ({"years": 1.1}, "not a whole number of periods"),
        ({"path": [1, 2]}, "path needs 11 values"),
        ({"cash": 0, "max_contribution": 0}, "nothing to invest"),
        ({"prices": random_walks()}, "give either"),
        ({"prices": random_walks().eval("E = 2 * A"), "beliefs": {}}, "singular: A and E move as one"),
        ({"prices": random_walks().assign(E=1.0), "beliefs": {}}, "leave out E"),
        ({"prices": random_walks(), "beliefs": {"estimate": "invisible_hand"}}, "so it is not trusted"),
    ],
)
def test_what_cannot_be_planned_is_refused_with_its_cause(changes, cause):
    with pytest.raises((InputError, ValidationError), match=cause):
        plan_for(**changes)
