import numpy as np
import pytest

from trimtab_models.evidence.card.reliability import Learning, across_time, dispersion, lower_cvar, settled_from

CURVE = np.array([0, 2, 1, 4, 3, 7, 2, 8, 9, 10.0])


def test_the_metrics_across_time_have_their_known_values():
    assert across_time(CURVE) == (4, -5, 5)
    assert across_time(CURVE, alpha=0.25) == pytest.approx((4, -7 / 3, 7 / 3))


def test_the_metrics_across_runs_and_rollouts_have_their_known_values():
    values = np.arange(1, 101)
    assert (dispersion(values), lower_cvar(values)) == (49.5, 3)
    runs = Learning.of({seed: {0: 0, 5: end, 10: end, 15: end} for seed, end in enumerate(values)})
    assert (runs.dispersion_across_runs, runs.risk_across_runs, runs.converged_after) == (49.5, 3, 5)


def test_a_curve_has_converged_once_it_stays_near_its_end():
    assert (settled_from(CURVE), settled_from(np.array([0, 10, 0, 10.0])), settled_from(np.zeros(4))) == (8, 3, 0)


def test_one_seed_has_no_spread():
    assert Learning.of({0: dict(enumerate(CURVE))}).dispersion_across_runs is None
