"""The plans against known answers. Name parts to run only those: python benchmarks/plans.py equations horizon"""

import sys
from dataclasses import replace

import numpy as np
import torch

from trimtab_models.planning import deep_bsde
from trimtab_models.planning.deep_bsde import Effort, Equation
from trimtab_models.planning.horizon import EFFORT, HorizonRequest, closed_form, equation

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
        "HJB, 2-d": (hjb(2), Effort(steps=200), 0.39982),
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


PARTS = {part.__name__: part for part in (equations, horizon)}

if __name__ == "__main__":
    missed = [name for name in sys.argv[1:] or PARTS if not PARTS[name]()]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
