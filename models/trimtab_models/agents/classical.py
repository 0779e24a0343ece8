"""The classical portfolios, long-only and solved by skfolio. Each is a function of means and covariances."""

import logging
import warnings
from abc import abstractmethod
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from cvxpy import SolverError
from pydantic import Field
from skfolio.exceptions import OptimizationError
from skfolio.optimization import HierarchicalRiskParity, MeanRisk, ObjectiveFunction, RiskBudgeting
from torch import Tensor

from trimtab_models.agents.estimating import CLARABEL, DUST, SOLVED, Estimating, WindowOptions
from trimtab_models.agents.moments import Moments, estimates
from trimtab_models.agents.policy import Prepared
from trimtab_models.prices.panel import Panel, Table

log = logging.getLogger(__name__)

SOLVER = {"solver_params": CLARABEL, "save_problem": True}


def least_variance(moments: Moments, least_return: float = -np.inf) -> Table:
    """Fully invested, with a mean of at least `least_return`. Where that is out of reach, with the highest mean."""
    mean, weights = moments.mean, np.zeros(len(moments.mean))
    among = (mean == mean.max()) | (least_return < mean.max())
    binds = mean.min() < least_return < mean.max()
    surplus = (mean - least_return) / np.ptp(mean) if binds else np.zeros(len(mean))
    # A mix of the calmest asset and the best one reaches the target, and so gives the scale of the answer.
    ends = [moments.volatility.argmin(), mean.argmax()]
    scale = np.interp(least_return, mean[ends], moments.volatility[ends]) ** 2
    model = MeanRisk(min_return=0 if binds else None, **SOLVER)
    weights[among] = _solve(model, surplus[among], moments.covariance[np.ix_(among, among)] / scale)
    return _summing_to_one(weights * (weights >= DUST))


def tangency(moments: Moments, cash_rate: float) -> Table:
    """The highest Sharpe ratio, fully invested. All cash where no asset's mean is above that of cash."""
    sharpe = (moments.mean - moments.cash_return(cash_rate)) / moments.volatility
    if sharpe.max() <= 0:
        return np.zeros(len(sharpe))
    model = MeanRisk(objective_function=ObjectiveFunction.MAXIMIZE_RATIO, **SOLVER)
    risks = _solve(model, sharpe / sharpe.max(), moments.correlation)
    return _summing_to_one(risks * (risks >= DUST) / moments.volatility)


def _solve(model: Any, mean: Table, covariance: Table) -> Table:
    """Raises ArithmeticError unless the solver vouches for its answer.

    Its tolerances are absolute, so callers scale their problem to figures near 1.
    """
    if len(mean) == 1:
        return np.ones(1)
    # skfolio takes returns without gaps, so it gets a set whose sample moments are exactly these.
    spread = np.linalg.cholesky(covariance).T * np.sqrt(len(mean) - 0.5)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model.fit(mean + np.vstack([spread, -spread]))
    except (OptimizationError, SolverError, ValueError) as error:
        raise ArithmeticError(f"the solver failed: {error}") from error
    if hasattr(model, "problem_") and model.problem_.status not in SOLVED:
        raise ArithmeticError(f"the solver ended as {model.problem_.status}")
    return np.asarray(model.weights_)


def _summing_to_one(weights: Table) -> Table:
    return np.asarray(weights / weights.sum())


class Classical(Estimating):
    """A strategy whose target does not depend on the holdings."""

    @abstractmethod
    def weights(self, moments: Moments) -> Table: ...

    @cached_property
    def _solved(self) -> dict[tuple[bytes, int], Table]:
        """`weights` by its argument. A study prepares the same decisions twice, and solving is most of its time."""
        return {}

    def prepare(self, history: Panel, rows: Tensor) -> Prepared:
        usable = torch.zeros(len(rows), len(history.symbols), dtype=torch.bool)
        targets = np.zeros(usable.shape)
        for places, among, moments in estimates(history, rows.numpy(), self.chosen.years):
            usable[places] = torch.from_numpy(among)
            key = sha256(moments.mean.tobytes() + moments.covariance.tobytes()).digest(), moments.periods_per_year
            try:
                if key not in self._solved:
                    self._solved[key] = self.weights(moments)
                targets[np.ix_(places, np.flatnonzero(among))] = self._solved[key]
            except ArithmeticError as error:
                log.warning("%s has no weights for %s: %s", self.name, history.day(int(rows[places[0]])), error)
                targets[places] = np.nan
        return Prepared(usable, torch.zeros_like(usable), (torch.from_numpy(targets),))

    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        return prepared.inputs[0].expand_as(holdings)


class InverseVolatility(Classical):
    """Each asset in inverse proportion to its volatility."""

    name = "inverse-volatility"

    @property
    def summary(self) -> str:
        return f"It weights each asset by one over its volatility, {self.basis}."

    def weights(self, moments: Moments) -> Table:
        return _summing_to_one(1 / moments.volatility)


class MinVariance(Classical):
    """The fully invested portfolio with the least variance."""

    name = "min-variance"

    @property
    def summary(self) -> str:
        return f"It holds the portfolio with the least variance, {self.basis}."

    def weights(self, moments: Moments) -> Table:
        return least_variance(moments)


class MarkowitzOptions(WindowOptions):
    target_return: float | None = Field(
        None, ge=-1, le=2, description="The yearly mean return to reach, as 0.08. By default, the highest Sharpe ratio."
    )


class Markowitz(Classical):
    """The highest Sharpe ratio, or the least variance for a target return."""

    name = "markowitz"
    options = MarkowitzOptions
    chosen: MarkowitzOptions

    @property
    def summary(self) -> str:
        aim = "the highest Sharpe ratio"
        if (target := self.chosen.target_return) is not None:
            aim = f"the least variance that returns {100 * target:g}% a year (or else the highest return)"
        return f"It holds the portfolio with {aim}, or cash if no asset beats cash, {self.basis}."

    def weights(self, moments: Moments) -> Table:
        target, cash_rate = self.chosen.target_return, self.terms.cash_rate
        if target is None or moments.mean.max() <= moments.cash_return(cash_rate):
            return tangency(moments, cash_rate)
        return least_variance(moments, target)


class RiskParity(Classical):
    """Every asset contributes the same share of the variance."""

    name = "risk-parity"

    @property
    def summary(self) -> str:
        return f"It gives every asset the same share of the portfolio's variance, {self.basis}."

    def weights(self, moments: Moments) -> Table:
        correlation = moments.correlation
        risks = _solve(RiskBudgeting(**SOLVER), np.zeros(len(correlation)), correlation / correlation.mean())
        return _summing_to_one(risks / moments.volatility)


class Hrp(Classical):
    """Hierarchical risk parity (López de Prado 2016)."""

    name = "hrp"

    @property
    def summary(self) -> str:
        return f"It splits the money between clusters of correlated assets by inverse variance, {self.basis}."

    def weights(self, moments: Moments) -> Table:
        return _solve(HierarchicalRiskParity(), moments.mean, moments.covariance)
