from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from tests.cliff import CLIFF, DEPOSIT, HOLD, WITHDRAW
from trimtab_models.errors import InputError
from trimtab_models.tabular.exact import evaluate, policy_iteration, soft_iteration, value_iteration
from trimtab_models.tabular.learning import g_learning, monte_carlo, q_learning, sarsa
from trimtab_models.tabular.problem import Problem, soft_maximum
from trimtab_models.tabular.sampling import Sampler, Sampling

LOOP = Problem.of(np.ones((1, 2, 1)), np.array([[1.0, 2.0]]), np.ones(1), 0.5)


@pytest.mark.parametrize("solver", [value_iteration, policy_iteration])
def test_the_best_walk_along_the_cliff_deposits_holds_and_withdraws(solver):
    values = solver(CLIFF)
    assert values[0].max() == pytest.approx(9)
    assert values.argmax(-1)[[0, *range(5, 44, 4)]].tolist() == [DEPOSIT, *[HOLD] * 9, WITHDRAW]


@pytest.mark.parametrize("solver", [value_iteration, policy_iteration])
def test_a_discounted_reward_sums_as_a_geometric_series(solver):
    assert solver(LOOP)[0] == pytest.approx([1 + 2, 2 + 2])


def test_a_random_walk_along_the_cliff_has_its_known_value():
    assert evaluate(CLIFF, np.full((44, 3), 1 / 3))[0] == pytest.approx(-92.1518, abs=1e-4)


@pytest.mark.parametrize(("beta", "known"), [(0, -92.1518), (1e-12, -92.1518), (1, -0.5521), (1e9, 9), (np.inf, 9)])
def test_soft_backups_run_from_the_priors_value_to_the_best(beta, known):
    assert soft_maximum(soft_iteration(CLIFF, beta), beta)[0] == pytest.approx(known, abs=1e-4)


def test_soft_backups_weigh_actions_by_the_prior():
    free_energy = np.log(0.9 * np.e + 0.1 * np.e**2) / (1 - 0.5)
    assert soft_iteration(LOOP, 1, np.array([[0.9, 0.1]]))[0] == pytest.approx(np.array([1, 2]) + free_energy / 2)


@pytest.mark.parametrize("solver", [monte_carlo, q_learning, lambda *given: g_learning(*given, hardening=0.1)])
def test_learners_find_the_best_walk_along_the_cliff(solver):
    values = solver(CLIFF, Sampling(steps=600, walkers=256, decay=0.3))
    assert evaluate(CLIFF, np.eye(3)[values.argmax(-1)])[0] == pytest.approx(9)
    assert values[0, DEPOSIT] == pytest.approx(9, abs=0.2)


def test_sarsa_keeps_away_from_the_edge_as_far_as_its_exploring_warrants():
    best_while_exploring = np.zeros((44, 3))
    for _ in range(11):
        best_while_exploring = CLIFF.backup(0.9 * best_while_exploring.max(-1) + 0.1 * best_while_exploring.mean(-1))
    learned = sarsa(CLIFF, Sampling(steps=1000, walkers=512, exploration=0.1, decay=0.3))
    own, best, along_the_edge = (
        evaluate(CLIFF, 0.9 * np.eye(3)[values.argmax(-1)] + 0.1 / 3)[0]
        for values in (learned, best_while_exploring, value_iteration(CLIFF))
    )
    assert own == pytest.approx(best, abs=0.5)
    assert own > along_the_edge + 10


def test_sarsa_values_the_policy_that_it_follows_and_q_learning_the_best():
    at_random = Sampling(steps=300, exploration=1, decay=0.5)
    assert sarsa(LOOP, at_random)[0] == pytest.approx([1 + 1.5, 2 + 1.5], abs=0.05)
    assert q_learning(LOOP, at_random)[0] == pytest.approx([1 + 2, 2 + 2], abs=0.01)


@pytest.mark.parametrize("solver", [monte_carlo, sarsa, q_learning])
def test_linear_features_of_any_scale_recover_values_that_are_linear_in_them(solver):
    features = np.column_stack([np.ones(9), np.linspace(-3, 3, 9)]) * 50
    known = features @ np.array([[0.02, -0.01], [0.01, 0.03]])
    one_step = Problem.of(np.zeros((9, 2, 9)), known, np.full(9, 1 / 9))
    assert solver(one_step, Sampling(steps=200, decay=0.3), features) == pytest.approx(known, abs=0.01)


def test_q_learning_sees_value_in_pure_noise_and_g_learning_does_not():
    """200 runs of one state with 8 actions, as 200 states that never meet, each with its own walker."""
    noise = np.broadcast_to(norm.ppf((np.arange(1000) + 0.5) / 1000), (200, 8, 1000))
    problem = Problem.of(np.eye(200)[:, None].repeat(8, 1), noise, np.full(200, 1 / 200), 0.9)
    sampling = Sampling(steps=5000, walkers=200, exploration=1)
    assert q_learning(problem, sampling).mean() == pytest.approx(1.97, abs=0.15)
    assert g_learning(problem, sampling).mean() == pytest.approx(0.02, abs=0.06)


def test_steps_are_drawn_with_the_problems_chances():
    problem = Problem.of(np.tile([0.2, 0, 0.5], (3, 1, 1)), np.zeros((3, 1)), np.array([0, 1.0, 0]))
    step = Sampler(problem, 0).step(np.full(20_000, 2), np.zeros(20_000, int))
    assert np.bincount(step.states) / 20_000 == pytest.approx([0.2, 0.3, 0.5], abs=0.01)
    assert (step.going_on == (step.states != 1)).all()


@pytest.mark.parametrize("solver", [monte_carlo, sarsa, q_learning, g_learning])
def test_a_seed_gives_its_own_values_every_time(solver):
    first, again, other = (solver(CLIFF, Sampling(steps=30, seed=seed)).tobytes() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("solver", [value_iteration, policy_iteration, lambda p: monte_carlo(p, Sampling(steps=50))])
def test_rewards_that_add_up_for_ever_are_refused(solver):
    with pytest.raises(InputError, match="lower the discount"):
        solver(replace(LOOP, discount=1))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"transitions": np.ones((1, 3, 1))}, r"transitions must be \(1, 2, 1\)"),
        ({"transitions": np.full((1, 2, 1), 1.1)}, "sum to at most 1"),
        ({"gains": np.full((1, 2, 1), np.nan)}, "gains must be finite"),
        ({"losses": np.ones((1, 2))}, "gains and losses must both be"),
        ({"discount": 1.5}, "discount must be from 0 to 1"),
    ],
)
def test_a_malformed_problem_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        replace(LOOP, **changes)
