"""Inverse reinforcement learning. Each method finds the weights of a reward that is linear in given features.

A choice is an action in a state, or one option of a single decision. `features` is (choices, features), and visits
are (choices,): how often an episode makes each choice, discounted.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from trimtab_models.errors import InputError
from trimtab_models.tabular.exact import soft_iteration
from trimtab_models.tabular.problem import Array, Indices, Problem, soft_maximum

Chooser = Callable[[Array], tuple[float, Array]]
"""From each choice's reward to the soft value of the start, and the soft policy's visits, which are its gradient."""

MOST_ROUNDS = 2000


def one_step(rewards: Array) -> tuple[float, Array]:
    """The chooser of a single decision."""
    return float(soft_maximum(rewards, 1)), softmax(rewards)


def soft_policy(problem: Problem, rewards: Array) -> tuple[float, Array]:
    """The soft value of the start and the policy (states, actions), with these rewards in place of the problem's."""
    values = soft_iteration(rewarded(problem, rewards + np.log(problem.shape[1])), 1)
    return float(problem.start @ soft_maximum(values, 1)), softmax(values, -1)


def rewarded(problem: Problem, rewards: Array) -> Problem:
    shaped = rewards.reshape(*problem.shape, 1)
    return replace(problem, gains=shaped.clip(min=0), losses=(-shaped).clip(min=0))


def visits_of(problem: Problem, policy: Array) -> Array:
    moves = problem.discount * np.einsum("sa,saj->js", policy, problem.transitions)
    return np.asarray(np.linalg.solve(np.eye(len(policy)) - moves, problem.start)[:, None] * policy).ravel()


def many_steps(problem: Problem) -> Chooser:
    def choose(rewards: Array) -> tuple[float, Array]:
        value, policy = soft_policy(problem, rewards)
        return value, visits_of(problem, policy)

    return choose


def t_rex(totals: Array, better: Indices, worse: Indices, *, ridge: float = 1e-4, cost: float | None = None) -> Array:
    """From rankings (Brown and others, 2019). `totals` is (episodes, features), and each pair names two episodes.

    With a `cost`, no weight is negative and each unit of weight costs that much, so that few features are used.
    """

    def loss(weights: Array) -> tuple[float, Array]:
        returns = totals @ weights
        gaps = returns[worse] - returns[better]
        wrong = expit(gaps) / len(gaps)
        pull = np.bincount(worse, wrong, len(totals)) - np.bincount(better, wrong, len(totals))
        return np.logaddexp(0, gaps).mean(), pull @ totals

    return _least(loss, np.zeros(totals.shape[1]), ridge, cost)


def max_ent(
    choose: Chooser,
    features: Array,
    shown: Array,
    *,
    ridge: float = 0,
    cost: float | None = None,
    start: Array | None = None,
) -> Array:
    """The reward whose soft policy meets each feature as often as the visits `shown` did (Ziebart, 2010).

    It imitates and never improves. Act on it by its soft policy: hard planning can be far worse.
    """

    def loss(weights: Array) -> tuple[float, Array]:
        rewards = features @ weights
        value, visits = choose(rewards)
        return value - float(shown @ rewards), (visits - shown) @ features

    return _least(loss, np.zeros(features.shape[1]) if start is None else start, ridge, cost)


def from_failure(
    choose: Chooser,
    successes: tuple[Array, Array],
    failures: tuple[Array, Array],
    *,
    restraint: float = 1,
    ridge: float = 0,
    cost: float | None = None,
) -> tuple[Array, Array]:
    """Meets the successes' features, and moves away from the failures' (Shiarlis, Messias and Whiteson, 2016).

    Each is a pair of features and visits, and gets its own weights. The features must differ, or this is `max_ent`.
    """
    (liked, shown), (shunned, failed) = successes, failures
    toward, away = np.zeros(liked.shape[1]), np.zeros(shunned.shape[1])

    def shifted(rewards: Array) -> tuple[float, Array]:
        return choose(rewards + shunned @ away)

    for _ in range(MOST_ROUNDS):
        toward = max_ent(shifted, liked, shown, ridge=ridge, cost=cost, start=toward)
        wanted = (shifted(liked @ toward)[1] - failed) @ shunned
        step = (wanted if cost is None else (wanted - cost).clip(min=0)) / restraint - away
        if np.abs(step).max() < 1e-4:
            return toward, away
        away = away + step / 2
    raise InputError("learning from failure did not settle: try another method")


def _least(loss: Callable[[Array], tuple[float, Array]], start: Array, ridge: float, cost: float | None) -> Array:
    def penalised(weights: Array) -> tuple[float, Array]:
        value, slope = loss(weights)
        return value + float((ridge * weights + (cost or 0)) @ weights), slope + 2 * ridge * weights + (cost or 0)

    bounds = None if cost is None else [(0, None)] * len(start)
    options = {"ftol": 1e-13, "gtol": 1e-6}
    return np.asarray(minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)
