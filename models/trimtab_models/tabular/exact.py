"""Dynamic programming. Each solver gives action values (states, actions), the greatest being the best."""

import numpy as np

from trimtab_models.errors import InputError
from trimtab_models.tabular.problem import Array, Problem, soft_maximum

MOST_SWEEPS = 20_000
TOLERANCE = 1e-12
ENDLESS = "the values do not settle: lower the discount, or let every episode end"


def soft_iteration(problem: Problem, beta: float, prior: Array | None = None) -> Array:
    """G-learning by exact backups: straying from the `prior` (states, actions) costs 1 / beta a nat."""
    if not beta >= 0:
        raise InputError(f"beta must be at least 0, and is {beta:g}")
    if prior is not None and not (prior.shape == problem.shape and prior.min() > 0 and np.allclose(prior.sum(-1), 1)):
        raise InputError("the prior must be (states, actions) and positive, and each row must sum to 1")
    values = problem.rewards
    for _ in range(MOST_SWEEPS):
        values, before = problem.backup(soft_maximum(values, beta, prior)), values
        if np.abs(values - before).max() <= TOLERANCE * np.abs(values).max():
            return values
    raise InputError(ENDLESS)


def value_iteration(problem: Problem) -> Array:
    return soft_iteration(problem, np.inf)


def evaluate(problem: Problem, policy: Array) -> Array:
    """The value (states,) of following a policy: (states, actions) chances."""
    system = np.eye(len(policy)) - problem.discount * np.einsum("sa,saj->sj", policy, problem.transitions)
    if np.linalg.cond(system) > 1 / TOLERANCE:
        raise InputError(ENDLESS)
    return np.asarray(np.linalg.solve(system, (policy * problem.rewards).sum(-1)), dtype=float)


def policy_iteration(problem: Problem) -> Array:
    states, actions = problem.shape
    chosen = np.zeros(states, dtype=int)
    while True:
        values = problem.backup(evaluate(problem, np.eye(actions)[chosen]))
        # Switching only for a real gain stops rounding errors from cycling between tied actions.
        better = values.max(-1) > values[np.arange(states), chosen] + 1e-9 * np.abs(values).max()
        if not better.any():
            return values
        chosen = np.where(better, values.argmax(-1), chosen)
