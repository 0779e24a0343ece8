"""Multi-period mean-variance with trading costs (Boyd et al. 2017): plan several trades ahead, and make the first."""

# cvxpy re-exports its functions in a way that mypy cannot follow.
# mypy: disable-error-code="attr-defined, no-untyped-call"

import logging
import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from trimtab_models.agents.estimating import CLARABEL, DUST, SOLVED, Estimating, WindowOptions
from trimtab_models.agents.moments import Moments, estimates
from trimtab_models.agents.policy import Prepared
from trimtab_models.market.costs import Tariff
from trimtab_models.prices.calendar import stride_of
from trimtab_models.prices.panel import Panel, Table

log = logging.getLogger(__name__)

FACTORS = 20
MOST_TRADES = 8
"""A longer plan holds still after these, which keeps a decision quick among hundreds of assets."""


class MultiPeriodOptions(WindowOptions):
    horizon: int = Field(6, ge=1, le=260, description="The decisions to plan ahead. A trade must pay within them.")
    risk_aversion: float = Field(
        5, ge=0.01, le=1000, description="The plan seeks the mean return less half of this times the variance."
    )
    trade_aversion: float = Field(1, ge=0, le=100, description="The plan counts trading costs this many times.")


class MultiPeriod(Estimating):
    """Mean-variance utility after trading costs, planned over several decisions."""

    name = "multi-period"
    options = MultiPeriodOptions
    chosen: MultiPeriodOptions
    reads_holdings = True

    @property
    def summary(self) -> str:
        return (
            f"It makes the first trade of a {self.chosen.horizon}-step plan for the best mean and variance after "
            f"costs, at a risk aversion of {self.chosen.risk_aversion:g}, {self.basis}."
        )

    def prepare(self, history: Panel, rows: Tensor) -> Prepared:
        """The inputs are the arguments of `plan`, in yearly terms."""
        shape = (len(rows), len(history.symbols))
        usable, steps_a_year = np.zeros(shape, bool), np.ones((len(rows), 1))
        excess, specific, loadings = np.zeros(shape), np.zeros(shape), np.zeros((*shape, min(FACTORS, shape[1])))
        for places, among, moments in estimates(history, rows.numpy(), self.chosen.years):
            cells, periods = np.ix_(places, np.flatnonzero(among)), moments.periods_per_year
            usable[places], steps_a_year[places] = among, periods / stride_of(periods, self.terms.rebalance)
            excess[cells] = moments.mean - moments.cash_return(self.terms.cash_rate)
            specific[cells], loadings[cells] = _factored(moments, loadings.shape[-1])
        costs = Tariff(history, self.terms).at(rows).in_units_of(self.capital)
        yearly = torch.from_numpy(steps_a_year).expand(shape)
        linear = yearly * (costs.commission + costs.spread)
        impact = yearly * (0 if costs.impact is None else costs.impact)
        inputs = (*map(torch.from_numpy, (excess, specific, loadings)), linear, impact)
        return Prepared(torch.from_numpy(usable), torch.zeros(shape, dtype=torch.bool), inputs)

    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        batch, shared = holdings.shape[:-1], prepared.usable.dim() - 1
        usable, *inputs = (x.expand(*batch, *x.shape[shared:]).numpy() for x in (prepared.usable, *prepared.inputs))
        wanted = np.zeros(holdings.shape)
        for each in np.ndindex(*batch):
            if (among := usable[each]).any():
                try:
                    wanted[each][among] = self.plan(*(x[each][among] for x in (holdings.numpy(), *inputs)))
                except cp.SolverError as error:
                    log.warning("%s has no plan: %s", self.name, error)
                    wanted[each] = np.nan
        return torch.from_numpy(wanted)

    def plan(self, held: Table, excess: Table, specific: Table, loadings: Table, linear: Table, impact: Table) -> Table:
        """The weights after the first trade. As in the paper, weights do not drift between the planned trades."""
        # Without impact, a path does no better than going straight to its mean, so one step stands for them all.
        horizon = self.chosen.horizon
        steps = min(horizon, MOST_TRADES) if impact.any() else 1
        lasts = np.append(np.ones(steps - 1), horizon - steps + 1) / horizon
        weights = cp.Variable((steps, len(held)), nonneg=True)
        trades = cp.Variable((steps, len(held)), nonneg=True)
        moves = cp.diff(cp.vstack([held[None], weights]))
        risk = cp.sum(cp.square(weights @ loadings), axis=1) + cp.square(weights) @ specific
        cost = cp.sum(trades @ linear) + (cp.sum(trades**1.5 @ impact) if impact.any() else 0)
        gain = lasts @ (weights @ excess - self.chosen.risk_aversion / 2 * risk)
        # The cap on trades never binds. It keeps the solver's solutions bounded where trading is free.
        limits = [cp.sum(weights, axis=1) <= 1, moves <= trades, -moves <= trades, trades <= 2]
        problem = cp.Problem(cp.Maximize(gain - self.chosen.trade_aversion / horizon * cost), limits)
        # Impact's cones stall the solver now and then, and shorter steps get past that.
        for settings in (CLARABEL, CLARABEL | {"max_step_fraction": 0.6}):
            with suppress(cp.SolverError), warnings.catch_warnings(action="ignore", category=UserWarning):
                problem.solve(cp.CLARABEL, warm_start=False, **settings)
            if problem.status in SOLVED:
                return _tidied(np.asarray(weights.value)[0], held)
        raise cp.SolverError(f"the solver ended as {problem.status or 'failed'}")


def _factored(moments: Moments, factors: int) -> tuple[Table, Table]:
    """Specific variances (assets,) and loadings (assets, factors), from the correlations' principal components.

    Exact up to `FACTORS` assets. Beyond that it keeps each plan quick, and a backtest's inputs small.
    """
    values, vectors = np.linalg.eigh(moments.correlation)
    loadings = (moments.volatility[:, None] * vectors * np.sqrt(values))[:, -factors:]
    specific = (moments.covariance.diagonal() - (loadings**2).sum(1)).clip(min=0)
    return specific, np.pad(loadings, ((0, 0), (0, factors - loadings.shape[1])))


def _tidied(planned: Table, held: Table) -> Table:
    """No trade where the solver left only residue, and no purchase beyond the cash."""
    weights = np.where(np.abs(planned - held) < DUST, held, planned * (planned >= DUST))
    bought = (weights - held).clip(min=0)
    return np.asarray(weights - bought * np.clip((weights.sum() - 1) / max(bought.sum(), DUST), 0, 1))
