import numpy as np
import pytest
from scipy.special import softmax

from tests.cliff import CLIFF
from trimtab_models.preferences.inverse import (
    from_failure,
    many_steps,
    max_ent,
    one_step,
    rewarded,
    soft_policy,
    t_rex,
    visits_of,
)
from trimtab_models.tabular.exact import evaluate, value_iteration

ONE_HOT = np.eye(44 * 3)


def greedy(problem):
    return np.eye(3)[value_iteration(problem).argmax(-1)]


NOISY = 0.7 * greedy(CLIFF) + 0.1


def walks(rng, count):
    """(count, choices) what the noisy expert did in each episode."""
    made = np.zeros((count, 44, 3))
    for episode in made:
        reached = CLIFF.start
        while reached.any():
            state = reached.argmax()
            action = rng.choice(3, p=NOISY[state])
            episode[state, action], reached = 1, CLIFF.transitions[state, action]
    return made.reshape(count, -1)


def ranked(rng, returns, count):
    first, second = rng.integers(len(returns), size=(2, count))
    swap, differ = returns[first] < returns[second], returns[first] != returns[second]
    return np.where(swap, second, first)[differ], np.where(swap, first, second)[differ]


@pytest.mark.parametrize("seed", range(3))
def test_t_rex_finds_the_best_walk_from_poor_demonstrations(seed):
    rng = np.random.default_rng(seed)
    shown, fresh = walks(rng, 1000), walks(rng, 300)
    returns = shown @ CLIFF.rewards.ravel()
    assert returns.mean() == pytest.approx(-57.99, abs=5)
    rewards = t_rex(shown, *ranked(rng, returns, 10_000))
    assert evaluate(CLIFF, greedy(rewarded(CLIFF, rewards)))[0] == pytest.approx(9)
    better, worse = ranked(rng, fresh @ CLIFF.rewards.ravel(), 5000)
    assert (fresh[better] @ rewards > fresh[worse] @ rewards).mean() > 0.95


def test_max_ent_recovers_the_visits_of_a_soft_policy():
    policy = soft_policy(CLIFF, CLIFF.rewards)[1]
    assert evaluate(CLIFF, policy)[0] == pytest.approx(5.806, abs=1e-3)
    shown = visits_of(CLIFF, policy)
    assert shown @ CLIFF.rewards.ravel() == pytest.approx(5.806, abs=1e-3)
    rewards = max_ent(many_steps(CLIFF), ONE_HOT, shown)
    assert visits_of(CLIFF, soft_policy(CLIFF, rewards)[1]) == pytest.approx(shown, abs=2e-5)


def test_max_ent_imitates_a_poor_expert_and_does_not_improve_on_it():
    rewards = max_ent(many_steps(CLIFF), ONE_HOT, visits_of(CLIFF, NOISY))
    assert evaluate(CLIFF, soft_policy(CLIFF, rewards)[1])[0] == pytest.approx(-57.99, abs=0.01)


def test_learning_from_failure_shuns_what_max_ent_cannot_tell_apart():
    liked, shunned, shown = np.eye(3)[:, :1], np.eye(3)[:, 1:], np.array([0.5, 0.25, 0.25])
    assert softmax(liked @ max_ent(one_step, liked, shown)) == pytest.approx([0.5, 0.25, 0.25], abs=1e-4)
    toward, away = from_failure(one_step, (liked, shown), (shunned, np.array([0, 0, 1.0])))
    assert softmax(liked @ toward + shunned @ away) == pytest.approx([0.5, 0.3915, 0.1085], abs=1e-4)
