"""The horizon plan: the share to hold in a risky asset whose premium reverts to a mean (Kim and Omberg, 1996).

The asset's drift is rate + volatility X, and dX = reversion (mean - X) dt + s dW. With risk aversion ga, the best
expected utility is that of wealth grown surely by exp(V). V solves a BSDE that ends on zero, with the driver

    rate + (1 - ga) Z^2 / 2 + (X + (1 - ga) correlation Z)^2 / (2 ga)

and the share is (X + (1 - ga) correlation Z) / (ga volatility). V is quadratic in X, which checks every answer.
"""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, Field
from scipy.integrate import solve_ivp
from torch import Tensor

from trimtab_models.planning import deep_bsde
from trimtab_models.planning.g_learner import Array
from trimtab_models.planning.request import Request, Seed
from trimtab_models.progress import Progress, silent

TOLERANCE, LEAST_SHARE, LEAST_GROWTH = 0.01, 0.1, 0.01
"""The solver must come within 1% of the closed form, or of these least figures where that is smaller."""
POINTS = 41
EFFORT = deep_bsde.Effort(steps=200, updates=600, batch=64, width=24, learning_rate=0.03)
"""Most of the error comes from the length of a step."""


class HorizonRequest(Request):
    """Rates are yearly and continuously compounded."""

    risk_aversion: float = Field(ge=1, le=100, description="Relative risk aversion: 1 is bold, and 10 cautious.")
    rate: float = Field(ge=-0.1, le=0.5, description="What cash earns in a year: 0.02 is 2%.")
    volatility: float = Field(ge=0.01, le=2, description="The risky asset's yearly volatility: 0.2 is 20%.")
    premium: float = Field(ge=-2, le=2, description="Today's premium, as a Sharpe ratio: excess return / volatility.")
    mean_premium: float = Field(ge=-2, le=2, description="The Sharpe ratio to which the premium reverts.")
    reversion: float = Field(ge=0, le=10, description="Its speed, per year: 0.3 halves a gap in 2.3 years.")
    premium_volatility: float = Field(ge=0, le=1, description="The yearly volatility of that Sharpe ratio.")
    correlation: float = Field(ge=-1, le=1, description="Between the asset's returns and changes in the premium.")
    years: float = Field(ge=0.1, le=60, description="The years until the money is needed.")
    seed: Seed = 0


class ShareAt(BaseModel):
    years: float = Field(description="The years left.")
    risky_share: float = Field(description="From the closed form, at today's premium.")


class HorizonPlan(BaseModel):
    """Shares are of the portfolio's value, before costs and without a mandate."""

    risky_share: float = Field(description="The share to hold in the risky asset today.")
    myopic_share: float = Field(description="The share of an investor who looks only an instant ahead.")
    hedging_share: float = Field(description="Their difference, which hedges changes in the premium.")
    certain_return: float = Field(description="The sure yearly return that is worth as much as the plan.")
    method: Literal["deep_bsde", "closed_form"] = Field(description="The closed form, if the solver missed it by 1%.")
    exact_share: float = Field(description="The closed form's share.")
    by_horizon: list[ShareAt] = Field(description="The share at shorter horizons.")
    notes: list[str] = Field(description="What to know before acting on it.")


def plan_horizon(request: HorizonRequest, device: str | None = None, progress: Progress = silent) -> HorizonPlan:
    horizons = np.linspace(0, request.years, POINTS)
    growths, exposures = closed_form(request, horizons)
    exact = [_share(request, exposure) for exposure in exposures]
    solved = deep_bsde.solve(equation(request), EFFORT, request.seed, device, progress)
    share, growth, notes = _share(request, solved.exposure[0]), solved.value, []
    agrees = _near(share, exact[-1], LEAST_SHARE) and _near(growth, growths[-1], LEAST_GROWTH)
    if not agrees:
        share, growth = exact[-1], growths[-1]
        notes.append(f"The solver missed the closed form by more than {TOLERANCE:.0%}, so these are the closed form's.")
    if not 0 <= share <= 1:
        notes.append(f"This share needs {'a short position' if share < 0 else 'borrowing'}, which no mandate allows.")
    return HorizonPlan(
        risky_share=share,
        myopic_share=exact[0],
        hedging_share=share - exact[0],
        certain_return=growth / request.years,
        method="deep_bsde" if agrees else "closed_form",
        exact_share=exact[-1],
        by_horizon=[ShareAt(years=years, risky_share=each) for years, each in zip(horizons, exact, strict=True)],
        notes=notes,
    )


def equation(request: HorizonRequest) -> deep_bsde.Equation:
    aversion, mean = request.risk_aversion, request.mean_premium

    def advance(premium: Tensor, shock: Tensor, dt: float) -> Tensor:
        """With the exact mean and variance, so that a fast reversion cannot overshoot."""
        decay = request.reversion * dt
        spread = request.premium_volatility * (math.sqrt(-math.expm1(-2 * decay) / (2 * decay)) if decay else 1)
        return (math.exp(-decay) * premium - math.expm1(-decay) * mean).add_(shock, alpha=spread)

    def driver(time: Tensor, premium: Tensor, value: Tensor, exposure: Tensor) -> Tensor:
        hedged = premium + (1 - aversion) * request.correlation * exposure
        return request.rate + (1 - aversion) / 2 * exposure.square() + hedged.square() / (2 * aversion)

    return deep_bsde.Equation([request.premium], request.years, advance, driver, torch.zeros_like, False)


def closed_form(request: HorizonRequest, horizons: Array) -> tuple[Array, Array]:
    """V = a + b X + c X^2 / 2 and its Z, at today's premium. A risk aversion of 1 or more keeps them finite."""
    aversion, s, x = request.risk_aversion, request.premium_volatility, request.premium
    q, pull = (1 - aversion) / aversion, request.reversion * request.mean_premium
    m, v = q * request.correlation * s - request.reversion, (1 - aversion) * s**2 * (1 + q * request.correlation**2)

    def slopes(years: float, figures: Array) -> list[float]:
        _, b, c = figures
        da = request.rate + pull * b + (s**2 * c + v * b**2) / 2
        return [da, pull * c + m * b + v * b * c, 1 / aversion + 2 * m * c + v * c**2]

    a, b, c = solve_ivp(slopes, (0, horizons[-1]), [0, 0, 0], t_eval=horizons, rtol=1e-9, atol=1e-12).y
    return a + b * x + c * x**2 / 2, s * (b + c * x)


def _share(request: HorizonRequest, exposure: float) -> float:
    hedged = request.premium + (1 - request.risk_aversion) * request.correlation * exposure
    return hedged / (request.risk_aversion * request.volatility)


def _near(found: float, exact: float, least: float) -> bool:
    return bool(abs(found - exact) <= TOLERANCE * max(abs(exact), least))
