"""Widens history with made-up stretches: blocks of real rows in a new order, with crashes put in."""

import numpy as np

from trimtab_models.prices.panel import Panel, Table
from trimtab_models.prices.scenario import BLOCK_YEARS, Scenario, draw_rows

CRASH_EVERY_YEARS = 3
CRASH_DEPTHS = (0.5, 2.0)
"""In the market's yearly standard deviations: 8% to 27% for a market like US stocks."""
LONGEST_CRASH_YEARS = 1 / 12


def widen(panel: Panel, pools: list[range], length: int, rng: np.random.Generator) -> Scenario:
    """The real rows, then `length` rows from each pool. No stretch mixes pools, so a pool can still be held back."""
    drawn = [draw_rows(pool, length, BLOCK_YEARS * panel.periods_per_year, rng) for pool in pools]
    stretches = [crashed(panel.growth[rows], panel.periods_per_year, rng) for rows in drawn if length]
    sources = np.concatenate([np.arange(len(panel)), *drawn])
    return Scenario.of(panel, sources, np.concatenate([panel.growth, *stretches]))


def crashed(growth: Table, periods_per_year: int, rng: np.random.Generator) -> Table:
    """Growth (rows, assets) with sudden falls of the whole market, which each asset takes by its beta.

    The falls are paid back evenly over the stretch, so they add risk and no view on returns.
    """
    known, returns = ~np.isnan(growth), np.nan_to_num(np.log(growth))
    market = returns.sum(axis=1) / known.sum(axis=1).clip(min=1)
    betas = (market @ returns / (market**2 @ known).clip(min=1e-18)).clip(-1, 3)
    falls = np.zeros(len(growth))
    for start in np.flatnonzero(rng.random(len(growth)) < 1 / (CRASH_EVERY_YEARS * periods_per_year)):
        rows = rng.integers(1, max(1, round(LONGEST_CRASH_YEARS * periods_per_year)), endpoint=True)
        falls[start : start + rows] += rng.uniform(*CRASH_DEPTHS) * market.std() * periods_per_year**0.5 / rows
    shocked: Table = np.exp(returns - np.outer(falls - falls.mean(), betas) * known)
    return shocked
