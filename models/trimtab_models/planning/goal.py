"""The goal plan: what to pay in and to hold in each period, so that wealth follows a path to a goal.

The G-learner finds the rule. It shorts, borrows and pays in without bound, so every figure comes from simulating the
rule under the mandate and the limits on payments. Money is counted in units of the path's highest point.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
import torch
from pydantic import BaseModel, Field, model_validator
from scipy.optimize import nnls

from trimtab_models.agents.devices import one_thread
from trimtab_models.errors import InputError
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.projection import Limits, Size
from trimtab_models.planning.expectations import (
    MOST_ASSETS,
    Beliefs,
    Expectations,
    Source,
    expectations,
    require_known,
)
from trimtab_models.planning.g_learner import Array, Goal, Outlook, Plan, Planner, Prior, solve
from trimtab_models.planning.request import MOST_MONEY, Request, Seed
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent, steps

Money = Annotated[float, Field(ge=0, le=MOST_MONEY)]

BETA = 1e9
"""So large that the prior does not bend the plan."""
BATCHED_PATHS, SINGLE_PATHS = 4000, 400
LEAST_CHANCE = 0.01
TINY = 1e-12
CAVEAT = (
    "The chance takes the expected returns and risks as known, with lognormal returns that are independent from period "
    "to period. Inflation and tax are left out."
)


class GoalRequest(Request):
    """Amounts are in any one unit of money. Payments are made at a period's start."""

    goal: float = Field(ge=1e-6, le=MOST_MONEY, description="The wealth wanted at the end.")
    years: float = Field(gt=0, le=60, description="The years until then, which must make whole periods.")
    periods_per_year: int = Field(4, ge=1, le=12, description="How often to pay and to rebalance.")
    cash: Money = Field(0, description="The cash held today.")
    holdings: dict[str, Money] = Field({}, max_length=MOST_ASSETS, description="The money in each asset today.")
    max_contribution: Money = Field(0, description="The most that can be paid in, in one period.")
    max_withdrawal: Money = Field(0, description="The most taken out in one period, when wealth is above the path.")
    path: list[Money] | None = Field(
        None,
        max_length=720,
        description="Wealth at each period's end but the last. By default, that of level payments into cash.",
    )
    margin: float = Field(0.1, ge=0, le=1, description="How far above the goal to aim. At 0, half of futures miss it.")
    risk_aversion: float = Field(
        5, ge=0.1, le=1000, description="1 is bold, and 10 cautious. Twice as much puts half the money at risk."
    )
    trade_penalty: float = Field(0.001, ge=0, le=1000, description="Raise it to spread trades and payments over time.")
    own_share: float = Field(0, ge=0, le=0.9, description="The part of each target that follows wealth, not the path.")
    own_growth: float = Field(0, ge=-0.5, le=1, description="The yearly growth that that part asks for: 0.04 is 4%.")
    cost_bps: float = Field(10, ge=0, le=1000, description="The cost of trading assets, in basis points.")
    cash_rate: float = Field(0, ge=-0.1, le=0.5, description="What cash earns in a year: 0.04 is 4%.")
    mandate: Mandate = Field(Mandate(), description="The limits that every allocation obeys.")
    beliefs: Beliefs = Field(Beliefs(), description="Where expected returns and risks come from.")
    paths: int | None = Field(
        None, ge=100, le=20_000, description="Futures to simulate. By default 4,000, or 400 under a complex mandate."
    )
    seed: Seed = 0

    @property
    def periods(self) -> int:
        return round(self.years * self.periods_per_year)

    @property
    def wealth(self) -> float:
        return self.cash + sum(self.holdings.values())

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.periods or abs(self.years * self.periods_per_year - self.periods) > 0.01:
            raise ValueError(
                f"{self.years:g} years is not a whole number of periods, at {self.periods_per_year} a year"
            )
        if self.path is not None and len(self.path) != self.periods - 1:
            raise ValueError(f"path needs {self.periods - 1} values: one for each period's end but the last")
        if not self.wealth + self.max_contribution:
            raise ValueError("there is nothing to invest: give cash, holdings or max_contribution")
        return self


class Fan(BaseModel):
    """Percentiles across the simulated futures, in money."""

    p5: float = Field(description="1 future in 20 is below this.")
    p25: float = Field(description="1 future in 4 is below this.")
    p50: float = Field(description="The median.")
    p75: float = Field(description="1 future in 4 is above this.")
    p95: float = Field(description="1 future in 20 is above this.")

    @classmethod
    def of(cls, amounts: Array) -> Self:
        return cls(**dict(zip(cls.model_fields, np.percentile(amounts, [5, 25, 50, 75, 95]), strict=True)))


