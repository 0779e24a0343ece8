"""Solvers for the Omega ratio: long-run gains over long-run losses (Suttle et al., 2021).

They work on `Problem.endless`, which must have one recurrent class under every policy.
A policy is (states, actions) chances.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from trimtab_models.errors import InputError
from trimtab_models.tabular.problem import Array, Problem
from trimtab_models.tabular.sampling import Sampler, Sampling

LEAST_MEAN = 1e-8
MEAN_STEP, CRITIC_STEP, ACTOR_STEP = 0.05, 0.2, 0.3
"""For the mean over all walkers in a state, and so far larger than would suit one sample."""


class BestRatio(NamedTuple):
    policy: Array
    """Uniform in the states that it never reaches."""
    ratio: float


def ratio_of(problem: Problem, policy: Array) -> float:
    states = len(policy)
    moves = np.einsum("sa,saj->js", policy, problem.endless().transitions)
    balance = np.vstack([moves - np.eye(states), np.ones(states)])
    visits = np.linalg.lstsq(balance, np.eye(states + 1)[-1])[0][:, None] * policy
    return float((visits * problem.gains.mean(-1)).sum() / (visits * problem.losses.mean(-1)).sum())


def linear_program(problem: Problem) -> BestRatio:
    """The exact optimum. Its unknowns are the visits to each state and action, scaled to lose 1 in all."""
    states, actions = problem.shape
    gains, losses = problem.gains.mean(-1).ravel(), problem.losses.mean(-1).ravel()
    if losses.min() <= 0:
        raise InputError("the ratio needs an expected loss above zero for every state and action")
    balance = np.eye(states).repeat(actions, 1) - problem.endless().transitions.reshape(-1, states).T
    unit = losses.mean()
    found = linprog(-gains / unit, A_eq=np.vstack([balance, losses / unit]), b_eq=np.eye(states + 1)[-1])
    if not found.success:
        raise ArithmeticError(f"the ratio's linear program failed: {found.message}")
    visits = found.x.reshape(states, actions).clip(min=0)
    visits[~visits.any(-1)] = 1
    return BestRatio(visits / visits.sum(-1, keepdims=True), float(-found.fun))


def actor_critic(problem: Problem, sampling: Sampling) -> Array:
    """A softmax policy that ascends the log ratio, with one average-reward critic for gains and one for losses."""
    sampler, (count, width) = Sampler(problem.endless(), sampling.seed), problem.shape
    means, critics, logits = np.zeros(2), np.zeros((count, 2)), np.zeros((count, width))
    policy, states = np.full(problem.shape, 1 / width), sampler.starts(sampling.walkers)
    for done in range(1, sampling.steps + 1):
        actions = (policy.cumsum(-1)[states, :-1] < sampler.rng.random((len(states), 1))).sum(-1)
        step = sampler.step(states, actions)
        met = np.column_stack([step.gains, step.losses])
        means += max(MEAN_STEP, 1 / done) * (met.mean(0) - means)
        errors = met - means + critics[step.states] - critics[states]
        shares = errors / np.bincount(states)[states, None]
        np.add.at(critics, states, CRITIC_STEP * shares)
        advantages = shares / means.clip(min=LEAST_MEAN) @ [1, -1]
        pushes = np.bincount(states * width + actions, advantages, logits.size).reshape(logits.shape)
        logits += ACTOR_STEP * (pushes - policy * pushes.sum(-1, keepdims=True))
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        policy, states = odds / odds.sum(-1, keepdims=True), step.states
    return policy
