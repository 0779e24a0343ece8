"""The G-learner (Dixon and Halperin, 2020): G-learning with a quadratic reward, solved in one backward pass.

Holdings x and trades u are in money. The sum of u is paid in, or taken out if negative, and x becomes (1 + r)(x + u).
A period's target is (1 - rho) benchmark + rho eta sum(x), and its reward is

    -sum(u) - lambda E[(target - sum(next x))^2] - omega u'u

So passing the target is penalised too, and nothing bounds short positions or payments.
"""

from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab_models.errors import InputError

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Goal:
    """What the investor wants. The penalties depend on the unit of money."""

    miss_penalty: float
    """lambda"""
    growth: float
    """eta: the factor by which the portfolio should grow in a period."""
    own_share: float
    """rho: how much of the target follows the portfolio's own value, and not the benchmark."""
    trade_penalty: float
    """omega"""

    def __post_init__(self) -> None:
        if not all(0 <= value < np.inf for value in astuple(self)) or self.own_share > 1:
            raise InputError("a goal's figures must be finite and not negative, and own_share at most 1")


@dataclass(frozen=True, eq=False)
class Outlook:
    """What the investor expects, per period. A bond is an asset with no variance."""

    returns: Array
    """(periods, assets)"""
    covariance: Array
    """(assets, assets)"""
    benchmark: Array
    """(periods,) in money, for each period's end."""

    def __post_init__(self) -> None:
        if self.returns.ndim != 2 or not self.returns.size:
            raise InputError("returns must be (periods, assets)")
        periods, assets = self.returns.shape
        require("returns", self.returns, (periods, assets))
        require("benchmark", self.benchmark, (periods,))
        require("covariance", self.covariance, (assets, assets))
        if _least_eigenvalue(self.covariance) < -1e-12:
            raise InputError("covariance must be symmetric and positive semidefinite")


@dataclass(frozen=True, eq=False)
class Prior:
    """The trades from which it is costly to stray: normal, with the mean `offset + feedback @ x`."""

    offset: Array
    feedback: Array
    covariance: Array

    def __post_init__(self) -> None:
        assets = self.offset.size
        require("the prior's offset", self.offset, (assets,))
        require("the prior's feedback", self.feedback, (assets, assets))
        require("the prior's covariance", self.covariance, (assets, assets))
        if _least_eigenvalue(self.covariance) <= 0:
            raise InputError("the prior's covariance must be symmetric and positive definite")

    @classmethod
    def around_no_trade(cls, assets: int, variance: float = 100.0) -> "Prior":
        return cls(np.zeros(assets), np.zeros((assets, assets)), variance * np.eye(assets))


@dataclass(frozen=True, eq=False)
class Planner:
    """All that a plan rests on besides its goal."""

    outlook: Outlook
    prior: Prior
    beta: float = 1000.0
    """Straying from the prior costs 1 / beta a nat, so a larger one plans with less noise."""
    discount: float = 0.95

    def __post_init__(self) -> None:
        require("the prior's offset", self.prior.offset, self.outlook.returns.shape[1:])
        if not (0 < self.beta < np.inf and 0 <= self.discount <= 1):
            raise InputError("beta must be finite and above 0, and the discount from 0 to 1")


class Paths(NamedTuple):
    holdings: Array
    """(periods, paths, assets) before each period's trades."""
    trades: Array
    """(periods, paths, assets)"""


class FreeEnergy(NamedTuple):
    """The value of holdings x, net of the cost of straying from the prior."""

    quadratic: Array
    linear: Array
    constant: float

    def at(self, holdings: Array) -> float:
        return float(holdings @ self.quadratic @ holdings + holdings @ self.linear + self.constant)


class Plan(NamedTuple):
    """Period t's trades are normal, with the mean `offset[t] + feedback[t] @ x` and `covariance[t]`."""

    offset: Array
    feedback: Array
    covariance: Array
    value: FreeEnergy
    """At the start."""

    def mean_trades(self, period: int, holdings: Array) -> Array:
        """For holdings (..., assets)."""
        return np.asarray(self.offset[period] + holdings @ self.feedback[period].T)

    def follow(self, start: Array, returns: Array, rng: np.random.Generator) -> Paths:
        """Draw trades from the holdings `start` (assets,), through realised `returns` (periods, paths, assets)."""
        periods, assets = self.offset.shape
        require("start", start, (assets,))
        require("returns", returns, (periods, *returns.shape[1:2], assets))
        trades = rng.standard_normal(returns.shape) @ np.linalg.cholesky(self.covariance).mT
        holdings, held = np.empty_like(trades), start
        for period in range(periods):
            holdings[period] = held
            trades[period] += self.mean_trades(period, held)
            held = (1 + returns[period]) * (held + trades[period])
        return Paths(holdings, trades)


def solve(planner: Planner, goal: Goal, final_worth: float = 0.0) -> Plan:
    """The best plan, when each unit of money that is left at the end is worth `final_worth`.

    A trade's value is G = x'Qxx x + u'Qux x + u'Quu u + x'Qx + u'Qu + Q0.
    """
    outlook, prior, beta, discount = planner.outlook, planner.prior, planner.beta, planner.discount
    periods, assets = outlook.returns.shape
    miss, own = goal.miss_penalty, goal.own_share * goal.growth
    precision = np.linalg.inv(prior.covariance)
    prior_slope, prior_pull = precision @ prior.feedback, precision @ prior.offset
    prior_xx, prior_x = prior.feedback.T @ prior_slope, prior.feedback.T @ prior_pull
    prior_0 = prior.offset @ prior_pull + np.linalg.slogdet(prior.covariance)[1]

    offset, (feedback, covariance) = np.empty((periods, assets)), np.empty((2, periods, assets, assets))
    value = FreeEnergy(np.zeros((assets, assets)), np.full(assets, final_worth), 0.0)
    for t in reversed(range(periods)):
        growth, fixed = 1 + outlook.returns[t], (1 - goal.own_share) * outlook.benchmark[t]
        # The terms in x + u, the money at work.
        square = (outlook.covariance + np.outer(growth, growth)) * (discount * value.quadratic - miss)
        line = growth * (2 * miss * fixed + discount * value.linear)
        q_xx = square + miss * own * (growth[:, None] + growth - own)
        q_ux = 2 * square + 2 * miss * own * growth[:, None]
        q_uu = square - goal.trade_penalty * np.eye(assets)
        q_x, q_u, q_0 = line - 2 * miss * own * fixed, line - 1, discount * value.constant - miss * fixed**2

        slope, pull = prior_slope + beta * q_ux, prior_pull + beta * q_u
        covariance[t] = np.linalg.inv(precision - 2 * beta * q_uu)
        feedback[t], offset[t] = covariance[t] @ slope, covariance[t] @ pull
        f_xx = q_xx + (slope.T @ feedback[t] - prior_xx) / (2 * beta)
        f_0 = q_0 + (pull @ offset[t] + np.linalg.slogdet(covariance[t])[1] - prior_0) / (2 * beta)
        value = FreeEnergy((f_xx + f_xx.T) / 2, q_x + (slope.T @ offset[t] - prior_x) / beta, float(f_0))
    return Plan(offset, feedback, covariance, value)


def require(name: str, values: Array, shape: tuple[int, ...]) -> None:
    if values.shape != shape or not np.isfinite(values).all():
        raise InputError(f"{name} must be finite, with the shape {shape}")


def _least_eigenvalue(matrix: Array) -> float:
    """Minus infinity if it is not symmetric."""
    return float(np.linalg.eigvalsh(matrix)[0]) if np.allclose(matrix, matrix.T, atol=1e-14) else -np.inf