class Period(BaseModel):
    end: float = Field(description="Years from today.")
    payment: float = Field(description="The mean paid in at its start. A withdrawal is negative.")
    payments: Fan = Field(description="How that payment varies.")
    weights: dict[str, float] = Field(description="Each asset's mean share after the payment. The rest is cash.")
    target: float = Field(description="The path's wealth at its end, without the margin.")
    wealth: Fan = Field(description="At its end.")


class Assumed(BaseModel):
    expected_return: float = Field(description="The mean of a year's return.")
    volatility: float = Field(description="Yearly.")
    source: Source = Field(description="Where the expected return comes from.")


class GoalPlan(BaseModel):
    chance: float = Field(description="The share of futures that end at or above the goal.")
    chance_error: float = Field(description="Its standard error, from the simulation alone.")
    paths: int = Field(description="The futures that were simulated.")
    start: float = Field(description="Today's wealth.")
    level_payment: float = Field(description="The payment a period with which cash alone would end on the goal.")
    paid_in: Fan = Field(description="All contributions, less all withdrawals.")
    periods: list[Period] = Field(description="The first is today's step, which is the same in every future.")
    assumed: dict[str, Assumed] = Field(description="What is expected of each asset.")
    notes: list[str] = Field(description="What to know before acting on it.")


class _Step(NamedTuple):
    """One period across the futures, in the plan's unit."""

    payments: Array
    mean_weights: Array
    wealth: Array


def plan_goal(request: GoalRequest, panel: Panel | None = None, progress: Progress = silent) -> GoalPlan:
    """Among the assets of `panel`, or without one, those of the request's beliefs."""
    expected = expectations(request.beliefs, panel, request.cash_rate, request.years)
    symbols, (level, path) = expected.symbols, _in_cash(request)
    path = path if request.path is None else np.array([*request.path, request.goal])
    require_known("holdings", request.holdings, symbols)
    require_feasible(request.mandate, symbols, [symbol for symbol, held in request.holdings.items() if held])
    unit = max(request.wealth, float(path.max()))
    with one_thread():
        found = _simulate(request, expected, _rule(request, expected, path / unit), unit, progress)
    final, paid = unit * found[-1].wealth, unit * np.array([step.payments for step in found])
    if (chance := float((final >= request.goal * (1 - 1e-9)).mean())) < LEAST_CHANCE:
        raise InputError(
            f"the goal of {request.goal:,.2f} is out of reach with these limits and settings: 99 futures in 100 "
            f"end below {np.percentile(final, 99):,.2f}. Lower it, allow more time or contributions, or take more risk"
        )
    periods = [
        Period(
            end=number / request.periods_per_year,
            payment=payments.mean(),
            payments=Fan.of(payments),
            weights=dict(zip(symbols, step.mean_weights, strict=True)),
            target=target,
            wealth=Fan.of(unit * step.wealth),
        )
        for number, (step, payments, target) in enumerate(zip(found, paid, path, strict=True), 1)
    ]
    sure = f"Cash alone would reach the goal without market risk, with payments of {max(level, 0):,.2f} a period."
    assumed = zip(symbols, expected.returns, expected.covariance.diagonal() ** 0.5, expected.sources, strict=True)
    return GoalPlan(
        chance=chance,
        chance_error=(chance * (1 - chance) / len(final)) ** 0.5,
        paths=len(final),
        start=request.wealth,
        level_payment=level,
        paid_in=Fan.of(paid.sum(0)),
        periods=periods,
        assumed={symbol: Assumed(expected_return=r, volatility=v, source=source) for symbol, r, v, source in assumed},
        notes=[sure, CAVEAT] if level <= request.max_contribution else [CAVEAT],
    )


def _in_cash(request: GoalRequest) -> tuple[float, Array]:
    """The level payment with which cash alone ends on the goal, and its wealth at each period's end."""
    growth = (1 + request.cash_rate) ** (np.arange(1, request.periods + 1) / request.periods_per_year)
    level = (request.goal - request.wealth * growth[-1]) / growth.sum()
    return level, request.wealth * growth + level * growth.cumsum()


