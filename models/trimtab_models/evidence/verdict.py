"""Whether a policy's Sharpe ratio differs from the baseline's by more than luck explains."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from trimtab_models.evidence.metrics import NOTHING

Verdict = Literal["beats_baseline", "no_evidence", "worse"]

DRAWS = 2000
NEGLIGIBLE = 0.01
"""A Sharpe difference this small is no finding, however certain."""


class Interval(BaseModel):
    """A yearly Sharpe ratio less the baseline's, with a 95% bootstrap interval."""

    estimate: float
    low: float
    high: float


def bootstrap_means(series: NDArray[np.float64], block: float, draws: int, seed: int = 0) -> NDArray[np.float64]:
    """(draws, columns) means of stationary-bootstrap resamples (Politis and Romano, 1994) of (rows, columns).

    All columns share their rows. A block's sum is the difference of two running sums, so a draw costs
    one step per block, not per row.
    """
    rng, rows = np.random.default_rng(seed), len(series)
    running = np.vstack([np.zeros_like(series[:1]), np.tile(series, (2, 1)).cumsum(axis=0)])
    totals, left = np.zeros((draws, series.shape[1])), np.full(draws, rows)
    while left.any():
        starts, lengths = rng.integers(rows, size=draws), np.minimum(rng.geometric(1 / block, draws), left)
        totals += running[starts + lengths] - running[starts]
        left -= lengths
    return totals / rows


def fewest_returns(periods_per_year: int) -> float:
    """With fewer, a bootstrap is too sure of itself."""
    return max(36, periods_per_year / 2)


def sharpe_difference(
    returns: NDArray[np.float64], baseline: NDArray[np.float64], periods_per_year: int
) -> Interval | None:
    """None with too few returns, or with no risk."""
    rows = len(returns)
    if rows < fewest_returns(periods_per_year) or min(returns.std(), baseline.std()) < NOTHING:
        return None
    series = np.column_stack([returns, baseline, returns**2, baseline**2])
    means = np.vstack([series.mean(axis=0), bootstrap_means(series, rows ** (1 / 3), DRAWS)])
    variance = (means[:, 2:] - means[:, :2] ** 2).clip(min=NOTHING**2) * rows / (rows - 1)
    sharpes = means[:, :2] * np.sqrt(periods_per_year / variance)
    differences = sharpes[:, 0] - sharpes[:, 1]
    low, high = np.quantile(differences[1:], [0.025, 0.975])
    return Interval(estimate=differences[0], low=low, high=high)


def verdict_on(difference: Interval | None) -> Verdict:
    if difference and difference.low > NEGLIGIBLE:
        return "beats_baseline"
    return "worse" if difference and difference.high < -NEGLIGIBLE else "no_evidence"
