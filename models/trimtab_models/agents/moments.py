"""Means and covariances of returns, estimated from past rows of a ragged panel."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab_models.prices.calendar import periods_per_year
from trimtab_models.prices.panel import Panel, Table

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]

FEWEST_RETURNS = 12
LEAST_VOLATILITY = 1e-4
"""A price that moves less in a year is more likely stale than riskless, and would draw all the weight."""
LEAST_EIGENVALUE = 1e-6


class Moments(NamedTuple):
    """Of simple returns, in yearly terms: a row's figure times the rows in a year."""

    mean: Table
    covariance: Table
    periods_per_year: int

    @property
    def volatility(self) -> Table:
        return np.sqrt(self.covariance.diagonal())

    @property
    def correlation(self) -> Table:
        return self.covariance / np.outer(self.volatility, self.volatility)

    def cash_return(self, cash_rate: float) -> float:
        """A compounded yearly rate, on the scale of `mean`."""
        return float(self.periods_per_year * ((1 + cash_rate) ** (1 / self.periods_per_year) - 1))


def returns_needed(periods: int) -> int:
    return max(FEWEST_RETURNS, periods // 4)


@dataclass(frozen=True, eq=False)
class Sample:
    """The returns that end on a stretch of rows. Nothing is filled in where a price is missing."""

    known: Mask
    """(rows, assets)"""
    deviations: Table
    """(rows, assets) from the mean, and zero where unknown."""
    mean: Table
    volatility: Table
    periods_per_year: int

    @classmethod
    def of(cls, panel: Panel, first: int, last: int, periods: int) -> "Sample":
        rows = np.arange(max(first, 1), last + 1)
        returns = panel.growth[rows] - 1
        known = ~np.isnan(returns)
        # A return across a gap spans several rows. Counted as one, it would inflate the mean and the variance.
        spans = (rows[:, None] - panel.last_priced[rows - 1]) * known
        returns, spanned = np.nan_to_num(returns), spans.sum(0)
        mean = returns.sum(0) / spanned.clip(min=1)
        deviations = returns - spans * mean
        variance = (deviations**2).sum(0) / (spanned - 1).clip(min=1)
        return cls(known, deviations, periods * mean, np.sqrt(periods * variance), periods)

    @cached_property
    def enough(self) -> Mask:
        """The assets whose risk can be judged."""
        counted: Mask = self.known.sum(0) >= returns_needed(self.periods_per_year)
        return counted & (self.volatility >= LEAST_VOLATILITY)

    def moments(self, among: Mask) -> Moments:
        """Only the correlations are shrunk, so that a bond fund keeps its own variance beside stocks."""
        volatility = self.volatility[among]
        correlation = _shrunk_correlation(self.deviations[:, among], self.known[:, among].astype(float))
        return Moments(self.mean[among], correlation * np.outer(volatility, volatility), self.periods_per_year)


def estimates(history: Panel, rows: Rows, years: float) -> Iterator[tuple[Rows, Mask, Moments]]:
    """Runs of decisions that share an estimate: their places in `rows`, the usable assets, and those assets' moments.

    The window ends on the first row of the decision's month. That row follows from past dates alone, so a decision
    gets the same estimate alone as in a backtest. Decisions with no usable asset are skipped.
    """
    months = history.dates.astype("datetime64[M]")
    ends = np.searchsorted(months, months[rows]).tolist()
    for end, month in groupby(range(len(rows)), ends.__getitem__):
        periods = periods_per_year(history.dates[: end + 1])
        sample = Sample.of(history, end + 1 - max(round(years * periods), 2 * returns_needed(periods)), end, periods)
        usable = {place: sample.enough & history.priced[rows[place]] for place in month}
        for _, run in groupby(usable.items(), lambda decision: decision[1].tobytes()):
            places = [place for place, _ in run]
            if (among := usable[places[0]]).any():
                yield np.array(places), among, sample.moments(among)


def _shrunk_correlation(deviations: Table, known: Table) -> Table:
    """Each pair's correlation on the rows that it shares, pulled towards zero as in Ledoit and Wolf (2004)."""
    squares, shared = deviations**2, known.T @ known
    sums = squares.T @ known
    scale = np.sqrt(sums * sums.T)
    scale[(scale == 0) | (shared < FEWEST_RETURNS)] = np.inf
    correlation = deviations.T @ deviations / scale
    noise = squares.T @ squares / scale**2 - correlation**2 / shared.clip(min=1)
    correlation = _steadied(correlation, noise, np.where(np.isinf(scale), 0, shared / len(known)))
    np.fill_diagonal(correlation, 0)
    np.fill_diagonal(noise, 0)
    signal = (correlation**2).sum()
    kept = max(0, 1 - noise.sum() / signal) if signal else 0
    # Pairs measured on different rows need not fit together, and twins are singular.
    identity = np.eye(len(correlation))
    values, vectors = np.linalg.eigh(correlation + identity)
    mended = (vectors * values.clip(min=LEAST_EIGENVALUE)) @ vectors.T
    diagonal = np.sqrt(mended.diagonal())
    return np.asarray(kept * (mended + mended.T) / 2 / np.outer(diagonal, diagonal) + (1 - kept) * identity)


def _steadied(correlation: Table, noise: Table, share: Table) -> Table:
    """Pulls a pair that has only a `share` of the rows towards the mean pair, by as much as it is the noisier for that.

    An optimiser would otherwise take the errors of new listings for diversification, and pile into them.
    """
    weights = share * (1 - np.eye(len(share)))
    if not weights.any():
        return correlation
    mean = np.average(correlation, weights=weights)
    real = max(0, np.average((correlation - mean) ** 2 - noise, weights=weights))
    extra = noise * (1 - share)
    return np.asarray(correlation + (mean - correlation) * np.where(share > 0, extra / (real + noise + 1e-18), 1))
