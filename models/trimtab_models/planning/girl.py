"""GIRL (Dixon and Halperin, 2020): the goal under which a G-learner would most likely have made some trades.

The trades must carry the plan's own noise. They reveal only rho * eta and (1 - rho) * benchmark, so `growth` and
`own_share` are told apart by trusting the benchmark's scale, and `growth` is lost as `own_share` nears 0.
"""

from collections.abc import Callable
from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from trimtab_models.errors import InputError
from trimtab_models.planning.g_learner import Array, Goal, Paths, Plan, Planner, require, solve

STEP = 1e-5
"""For differences in the logs of a goal's figures."""
MOST_STEPS, LONGEST_STEP, FURTHEST = 150, 2, 30
RIVAL = 8
"""In log likelihood: what four standard errors should cost."""
UNCLEAR = "the trades do not pin down a goal: add paths, or check the outlook, the prior, beta and the guess"


class UnclearError(InputError):
    """Many goals explain the trades about as well. `plan` is the likeliest that was found."""

    def __init__(self, message: str, plan: Plan) -> None:
        super().__init__(message)
        self.plan = plan


class Inferred(NamedTuple):
    goal: Goal
    standard_errors: dict[str, float]
    """By the name of each of the goal's figures, in its own unit."""
    log_likelihood: float
    plan: Plan


def surprises(plan: Plan, paths: Paths) -> Array:
    """(periods, paths, assets) the trades less the plan's mean. The paths may stop before the plan does."""
    periods = len(paths.trades)
    return np.asarray(paths.trades - plan.offset[:periods, None] - paths.holdings @ plan.feedback[:periods].mT)


def log_likelihood(plan: Plan, paths: Paths) -> float:
    """Of the trades, given the holdings. How holdings move does not depend on the goal."""
    errors, covariance = surprises(plan, paths), plan.covariance[: len(paths.trades)]
    distance = np.linalg.solve(covariance, errors.mT @ errors).trace(axis1=1, axis2=2).sum()
    return float(-(distance + errors.shape[1] * np.linalg.slogdet(2 * np.pi * covariance)[1].sum()) / 2)


def infer_goal(planner: Planner, paths: Paths, *guesses: Goal, beta_known: bool = True) -> Inferred:
    """Maximum likelihood, searching from each guess. An unknown beta is fitted too, from the planner's."""
    periods, assets = planner.outlook.returns.shape
    for name, values in paths._asdict().items():
        require(name, values, (min(len(paths.trades), periods), *paths.trades.shape[1:2], assets))
    if not guesses or any(min(astuple(guess)) <= 0 or guess.own_share == 1 for guess in guesses):
        raise InputError("it takes a guess with every figure above 0, and own_share below 1")

    def plan_at(point: Array) -> Plan:
        return solve(planner if beta_known else replace(planner, beta=np.exp(point[4])), _goal_at(point))

    starts = np.log([[*astuple(guess), planner.beta] for guess in guesses])[:, : 5 - beta_known]
    starts[:, 2] = logit(np.exp(starts[:, 2]))
    best, *others = sorted((_climb(plan_at, start, paths) for start in starts), key=lambda top: -top.height)
    # Below 1, the standard error of some mix of the logs is above 1, and a figure is not known within a factor of e.
    if not (best.settled and np.linalg.eigvalsh(best.information)[0] > 1):
        raise UnclearError(UNCLEAR, best.plan)
    spread = np.sqrt(np.linalg.inv(best.information).diagonal())
    # Standard errors describe one peak. They mislead if a goal far outside them is nearly as likely.
    if any(top.height > best.height - RIVAL and (abs(top.point - best.point) > 4 * spread).any() for top in others):
        raise UnclearError(UNCLEAR, best.plan)
    goal = _goal_at(best.point)
    errors = astuple(goal) * spread[:4]
    errors[2] *= 1 - goal.own_share
    return Inferred(goal, dict(zip(vars(goal), errors.tolist(), strict=True)), best.height, best.plan)


class _Top(NamedTuple):
    point: Array
    plan: Plan
    height: float
    information: Array
    settled: bool


def _climb(plan_at: Callable[[Array], Plan], point: Array, paths: Paths) -> _Top:
    """Fisher scoring, damped as in Levenberg and Marquardt."""
    plan, damping, one = plan_at(point), 1.0, np.eye(len(point))
    for _ in range(MOST_STEPS):
        slope, information = _slope_and_information(plan, [plan_at(point + step) for step in STEP * one], paths)
        settled = bool(slope @ np.linalg.lstsq(information, slope)[0] < 1e-3)
        top = _Top(point, plan, log_likelihood(plan, paths), information, settled)
        if settled or np.abs(point).max() > FURTHEST:
            break
        for _ in range(60):
            step = np.linalg.lstsq(information + damping * one, slope)[0]
            if np.abs(step).max() <= LONGEST_STEP and log_likelihood(plan := plan_at(point + step), paths) > top.height:
                break
            damping *= 3
        else:
            break
        point, damping = point + step, damping / 5
    return top


def _goal_at(point: Array) -> Goal:
    """The search runs over logs, and over the log odds of the share."""
    miss, growth, _, trade = np.exp(point[:4]).tolist()
    return Goal(miss, growth, float(expit(point[2])), trade)


def _slope_and_information(plan: Plan, nearby: list[Plan], paths: Paths) -> tuple[Array, Array]:
    """Those of a normal whose mean and covariance both move with the figures."""
    periods, count, assets = paths.trades.shape
    whiten = np.linalg.inv(np.linalg.cholesky(plan.covariance[:periods]))
    errors = surprises(plan, paths) @ whiten.mT
    means = np.array([(errors - surprises(each, paths) @ whiten.mT).ravel() for each in nearby]) / STEP
    changes = np.array([each.covariance - plan.covariance for each in nearby])[:, :periods] / STEP
    spreads = (whiten @ changes @ whiten.mT).reshape(len(nearby), -1)
    slope = means @ errors.ravel() + spreads @ (errors.mT @ errors - count * np.eye(assets)).ravel() / 2
    return slope, means @ means.T + count * spreads @ spreads.T / 2
