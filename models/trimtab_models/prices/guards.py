"""Finds closes that look like a bad tick, or like a split that was not adjusted for.

A move is judged apart from the market's, and against the asset's usual moves. `benchmarks/guards.py` measures how
often the thresholds fire on real prices, and what they catch.
"""

from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trimtab_models.prices.notes import LARGE_MOVE, Jump
from trimtab_models.prices.panel import Panel, Table

USUAL_ROWS, FEWEST_ROWS, FEWEST_ASSETS, LEAST_DEVIATION = 63, 20, 3, 0.001
LEAST_TICK, TICK_DEVIATIONS = 1.15, 8
HUGE_TICK, HUGE_DEVIATIONS = 2.0, 3
SPLITS = {"3-for-2": 2 / 3, "2-for-1": 1 / 2, "3-for-1": 1 / 3, "4-for-1": 1 / 4, "1-for-2": 2.0, "1-for-3": 3.0}
"""What each does to the close. Larger ones are caught as bad ticks."""
LEAST_SPLIT, SPLIT_DEVIATIONS, SPLIT_TOLERANCE = 1.3, 10, 2


class Suspect(NamedTuple):
    symbol: str
    day: date
    change: float
    split: str | None
    """The split that it looks like, if any."""

    def __str__(self) -> str:
        return str(Jump(self.symbol, self.day, self.change)) + (f" like a {self.split} split" if self.split else "")


def suspects(panel: Panel, first_row: int = 0) -> list[Suspect]:
    """The suspect closes from `first_row` on. Each is judged on the rows up to its own."""
    first_row = max(1, first_row)
    growth = panel.growth_of(panel.close, first_row)
    # The usual case, and a quick one.
    if not (rows := np.flatnonzero((np.abs(np.log(growth)) > np.log(LEAST_TICK)).any(axis=1))).size:
        return []
    first_row, growth = first_row + int(rows[0]), growth[rows[0] :]
    moves = np.log(growth)
    own, deviation = moves - _market(moves), _deviations(panel, first_row)
    # An asset that stands still in a crash has not moved, and one that falls with the market has not either.
    size = np.minimum(np.abs(moves), np.abs(own))
    misses = np.abs(own[..., None] - np.log(list(SPLITS.values())))
    miss = misses.min(axis=-1) / deviation
    split = (miss < SPLIT_TOLERANCE) & _beyond(size, LEAST_SPLIT, SPLIT_DEVIATIONS * deviation)
    # Real moves this large are rare enough for a looser match.
    split |= (miss < HUGE_DEVIATIONS) & _beyond(size, LARGE_MOVE, HUGE_DEVIATIONS * deviation)
    # Returns have tails that fall with the cube, so the largest real move of n assets grows with n's cube root.
    breadth = (~np.isnan(moves)).sum(axis=1, keepdims=True) ** (1 / 3)
    tick = (
        _beyond(size, LEAST_TICK, TICK_DEVIATIONS * breadth * deviation)
        | _beyond(size, HUGE_TICK, HUGE_DEVIATIONS * deviation)
        | (np.isnan(deviation) & (size > np.log(LARGE_MOVE)))
        # No market moves this far in a row: the whole feed is in other units.
        | (np.minimum(np.abs(moves), np.abs(moves - own)) > np.log(LARGE_MOVE))
    )
    return [
        Suspect(
            panel.symbols[column],
            panel.day(first_row + row),
            float(growth[row, column] - 1),
            list(SPLITS)[misses[row, column].argmin()] if split[row, column] else None,
        )
        for row, column in np.argwhere(split | tick)
    ]


def _beyond(size: Table, least_factor: float, bound: Table) -> NDArray[np.bool_]:
    return size > np.maximum(np.log(least_factor), bound)


def _market(moves: Table) -> Table:
    """(rows, 1) the median of each row, or zero where too few assets have a price to outvote a wrong one."""
    median = pd.DataFrame(moves).median(axis=1).to_numpy()
    return np.where((~np.isnan(moves)).sum(axis=1) < FEWEST_ASSETS, 0, median)[:, None]


def _deviations(panel: Panel, first_row: int) -> Table:
    """The standard deviation to expect of each move apart from the market's. NaN with too little history."""
    previous = panel.last_priced[first_row - 1 : -1]
    start = max(1, int(previous[panel.priced[first_row:] & (previous >= 0)].min()) - USUAL_ROWS + 1)
    moves = np.log(panel.growth_of(panel.close, start))
    own = np.abs(moves - _market(moves))
    # Absolute moves, scaled as for a normal distribution: squares would let one bad tick hide the next.
    trailing = pd.DataFrame(own).rolling(USUAL_ROWS, min_periods=FEWEST_ROWS).mean().to_numpy() * 1.25
    usual = np.take_along_axis(trailing, (previous - start).clip(min=0), axis=0)
    # On a wild day all assets scatter more.
    scatter = _market(own[first_row - start :]) * 1.48
    rows_apart = np.arange(first_row, len(panel))[:, None] - previous
    return np.asarray(np.maximum(usual, scatter).clip(min=LEAST_DEVIATION) * np.sqrt(rows_apart))
