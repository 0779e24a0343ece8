import numpy as np
import pytest

from trimtab_models.evidence.metrics import measure


def of_returns(percents, periods=252):
    return measure(np.cumprod([1, *(1 + np.array(percents) / 100)]), periods)


def test_metrics_match_a_worked_example():
    assert of_returns([-2, 3, -1, 2, 0, -3, 4, 1]).model_dump() == pytest.approx(
        {
            "annual_return": 1.26,
            "volatility": 0.388844,
            "downside_deviation": 0.21,
            "sharpe": 3.240370,
            "sortino": 6,
            "max_drawdown": 0.03,
            "calmar": 42,
            "positive_share": 0.5,
            "gain_loss_ratio": 1.25,
            "omega": 10 / 6,
            "turnover": 0,
        },
        rel=1e-5,
    )


def test_drawdown_counts_from_the_starting_value():
    assert of_returns([-10, 5]).max_drawdown == pytest.approx(0.10)


def test_monthly_returns_are_annualised_by_twelve():
    assert of_returns([2, -1, 2, -1], periods=12).sharpe == pytest.approx(1)


def test_undefined_figures_are_none():
    steady = of_returns([10, 10, 10])
    assert (steady.sharpe, steady.sortino, steady.calmar, steady.omega, steady.gain_loss_ratio) == (None,) * 5
    assert set(of_returns([]).model_dump().values()) == {None}
