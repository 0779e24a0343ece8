"""GIRL (Dixon and Halperin, 2020): the goal under which a G-learner would most likely have made some trades.

The trades must carry the plan's own noise. They reveal only rho * eta and (1 - rho) * benchmark, so `growth` and
`own_share` are told apart by trusting the benchmark's scale, and `growth` is lost as `own_share` nears 0.
"""

from collections.abc import Callable
from dataclasses import astuple
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from trimtab_models.errors import InputError
from trimtab_models.planning.g_learner import Array, Goal, Paths, Plan, Planner, require, solve

STEP = 1e-4
"""For differences in the logs of a goal's figures."""
UNCLEAR = "the trades do not pin down a goal: add paths, or check the outlook, the prior, beta and the guess"


class Inferred(NamedTuple):
    goal: Goal
    standard_errors: dict[str, float]
    """By the name of each of the goal's figures, in its own unit."""
    log_likelihood: float


def log_likelihood(plan: Plan, paths: Paths) -> float:
    """Of the trades, given the holdings. How holdings move does not depend on the goal."""
    errors = paths.trades - plan.offset[:, None] - paths.holdings @ plan.feedback.mT
    distance = np.linalg.solve(plan.covariance, errors.mT @ errors).trace(axis1=1, axis2=2).sum()
    return float(-(distance + errors.shape[1] * np.linalg.slogdet(2 * np.pi * plan.covariance)[1].sum()) / 2)


def infer_goal(planner: Planner, paths: Paths, guess: Goal) -> Inferred:
    """Maximum likelihood over the logs of the goal's figures, searching from `guess`."""
    periods, assets = planner.outlook.returns.shape
    for name, values in paths._asdict().items():
        require(name, values, (periods, *paths.trades.shape[1:2], assets))
    if min(astuple(guess)) <= 0:
        raise InputError("every figure of the guess must be above 0")

    def surprise(logs: Array) -> float:
        if logs[2] > 0 or np.abs(logs).max() > 50:
            return np.inf
        return -log_likelihood(solve(planner, Goal(*np.exp(logs))), paths)

    start = np.log(astuple(guess))
    options = {"initial_simplex": start - 0.3 * np.eye(5, 4), "xatol": 1e-5, "fatol": 1e-4, "maxfev": 4000}
    found = minimize(surprise, start, method="Nelder-Mead", options=options)
    information = _curvature(surprise, found.x)
    # Below 1, the standard error of some mix of the logs is above 1, and a figure is not known within a factor of e.
    if not (found.success and np.isfinite(information).all() and np.linalg.eigvalsh(information)[0] > 1):
        raise InputError(UNCLEAR)
    goal = Goal(*np.exp(found.x).tolist())
    errors = np.exp(found.x) * np.sqrt(np.linalg.inv(information).diagonal())
    return Inferred(goal, dict(zip(vars(goal), errors.tolist(), strict=True)), float(-found.fun))


def _curvature(f: Callable[[Array], float], x: Array) -> Array:
    steps = STEP * np.eye(len(x))
    differences = [[f(x + a + b) - f(x + a - b) - f(x - a + b) + f(x - a - b) for a in steps] for b in steps]
    return np.asarray(np.array(differences) / (4 * STEP**2))