def _rule(request: GoalRequest, expected: Expectations, path: Array) -> Plan:
    """Asset 0 is cash. Money is discounted at the cash rate and keeps its worth at the end, so that the plan gains
    nothing by paying late or by ending below the goal."""
    dt = 1 / request.periods_per_year
    cash, covariance = (1 + request.cash_rate) ** dt, expected.covariance * dt
    # Clipping a short position would leave its long leg unhedged. So the rule is told the excess returns for which the
    # best long-only mix is the best of all (Jagannathan and Ma, 2003). They differ only for what that mix leaves out.
    root = np.linalg.cholesky(covariance)
    mix = nnls(root.T, np.linalg.solve(root, (1 + expected.returns) ** dt - cash))[0]
    returns = np.tile(cash - 1 + np.append(0, covariance @ mix), (request.periods, 1))
    aim = path * (1 + request.margin * np.arange(1, request.periods + 1) / request.periods)
    outlook = Outlook(returns, np.pad(covariance, (1, 0)), aim)
    planner = Planner(outlook, Prior.around_no_trade(len(mix) + 1), BETA, discount=min(1, 1 / cash))
    goal = Goal(
        request.risk_aversion / 2, (1 + request.own_growth) ** dt, request.own_share, request.trade_penalty / dt
    )
    return solve(planner, goal, final_worth=1)


def _simulate(request: GoalRequest, expected: Expectations, rule: Plan, unit: float, progress: Progress) -> list[_Step]:
    limits, rng = Limits(request.mandate, expected.symbols), np.random.default_rng(request.seed)
    paths, dt = request.paths or (BATCHED_PATHS if limits.closed_form else SINGLE_PATHS), 1 / request.periods_per_year
    growth, cash_growth = (1 + expected.returns) ** dt, (1 + request.cash_rate) ** dt
    root = np.linalg.cholesky(expected.covariance * dt) / growth[:, None]
    medians = growth * np.exp(-(root**2).sum(1) / 2)
    start = [request.cash, *(request.holdings.get(symbol, 0) for symbol in expected.symbols)]
    # One row stands for every future until the first returns are drawn.
    held, found = np.array([start]) / unit, []
    for period, _ in steps(range(request.periods), progress):
        trades, assets, wealth = rule.mean_trades(period, held), held[:, 1:], held.sum(1)
        free = (wealth - _tied_up(limits, assets, unit)) * (1 - request.cost_bps / 5e3)
        bounds = -free.clip(0, request.max_withdrawal / unit), request.max_contribution / unit
        wanted, first = assets + trades[:, 1:], trades.sum(1).clip(*bounds)
        weights = _allowed(limits, wanted, assets, wealth + first, unit)
        # The rule counts on the gains of what it wanted. The payment makes up for those that the limits forbid.
        forgone = (wanted - weights * (wealth + first)[:, None]) @ (growth / cash_growth - 1)
        payments = (trades.sum(1) + forgone).clip(*bounds)
        if (moved := np.abs(payments - first) > TINY).any():
            weights[moved] = _allowed(limits, wanted[moved], assets[moved], (wealth + payments)[moved], unit)
        value = (wealth + payments)[:, None]
        fees = request.cost_bps / 1e4 * np.abs(weights * value - assets).sum(1, keepdims=True)
        value = (value - fees).clip(min=0)
        cash = value * (1 - weights.sum(1, keepdims=True)) * cash_growth
        grown = value * weights * medians * np.exp(rng.standard_normal((paths, len(growth))) @ root.T)
        held = np.hstack([np.broadcast_to(cash, (paths, 1)), grown])
        found.append(_Step(np.broadcast_to(payments, paths), weights.mean(0), held.sum(1)))
    return found


def _tied_up(limits: Limits, held: Array, unit: float) -> Array:
    """(paths,) the wealth that cannot be withdrawn, since one rebalance may not sell enough."""
    mandate = limits.mandate
    sold = held.clip(max=float(mandate.max_order or np.inf) / unit) * ~limits.do_not_sell
    kept, invested = (held - sold * (sold >= limits.min_orders / unit)).sum(1), 1 - mandate.min_cash
    return np.asarray(np.maximum(kept / invested, held.sum(1) / (invested + (mandate.max_turnover or np.inf))))


def _allowed(limits: Limits, wanted: Array, held: Array, wealth: Array, unit: float) -> Array:
    """Weights (paths, assets), by the projection that proposals use. What would need borrowing is first scaled down."""
    values = wealth.clip(min=TINY)[:, None]
    wish, held = wanted.clip(min=0) / values / (1 - limits.mandate.min_cash), held / values
    wishes, holdings = torch.from_numpy(wish / wish.sum(1, keepdims=True).clip(min=1)), torch.from_numpy(held)
    every = torch.ones_like(wishes, dtype=torch.bool)
    if limits.closed_form:
        return limits.project(wishes, holdings, every, every, Size(1)).numpy()
    rows = zip(wishes, holdings, (unit * values[:, 0]).tolist(), strict=True)
    return np.array([limits.project(one, own, every[0], every[0], Size(value)).numpy() for one, own, value in rows])
