"""The protection plan, by QLBS (Halperin, 2017): the cost of a floor under a portfolio, and the exposure that holds it.

The floor is a put on the portfolio. Backwards through simulated futures, the money that pays for it is
Pi = g (next Pi - a dS), with g a step's discount and dS the gain over cash. The hedge a leaves Pi the least variance.
QLBS's further term, which bets on the drift, is left out: it grows without bound as risk aversion falls.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field, model_validator
from scipy.interpolate import BSpline
from scipy.special import ndtr

from trimtab_models.planning.g_learner import Array
from trimtab_models.planning.request import MOST_MONEY, Request, Seed
from trimtab_models.progress import Progress, silent, steps

PATHS, REACH = 50_000, 3.5
KNOTS = np.pad(np.linspace(-REACH, REACH, 10), 3, mode="edge")
"""Of 12 cubic splines, over the distance from the floor in standard deviations of what is left of the horizon."""
SHOWN = np.linspace(-2.5, 2.5, 51)
"""The values at which the rule is given, in standard deviations of the time so far."""
CAVEAT = (
    "The cost is paid on top of the portfolio. Volatility is taken as known and constant, with no jumps and no trading "
    "costs, so a crash between two rebalances can break the floor by more than the shortfall."
)


class ProtectionRequest(Request):
    """Rates are yearly and continuously compounded. Amounts are in any one unit of money."""

    value: float = Field(ge=1e-6, le=MOST_MONEY, description="What the portfolio is worth today.")
    floor: float = Field(ge=1e-6, le=MOST_MONEY, description="The least that it should be worth at the end.")
    years: float = Field(ge=0.02, le=10, description="The years until then.")
    volatility: float = Field(ge=0.01, le=1, description="The portfolio's yearly volatility: 0.15 is 15%.")
    rate: float = Field(ge=-0.1, le=0.5, description="What cash earns in a year: 0.03 is 3%.")
    expected_return: float | None = Field(
        None, ge=-0.5, le=1, description="The portfolio's yearly drift, which matters little. By default, the rate."
    )
    rebalances: int = Field(24, ge=1, le=260, description="How many times the exposure is set, today included.")
    risk_aversion: float = Field(
        0, ge=0, le=1000, description="The charge for each unit of variance that is left, in shares of today's value."
    )
    seed: Seed = 0

    @property
    def drift(self) -> float:
        return self.rate if self.expected_return is None else self.expected_return

    @model_validator(mode="after")
    def _can_be_simulated(self) -> Self:
        if (spread := self.volatility * self.years**0.5) > 1:
            raise ValueError("volatility times the root of years is above 1, where the simulation is not reliable")
        if abs(self.drift - self.rate) * self.years > 1.5 * spread:
            raise ValueError(
                "expected_return is so far from the rate that too few futures test the floor: leave it out"
            )
        return self


class Exposures(BaseModel):
    """The rule at one rebalance."""

    years: float = Field(description="Years from today.")
    values: list[float] = Field(description="What the portfolio would be worth, had it been left alone.")
    exposures: list[float] = Field(description="The share of its original positions to hold at each of those values.")


class ProtectionPlan(BaseModel):
    cost: float = Field(description="The mean money needed today to hold the floor.")
    cost_error: float = Field(description="Its standard error, from the simulation alone.")
    risk_charge: float = Field(description="Risk aversion times the discounted variance that hedging leaves.")
    price: float = Field(description="The cost and the risk charge together.")
    exposure: float = Field(description="The share of the portfolio to keep invested today. The rest goes into cash.")
    shortfall: float = Field(description="With only the cost put by, 1 future in 20 lacks more than this at the end.")
    black_scholes_cost: float = Field(description="The cost if the exposure could be set at every instant.")
    black_scholes_exposure: float = Field(description="Today's exposure in that case.")
    rule: list[Exposures] = Field(description="The exposure at each rebalance, today's first.")
    notes: list[str] = Field(description="What to know before acting on it.")


def plan_protection(request: ProtectionRequest, progress: Progress = silent) -> ProtectionPlan:
    """Money is counted in units of today's value."""
    dt, floor, volatility = request.years / request.rebalances, request.floor / request.value, request.volatility
    rng, discount = np.random.default_rng(request.seed), np.exp(-request.rate * dt)

    def values(step: int, scores: Array) -> Array:
        return np.asarray(
            np.exp((request.drift - volatility**2 / 2) * step * dt + volatility * (step * dt) ** 0.5 * scores)
        )

    def splines(step: int, values: Array) -> Array:
        left = request.years - step * dt
        distances = (np.log(values / floor) + request.rate * left) / (volatility * left**0.5)
        return np.asarray(BSpline.design_matrix(distances.clip(-REACH, REACH), KNOTS, 3).toarray())

    scores = rng.standard_normal(PATHS)
    later = values(request.rebalances, scores)
    owed, variance, rule = (floor - later).clip(min=0), 0.0, []
    for step, _ in steps(range(request.rebalances)[::-1], progress):
        # A Brownian bridge draws each date from the next, so no history is kept.
        scores = (step**0.5 * scores + rng.standard_normal(PATHS)) / (step + 1) ** 0.5
        now, shown = values(step, scores), values(step, SHOWN if step else np.zeros(1))
        basis, surprise = splines(step, now), later - now * np.exp(request.drift * dt)
        # Far below the floor, where the splines are flat, what is owed still falls as the value rises.
        means = np.column_stack([basis, basis[:, 0] * now])
        # One regression finds both the mean of what is owed, and how it moves with the portfolio.
        slopes = _fit(np.hstack([means, basis * surprise[:, None]]), owed)[means.shape[1] :]
        owed = discount * (owed - (basis @ slopes).clip(-1, 0) * (later - now / discount))
        variance = discount * variance + float(np.mean((owed - means @ _fit(means, owed)) ** 2))
        exposures, worth = 1 + (splines(step, shown) @ slopes).clip(-1, 0), request.value * shown
        rule.append(Exposures(years=step * dt, values=worth.tolist(), exposures=exposures.tolist()))
        later = now

    spread, growth = volatility * request.years**0.5, np.exp(request.rate * request.years)
    above = np.log(growth / floor) / spread + spread / 2
    cost, charge = max(0.0, float(owed.mean())), request.risk_aversion * variance
    return ProtectionPlan(
        cost=request.value * cost,
        cost_error=request.value * owed.std() / PATHS**0.5,
        risk_charge=request.value * charge,
        price=request.value * (cost + charge),
        exposure=rule[-1].exposures[0],
        shortfall=request.value * growth * max(0, np.percentile(owed, 95) - cost),
        black_scholes_cost=request.value * (floor / growth * ndtr(spread - above) - ndtr(-above)),
        black_scholes_exposure=ndtr(above),
        rule=rule[::-1],
        notes=[CAVEAT],
    )


def _fit(columns: Array, target: Array) -> Array:
    return np.asarray(np.linalg.lstsq(columns.T @ columns, columns.T @ target)[0], float)
