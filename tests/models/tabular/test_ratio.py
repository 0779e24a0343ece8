from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from trimtab_models.errors import InputError
from trimtab_models.tabular.problem import Problem
from trimtab_models.tabular.ratio import actor_critic, linear_program, ratio_of
from trimtab_models.tabular.sampling import Sampling

TO_ONE = np.array([[0.1, 0.8], [0.3, 0.9]])
TWO_STATES = Problem(
    np.stack([1 - TO_ONE, TO_ONE], -1),
    np.array([[2.0, 1], [1, 5]])[..., None],
    np.array([[1.0, 2], [1, 2]])[..., None],
    np.array([1.0, 0]),
)
MEANS, DEVIATIONS = np.array([0.025, 0.02, 0.001]), np.array([0.035, 0.033, 0.034])
GRID = np.array([(a, b, 10 - a - b) for a in range(11) for b in range(11 - a)]) / 10


def samples(seed):
    return Sampling(steps=2000, walkers=50, seed=seed)


def moments(weights):
    return weights @ MEANS, np.sqrt(weights**2 @ DEVIATIONS**2)


def exact_omega(weights, chances):
    """Of drawing one of these portfolios (portfolios, 3) of independent normal assets each month."""
    mean, deviation = moments(weights)
    shortfall = deviation * norm.pdf(mean / deviation) - mean * norm.cdf(-mean / deviation)
    return 1 + chances @ mean / (chances @ shortfall)


def three_assets(weights, outcomes=2000):
    """One state, and an action for each portfolio, whose outcomes are its mean returns between quantiles."""
    mean, deviation = moments(weights)
    normal = -np.diff(norm.pdf(norm.ppf(np.linspace(0, 1, outcomes + 1)))) * outcomes
    return Problem.of(np.ones((1, len(weights), 1)), (mean[:, None] + deviation[:, None] * normal)[None], np.ones(1))


@pytest.mark.parametrize(("actions", "known"), [([0, 0], 1.875), ([0, 1], 7 / 3), ([1, 0], 0.6818), ([1, 1], 2.2778)])
def test_each_policy_has_its_known_ratio(actions, known):
    assert ratio_of(TWO_STATES, np.eye(2)[actions]) == pytest.approx(known, abs=5e-5)


def test_the_linear_program_finds_the_best_of_them():
    best = linear_program(TWO_STATES)
    assert best.ratio == pytest.approx(7 / 3)
    assert best.policy == pytest.approx(np.eye(2))


@pytest.mark.parametrize("seed", range(3))
def test_the_actor_critic_finds_it_in_100_000_samples(seed):
    assert actor_critic(TWO_STATES, samples(seed)).diagonal().min() > 0.99


def test_with_no_future_only_the_start_counts():
    best = linear_program(replace(TWO_STATES, discount=0))
    assert best.ratio == pytest.approx(2 / 1)
    assert best.policy.tolist() == [[1, 0], [0.5, 0.5]]


def test_a_ratio_without_losses_is_refused():
    with pytest.raises(InputError, match="loss above zero"):
        linear_program(replace(TWO_STATES, losses=np.zeros((2, 2, 1))))


@pytest.mark.parametrize(
    ("weights", "known", "digits"),
    [
        ([[0.5149, 0.4633, 0.0218]], 10.9956, 4),
        ([[0.5, 0.5, 0]], 10.9447, 4),
        ([[1 / 3] * 3], 7.282, 3),
        ([[1, 0, 0]], 6.122, 3),
        (GRID, 4.520, 3),
    ],
)
def test_three_asset_portfolios_have_their_known_omega(weights, known, digits):
    weights, evenly = np.array(weights), np.full(len(weights), 1 / len(weights))
    assert round(exact_omega(weights, evenly), digits) == known
    assert round(ratio_of(three_assets(weights, 20_000), evenly[None]), digits) == known


def test_the_linear_program_picks_the_best_portfolio_on_the_grid_and_off_it():
    best = linear_program(three_assets(GRID))
    assert GRID[best.policy.argmax()].tolist() == [0.5, 0.5, 0]
    assert best.ratio == pytest.approx(10.9447, abs=1e-3)
    sharpest = MEANS / DEVIATIONS**2 / (MEANS / DEVIATIONS**2).sum()
    assert sharpest == pytest.approx([0.5149, 0.4633, 0.0218], abs=5e-5)
    assert linear_program(three_assets(np.vstack([GRID, sharpest]))).ratio == pytest.approx(10.9956, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_actor_critic_passes_9_5_on_the_grid_in_100_000_samples(seed):
    assert exact_omega(GRID, actor_critic(three_assets(GRID), samples(seed))[0]) > 9.5
