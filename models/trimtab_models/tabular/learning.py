"""Solvers that learn action values (states, actions) from sampled experience.

Given `features` (states, features), each action's value is linear in them. A table is the case of one-hot features.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from trimtab_models.errors import InputError
from trimtab_models.tabular.problem import Array, Indices, Problem, soft_maximum
from trimtab_models.tabular.sampling import Sampler, Sampling

Onward = Callable[[Array, Indices, int], Array]
"""From the next states' action values (walkers, actions), the next actions and the step, to those states' worth."""


class Estimate:
    """Action values, and how they move towards sampled targets."""

    def __init__(self, problem: Problem, features: Array | None, decay: float) -> None:
        states, actions = problem.shape
        features = np.eye(states) if features is None else features
        if features.ndim != 2 or len(features) != states or not np.isfinite(features).all():
            raise InputError(f"the features must be finite, with a row for each of the {states} states")
        self.features, self.transposed = sparse.csr_array(features), sparse.csr_array(features.T)
        # Dividing an update by this keeps it from overshooting, however the features overlap or are scaled.
        self.overlap = sparse.csr_array(np.abs(features.T) * np.abs(features).sum(-1))
        self.weights, self.updates = np.zeros((2, features.shape[1], actions))
        self.values, self.decay = np.zeros((states, actions)), decay

    def learn(self, states: Indices, actions: Indices, targets: Array) -> None:
        def totals(amounts: Array | None) -> Array:
            cells = states * self.values.shape[1] + actions
            return np.bincount(cells, amounts, self.values.size).reshape(self.values.shape).astype(float)

        scale = self.overlap @ totals(None)
        self.updates += scale > 0
        errors = self.transposed @ totals(targets - self.values[states, actions])
        self.weights += np.maximum(self.updates, 1) ** -self.decay * errors / np.where(scale > 0, scale, 1)
        self.values = self.features @ self.weights


def monte_carlo(problem: Problem, sampling: Sampling, features: Array | None = None) -> Array:
    """Control with exploring starts: try every action in a random state, act greedily after it, and learn the return.

    The actions tried in a state meet the same luck, which then cancels when they are compared.
    """
    sampler, estimate = Sampler(problem, sampling.seed), Estimate(problem, features, sampling.decay)
    (count, width), steps_left = problem.shape, sampling.steps
    while steps_left > 0:
        first = np.meshgrid(sampler.rng.integers(count, size=sampling.walkers), np.arange(width))
        (states, actions), greedy = first, estimate.values.argmax(-1)
        returns, weights = np.zeros(states.shape), np.ones(states.shape)
        # An episode is cut once the discount leaves under 1% of the return still to come.
        for _ in range(sampling.steps):
            step = sampler.step(states, actions)
            returns += weights * (step.gains - step.losses)
            weights *= problem.discount * step.going_on
            states, actions, steps_left = step.states, greedy[step.states], steps_left - 1
            if weights.max() < 0.01:
                break
        else:
            raise InputError(f"an episode did not end in {sampling.steps} steps: add steps, or lower the discount")
        estimate.learn(first[0].ravel(), first[1].ravel(), returns.ravel())
    return estimate.values


def sarsa(problem: Problem, sampling: Sampling, features: Array | None = None) -> Array:
    return _by_differences(problem, sampling, features, lambda values, taken, _: values[np.arange(len(taken)), taken])


def q_learning(problem: Problem, sampling: Sampling, features: Array | None = None) -> Array:
    return _by_differences(problem, sampling, features, lambda values, *_: soft_maximum(values, math.inf))


def g_learning(problem: Problem, sampling: Sampling, hardening: float = 1e-4) -> Array:
    """Q-learning without the upward bias of a maximum over noise (Fox, Pakman and Tishby, 2016).

    The prior is uniform, and beta grows by `hardening` each step. It is in units of one over the reward.
    """
    if not 0 <= hardening < math.inf:
        raise InputError(f"hardening must be finite and at least 0, and is {hardening:g}")
    return _by_differences(problem, sampling, None, lambda values, _, step: soft_maximum(values, hardening * step))


def _by_differences(problem: Problem, sampling: Sampling, features: Array | None, onward: Onward) -> Array:
    sampler, estimate = Sampler(problem, sampling.seed), Estimate(problem, features, sampling.decay)

    def choose(values: Array, done: int) -> Indices:
        explores = sampler.rng.random(len(values)) < max(sampling.exploration, 1 - 2 * done / sampling.steps)
        return np.where(explores, sampler.rng.integers(values.shape[1], size=len(values)), values.argmax(-1))

    states = sampler.starts(sampling.walkers)
    actions = choose(estimate.values[states], 0)
    for done in range(1, sampling.steps + 1):
        step = sampler.step(states, actions)
        ahead = estimate.values[step.states]
        next_actions = choose(ahead, done)
        later = problem.discount * step.going_on * onward(ahead, next_actions, done)
        estimate.learn(states, actions, step.gains - step.losses + later)
        states, actions = step.states, next_actions
    return estimate.values
