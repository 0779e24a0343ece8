import numpy as np
import pytest
from plotly.graph_objects import Figure
from pydantic import ValidationError
from scipy.stats import norm

from trimtab_models.planning import figures
from trimtab_models.planning.protection import ProtectionRequest, plan_protection

PUT = {"value": 100, "floor": 100, "years": 1, "volatility": 0.15, "rate": 0.03, "expected_return": 0.05}


def plan_for(**changes):
    return plan_protection(ProtectionRequest(**PUT | changes))


def test_the_known_put_is_priced_and_hedged():
    plan = plan_for()
    assert plan.cost == pytest.approx(4.520, abs=4 * plan.cost_error)
    assert plan.cost_error < 0.005
    assert plan.exposure == pytest.approx(1 - 0.390, abs=0.005)
    assert (plan.black_scholes_cost, plan.black_scholes_exposure) == pytest.approx((4.5296, 1 - 0.3917), abs=1e-4)
    assert plan.price == plan.cost


def test_later_exposures_are_near_black_and_scholes_and_are_charted():
    plan = plan_for(floor=90)
    for number, step in enumerate(plan.rule[:-1]):
        left = 1 - number / 24
        known = norm.cdf((np.log(np.array(step.values) / 90) + (0.03 + 0.15**2 / 2) * left) / (0.15 * left**0.5))
        assert (step.years, *step.exposures) == pytest.approx((1 - left, *known), abs=0.03)
    # Over the last step Black-Scholes is no longer the best hedge, and the slope of the payoff's regression is.
    growth = np.exp((0.05 - 0.15**2 / 2) / 24 + 0.15 / 24**0.5 * norm.ppf(np.arange(0.5, 1e4) / 1e4))
    known = [np.polyfit(value * growth, (value * growth).clip(min=90), 1)[0] for value in plan.rule[-1].values]
    assert plan.rule[-1].exposures == pytest.approx(known, abs=0.03)
    *_, last, today = Figure(figures.exposures(plan)).data
    assert (list(last.y), today.x, today.y) == (plan.rule[-1].exposures, (100,), (plan.exposure,))


def test_following_the_rule_on_new_futures_leaves_the_stated_shortfall():
    plan, rng, dt = plan_for(), np.random.default_rng(1), 1 / 24
    alone, held = np.full(40_000, 100.0), 100 + plan.cost
    for step in plan.rule:
        invested = alone * np.interp(alone, step.values, step.exposures)
        growth = np.exp((0.05 - 0.15**2 / 2) * dt + 0.15 * dt**0.5 * rng.standard_normal(len(alone)))
        alone, held = alone * growth, invested * growth + (held - invested) * np.exp(0.03 * dt)
    lacking = alone.clip(min=100) - held
    assert lacking.mean() == pytest.approx(0, abs=0.03)
    assert np.percentile(lacking, 95) == pytest.approx(plan.shortfall, rel=0.04)


def test_one_hedge_is_charged_for_the_variance_that_a_regression_leaves():
    final = 100 * np.exp(0.05 - 0.15**2 / 2 + 0.15 * norm.ppf(np.arange(0.5, 1e5) / 1e5))
    owed = (100 - final).clip(min=0) * np.exp(-0.03)
    left = owed.var() * (1 - np.corrcoef(owed, final)[0, 1] ** 2)
    plan = plan_for(rebalances=1, risk_aversion=2)
    assert plan.price - plan.cost == pytest.approx(2 * left / 100, rel=0.04)


def test_nothing_depends_on_the_unit_of_money():
    small, large = (plan_for(value=unit, floor=0.9 * unit, risk_aversion=3, rebalances=4) for unit in (1, 1e9))
    assert (large.price / 1e9, large.shortfall / 1e9, large.exposure) == pytest.approx(
        (small.price, small.shortfall, small.exposure)
    )


@pytest.mark.parametrize(("floor", "cost", "exposure"), [(10, 0, 1), (400, 400 * np.exp(-0.03) - 100, 0)])
def test_a_distant_floor_is_free_or_all_cash(floor, cost, exposure):
    plan = plan_for(floor=floor, rebalances=4)
    assert (plan.cost, plan.exposure) == pytest.approx((cost, exposure), abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "cause"), [({"expected_return": 0.5}, "too few futures"), ({"volatility": 0.9, "years": 4}, "above 1")]
)
def test_what_cannot_be_simulated_is_refused(changes, cause):
    with pytest.raises(ValidationError, match=cause):
        plan_for(**changes)
