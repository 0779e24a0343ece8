"""Widens history with made-up stretches: blocks of real rows in a new order, with crashes put in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab_models.prices.panel import Panel, Table
from trimtab_models.prices.signals import Known

BLOCK_YEARS = 0.5
"""Long blocks keep slow signals and clusters of volatility whole."""
CRASH_EVERY_YEARS = 3
CRASH_DEPTHS = (0.5, 2.0)
"""In the market's yearly standard deviations: 8% to 27% for a market like US stocks."""
LONGEST_CRASH_YEARS = 1 / 12


class Widened(NamedTuple):
    panel: Panel
    """The real rows, and then the made-up ones."""
    sources: NDArray[np.int64]
    """(rows,) the real row that each was drawn from."""
    signals: dict[str, Known]


def widen(panel: Panel, pools: list[range], length: int, rng: np.random.Generator) -> Widened:
    """Add a stretch of `length` rows from each pool of rows. None mixes pools, so a pool can still be held back."""
    drawn = [bootstrap(pool, length, BLOCK_YEARS * panel.periods_per_year, rng) for pool in pools]
    growth = np.nan_to_num(panel.growth, nan=1.0)
    stretches = [crashed(panel.growth[rows], panel.periods_per_year, rng) for rows in drawn if length]
    sources = np.concatenate([np.arange(len(panel)), *drawn])
    adjusted = np.where(panel.priced[sources], np.concatenate([growth, *stretches]).cumprod(axis=0), np.nan)
    dates = panel.dates[0] + np.diff(panel.dates, prepend=panel.dates[0])[sources].cumsum()
    return Widened(
        Panel(dates, panel.symbols, panel.close[sources], adjusted, panel.volume[sources]),
        sources,
        {name: Known._make(part[sources] for part in panel.signal(name)) for name in panel.signals},
    )


def bootstrap(pool: range, length: int, block: float, rng: np.random.Generator) -> NDArray[np.int64]:
    """Rows by the stationary bootstrap: each follows the last, but for a jump once in `block` rows on average."""
    offsets = rng.integers(len(pool), size=length + 1)[(rng.random(length) < 1 / block).cumsum()]
    return np.asarray(pool.start + (offsets + np.arange(length)) % len(pool))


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
