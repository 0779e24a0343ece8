"""The seven reliability metrics of Chan et al. (2020).

They are not normalised: the paper's divisors, such as the median return, can be zero or negative in finance.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

from trimtab_models.prices.panel import Table

ALPHA = 0.05
SMOOTHED = 3
"""A run ends at the mean of this many last points. The paper's filter needs far longer curves."""
SETTLED, LEAST_SETTLED = 0.1, 0.02
"""A curve has converged once it stays within this share of its range, or this much Sharpe ratio, of its end."""


def dispersion(values: ArrayLike) -> float:
    """The interquartile range."""
    return float(np.subtract(*np.quantile(np.asarray(values), [0.75, 0.25])))


def lower_cvar(values: ArrayLike, alpha: float = ALPHA) -> float:
    values = np.asarray(values)
    return float(values[values <= np.quantile(values, alpha)].mean())


def across_time(curve: Table, alpha: float = ALPHA) -> tuple[float, float, float]:
    """One run's dispersion, short-term risk and long-term risk, in one window, with a checkpoint as the step."""
    changes = np.diff(curve)
    return dispersion(changes), lower_cvar(changes, alpha), -lower_cvar(curve - np.maximum.accumulate(curve), alpha)


def settled_from(curve: Table) -> int:
    """The first point from which the curve stays near its end."""
    away = np.abs(curve - curve[-1]) > max(SETTLED * np.ptp(curve), LEAST_SETTLED)
    return int(np.flatnonzero(away).max(initial=-1)) + 1


class Learning(BaseModel):
    """In Sharpe ratio on held-back data, beyond that of learning nothing. Figures across time are medians of seeds."""

    updates: list[int]
    curves: dict[int, list[float]] = Field(description="By seed, of the test's last fit, after each of `updates`.")
    converged_after: int = Field(description="In updates, the median of the seeds.")
    dispersion_across_time: float
    short_term_risk: float
    long_term_risk: float
    dispersion_across_runs: float | None = Field(description="Null with one seed.")
    risk_across_runs: float | None

    @classmethod
    def of(cls, by_seed: Mapping[int, Mapping[int, float]]) -> Self:
        updates = list(next(iter(by_seed.values())))
        curves = np.array([list(curve.values()) for curve in by_seed.values()])
        spread, short, long = np.median([across_time(curve) for curve in curves], axis=0)
        ends, several = curves[:, 1:][:, -SMOOTHED:].mean(axis=1), len(curves) > 1
        return cls(
            updates=updates,
            curves=dict(zip(by_seed, curves.tolist(), strict=True)),
            converged_after=round(np.median([updates[settled_from(curve)] for curve in curves])),
            dispersion_across_time=spread,
            short_term_risk=short,
            long_term_risk=long,
            dispersion_across_runs=dispersion(ends) if several else None,
            risk_across_runs=lower_cvar(ends) if several else None,
        )


class Reliability(BaseModel):
    learning: Learning | None = Field(description="Null for a policy that is not trained step by step.")
    dispersion_across_rollouts: float | None = Field(description="Of a year's return, over the bootstrap paths.")
    risk_across_rollouts: float | None
