"""The plans against known answers. Name parts to run only those: python -m benchmarks.plans equations horizon"""

import sys
from dataclasses import replace
from itertools import product
from statistics import median
from timeit import repeat

import numpy as np
import torch

from tests.markets import random_walks
from tests.models.planning.test_invisible_hand import estimate, reverting
from tests.models.planning.test_planning import GOAL, against_buy_and_hold, world
from trimtab_models.planning import deep_bsde
from trimtab_models.planning.deep_bsde import Effort, Equation
from trimtab_models.planning.g_learner import solve
from trimtab_models.planning.horizon import EFFORT, HorizonRequest, closed_form, equation
from trimtab_models.planning.protection import ProtectionRequest, plan_protection

KIM_OMBERG = HorizonRequest(
    risk_aversion=5,
    rate=0.02,
    volatility=0.2,
    premium=0.3,
    mean_premium=0.3,
    reversion=0.3,
    premium_volatility=0.15,
    correlation=-0.8,
    years=5,
)


def squares(x):
    return x.square().sum(-1, keepdim=True)


def diffuse(x, shock, dt):
    return x + 2**0.5 * shock


def hjb(dimensions: int) -> Equation:
    def terminal(x):
        return ((1 + squares(x)) / 2).log()

    return Equation([0] * dimensions, 1, diffuse, lambda t, x, y, z: -squares(z) / 2, terminal, False)


ALLEN_CAHN = Equation([0] * 100, 0.3, diffuse, lambda t, x, y, z: y - y**3, lambda x: 1 / (2 + 0.4 * squares(x)))
DEFAULT_RISK = Equation(
    [100] * 100,
    1,
    lambda x, shock, dt: x * torch.exp(0.2 * shock),  # The drift of 0.02 is half the variance.
    lambda t, x, y, z: -((0.2 - 0.009 * (y - 50)).clamp(0.02, 0.2) / 3 + 0.02) * y,
    lambda x: x.amin(-1, keepdim=True),
)
WIDE = Effort(steps=20, updates=500, batch=64, width=110, learning_rate=5e-3)


def equations() -> bool:
    cases = {
        "HJB, 2-d": (hjb(2), Effort(steps=200, updates=1500, learning_rate=0.03), 0.39982),
        "HJB, 100-d": (hjb(100), WIDE, 4.5901),
        "Allen-Cahn, 100-d": (ALLEN_CAHN, WIDE, 0.0528),
        "Default risk, 100-d": (DEFAULT_RISK, replace(WIDE, steps=40), 57.300),
    }
    errors = []
    for name, (problem, effort, known) in cases.items():
        found = deep_bsde.solve(problem, effort).value
        errors.append(found / known - 1)
        print(f"{name}: {found:.5g} against {known}, off by {errors[-1]:+.2%}", flush=True)
    return bool(np.abs(errors).max() < 0.01)


def horizon() -> bool:
    """The solver alone, without the plan's check."""
    (value,), (exposure,) = closed_form(KIM_OMBERG, np.array([5.0]))
    errors = []
    for seed in range(3):
        found = deep_bsde.solve(equation(KIM_OMBERG), EFFORT, seed)
        share, exact = 0.3 + 3.2 * found.exposure[0], 0.3 + 3.2 * exposure
        errors += [share / exact - 1, found.value / value - 1]
        print(
            f"Kim-Omberg, seed {seed}: share {share:.4f} against {exact:.4f}, value off by {errors[-1]:+.2%}",
            flush=True,
        )
    return bool(np.abs(errors).max() < 0.01)


def hundred_assets() -> bool:
    """The gain in the quarterly Sharpe ratio over buying and holding, which was published as +0.21."""
    cases = {
        "As published": {"growth": 0.5},
        "A benchmark that grows by 15%": {"growth": 0.15},
        "And no foresight of the market": {"growth": 0.15, "foresight": 0},
        "And not told the true alphas": {"growth": 0.15, "foresight": 0, "told_alphas": False},
    }
    results = {name: against_buy_and_hold(**case) for name, case in cases.items()}
    for name, (gain, paid) in results.items():
        print(f"{name}: {gain:+.2f}, with {paid:,.0f} paid in on a start of 1,000", flush=True)
    planner = world(np.random.default_rng(0), 99, 30, 1, growth=0.5).planner
    seconds = median(repeat(lambda: solve(planner, GOAL), number=1, repeat=9))
    print(f"100 assets and 30 quarters are solved in {seconds:.3f} s")
    return bool(abs(results["As published"][0] - 0.21) < 0.04 and seconds < 0.2)


def protection() -> bool:
    """Costs in basis points of the value, with weekly rebalances or 260 of them."""
    gaps = []
    for floor, years, volatility, drift in product((80, 100), (0.5, 5), (0.1, 0.4), (0.03, 0.08)):
        market = {"volatility": volatility, "rate": 0.03, "expected_return": drift}
        plan = plan_protection(
            ProtectionRequest(value=100, floor=floor, years=years, rebalances=int(52 * years), **market)
        )
        gaps.append((100 * (plan.cost - plan.black_scholes_cost), plan.exposure - plan.black_scholes_exposure))
    cost, exposure = np.abs(gaps).max(0)
    print(f"{len(gaps)} floors, against Black-Scholes: costs within {cost:.1f} bp, exposures within {exposure:.3f}")
    return bool(cost < 10 and exposure < 0.02)


def invisible_hand() -> bool:
    def trusted(markets) -> float:
        return float(np.mean([bool(estimate(prices).trusted) for prices in markets]))

    false = []
    for drift in (-0.0002, 0.0002):
        false.append(trusted(random_walks(1260, 4, seed, drift) for seed in range(1000)))
        print(f"Four random walks that gain {252 * (drift + 0.0003):.0%} a year: trusted in {false[-1]:.1%} of 1,000")
    prices = reverting(2, 300)[0]
    print(f"One asset with a kappa of 2, over ten years: trusted in {trusted(prices[[s]] for s in prices):.0%} of 300")
    return max(false) < 0.065


PARTS = {part.__name__: part for part in (equations, horizon, hundred_assets, protection, invisible_hand)}

if __name__ == "__main__":
    missed = [name for name in sys.argv[1:] or PARTS if not PARTS[name]()]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
