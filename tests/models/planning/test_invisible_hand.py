import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure

from tests.markets import random_walks, table
from trimtab_models.errors import InputError
from trimtab_models.planning import figures
from trimtab_models.planning.goal import GoalRequest, plan_goal
from trimtab_models.planning.invisible_hand import InvisibleHandRequest, estimate_invisible_hand
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signals import Signal

QUICK = InvisibleHandRequest(simulations=99)


def reverting(kappa, assets, days=2520, weight=0.0, start=1.0, seed=0):
    """Levels with theta = kappa and a volatility of 0.2, and each one's signal."""
    signal, noise = np.random.default_rng(seed).standard_normal((2, days + 1, assets))
    levels = np.full((days + 1, assets), start)
    for day in range(days):
        drift = kappa * (1 - levels[day]) + weight * signal[day]
        levels[day + 1] = levels[day] * (1 + drift / 252 + 0.2 * noise[day] / 252**0.5)
    prices = table(**{f"S{place:03}": column for place, column in enumerate(levels.T)})
    return prices, pd.DataFrame(signal, prices.index, prices.columns)


def estimate(prices, signal=None, request=QUICK):
    signals = {} if signal is None else {"z": Signal.from_frame(signal, lag_days=0)}
    return estimate_invisible_hand(request, Panel.from_frames(prices).with_signals(signals))


def test_the_known_dynamics_are_recovered():
    fits = estimate(*reverting(2, 100, weight=0.5)).assets.values()
    assert np.mean([fit.signals["z"] for fit in fits]) == pytest.approx(0.496, abs=0.025)
    assert np.mean([fit.kappa for fit in fits]) == pytest.approx(2.44, abs=0.3)
    assert np.mean([fit.volatility for fit in fits]) == pytest.approx(0.2, abs=0.002)


def test_random_walks_seem_to_revert_and_are_seldom_trusted():
    found = [estimate(random_walks(250, 4, seed, drift=-0.0003)) for seed in range(200)]
    fits = [fit for each in found for fit in each.assets.values()]
    assert np.mean([fit.kappa > 0 for fit in fits]) > 0.85
    assert np.mean([fit.score > 1.645 for fit in fits]) > 0.3
    assert 2 <= sum(bool(each.trusted) for each in found) <= 18
    assert all((fit.p_value <= 0.05) == (fit.expected_return is not None) for fit in fits)


def test_only_the_asset_that_reverts_is_trusted_and_a_plan_uses_it():
    prices = reverting(np.array([8, 0]), 2)[0].rename(columns={"S001": "<b>"})
    prices.iloc[-1, 0] = 0.85
    found = estimate(prices, request=InvisibleHandRequest(years=0.25))
    assert (found.trusted, found.assets["<b>"].expected_return) == (["S000"], None)
    fit, rng = found.assets["S000"], np.random.default_rng(0)
    start = 0.85 / prices["S000"].mean()
    levels = np.full(20_000, start)
    for _ in range(63):
        levels *= 1 + (fit.theta - fit.kappa * levels) / 252 + fit.volatility * rng.standard_normal(20_000) / 252**0.5
    assert (1 + fit.expected_return) ** 0.25 == pytest.approx(levels.mean() / start, abs=0.003)
    chart = Figure(figures.reversion(found))
    assert chart.data[0].x == ("S000", "&lt;b&gt;")
    assert chart.data[0].y[0] > chart.layout.shapes[0].y0 > chart.data[0].y[1]

    request = GoalRequest(goal=100, cash=100, years=5, beliefs={"estimate": "invisible_hand"})
    assumed = plan_goal(request, Panel.from_frames(prices)).assumed
    assert (assumed["S000"].source, assumed["<b>"].source) == ("invisible_hand", "history")
    assert (1 + assumed["S000"].expected_return) ** 5 == pytest.approx(1 / start, rel=0.01)


def test_histories_that_identify_nothing_are_refused():
    prices, signal = reverting(2, 1, days=100)
    with pytest.raises(InputError, match="leave out S000"):
        estimate(prices[:40])
    with pytest.raises(InputError, match="leave out S000"):
        estimate(prices * 0 + 1)
    for constant in (0, 0.1):
        with pytest.raises(InputError, match="a signal is constant"):
            estimate(prices, signal * 0 + constant)
