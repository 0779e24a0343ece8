import numpy as np
import pytest
import torch
from plotly.graph_objects import Figure
from pydantic import ValidationError

from trimtab_models.planning import deep_bsde, figures, horizon
from trimtab_models.planning.deep_bsde import Effort, Equation
from trimtab_models.planning.horizon import HorizonRequest, closed_form, plan_horizon

KIM_OMBERG = {"risk_aversion": 5, "rate": 0.02, "volatility": 0.2, "premium": 0.3, "mean_premium": 0.3}
KIM_OMBERG |= {"reversion": 0.3, "premium_volatility": 0.15, "correlation": -0.8, "years": 5}


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(horizon, "EFFORT", Effort(steps=2, updates=20))
    return lambda **changes: plan_horizon(HorizonRequest(**KIM_OMBERG | changes))


def test_the_closed_form_gives_the_known_value_and_share(hasty):
    (growth,), _ = closed_form(HorizonRequest(**KIM_OMBERG), np.array([5.0]))
    assert (1 - 5) * growth == pytest.approx(-0.70324, abs=1e-5)
    assert hasty().exact_share == pytest.approx(0.40045, abs=1e-5)


def test_a_constant_premium_gives_mertons_plan(hasty):
    plan = hasty(premium_volatility=0)
    assert plan.method == "deep_bsde"
    assert (plan.risky_share, plan.myopic_share, plan.certain_return) == pytest.approx((0.3, 0.3, 0.58 / 20), abs=1e-4)


def test_log_utility_is_myopic_and_borrowing_is_pointed_out(hasty):
    plan = hasty(risk_aversion=1)
    assert plan.risky_share == pytest.approx(1.5)
    assert "needs borrowing" in plan.notes[-1]


def test_an_answer_that_misses_the_closed_form_is_not_given(hasty):
    plan = hasty()
    assert (plan.method, plan.risky_share) == ("closed_form", plan.exact_share)
    assert "missed the closed form" in plan.notes[0]
    long_run, myopic = Figure(figures.shares(plan)).data
    assert (long_run.y[0], long_run.y[-1], myopic.y[-1]) == pytest.approx((0.3, 0.40045, 0.3), abs=1e-5)


def test_the_solver_discounts_a_payoff_and_finds_its_exposure_and_a_seed_repeats():
    """u = exp(-t / 2) (x1 + 3 x2), with t the time left."""
    slopes = torch.tensor([[1.0], [3.0]])
    equation = Equation([1, 1], 1, lambda x, dw, dt: x + dw, lambda t, x, y, z: -y / 2, lambda x: x @ slopes)
    found = deep_bsde.solve(equation, Effort(steps=60, updates=500, batch=64, width=16))
    assert [found.value, *found.exposure] == pytest.approx(np.exp(-0.5) * np.array([4, 1, 3]), rel=0.04)
    first, again, other = (deep_bsde.solve(equation, Effort(steps=3, updates=3), seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("change", [{"risk_aversion": 0.5}, {"correlation": -1.1}, {"years": 0}, {"rate": np.nan}])
def test_figures_out_of_range_are_refused(change):
    with pytest.raises(ValidationError, match=next(iter(change))):
        HorizonRequest(**KIM_OMBERG | change)
