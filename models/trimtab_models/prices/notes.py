"""What a person should know about a panel before relying on it."""

from datetime import date
from typing import NamedTuple

import numpy as np

from trimtab_models.errors import listed, some
from trimtab_models.prices.panel import Panel, Table

LARGE_MOVE = 1.8
"""A rise or fall by this factor in one row is more often a split or a bad price than a real move."""
STALE_ROWS = 6


class Jump(NamedTuple):
    symbol: str
    day: date
    change: float

    def __str__(self) -> str:
        return f"{self.symbol} ({self.change:+.0%} on {self.day})"


def jumps(panel: Panel, levels: Table, first_row: int = 0) -> list[Jump]:
    """The very large moves, from `first_row` on, in one of the panel's price tables."""
    first_row = max(1, first_row)
    growth = panel.growth_of(levels, first_row)
    return [
        Jump(panel.symbols[column], panel.day(first_row + row), float(growth[row, column] - 1))
        for row, column in np.argwhere((growth > LARGE_MOVE) | (growth < 1 / LARGE_MOVE))
    ]


def notes_on(panel: Panel, first_row: int = 0) -> list[str]:
    """Of the rows from `first_row` on."""
    symbols, priced, last = panel.symbols, panel.priced[first_row:], panel.last_priced[-1]
    earlier = panel.last_priced[first_row - 1] >= 0 if first_row else np.zeros(len(symbols), bool)
    first = first_row + priced.argmax(axis=0) * ~earlier
    gaps = (last - first + 1 - priced.sum(axis=0)).clip(min=0)
    recent = panel.rows(slice(max(0, first_row - 2 * STALE_ROWS), None)) if first_row else panel
    skipped = len(recent) - len(priced)
    holes = np.diff(recent.dates).astype(int) > max(14, 2.5 * 365 / panel.periods_per_year)
    thin = np.setdiff1d(np.arange(skipped, len(recent)), recent.full_rows)
    findings = {
        "Start late": [f"{symbols[i]} ({panel.day(first[i])})" for i in np.flatnonzero((first > 0) & ~earlier)],
        "End early": [f"{symbols[i]} ({panel.day(last[i])})" for i in np.flatnonzero(last < len(panel) - 1)],
        "Rows without a price, left empty": [f"{symbols[i]} ({gaps[i]})" for i in np.flatnonzero(gaps)],
        "No rows at all between": [f"{recent.dates[i]} and {recent.dates[i + 1]}" for i in np.flatnonzero(holes)],
        "Rows on which half or more lack a price, taken as holidays": [str(recent.dates[row]) for row in thin],
        "Closes that stood still, as stale ones do": _stale_runs(recent, skipped),
        "Very large moves, to check for a split or a bad price": list(
            map(str, jumps(panel, panel.adjusted, first_row))
        ),
    }
    notes = listed(findings, 5)
    return notes + [note for name in panel.signals for note in _notes_on_signal(panel, name)]


def _stale_runs(panel: Panel, first_row: int) -> list[str]:
    """Each asset's longest that reaches `first_row`, and the longest of those first."""
    rows = np.arange(len(panel), dtype=np.int32)[:, None]
    changed = np.vstack([np.ones_like(panel.priced[:1]), panel.close[1:] != panel.close[:-1]])
    runs = (rows + 1 - np.maximum.accumulate(rows * changed, axis=0))[first_row:]
    longest = runs.max(axis=0)
    return [
        f"{panel.symbols[i]} ({longest[i]} rows to {panel.day(first_row + int(runs[:, i].argmax()))})"
        for i in np.argsort(-longest, kind="stable")
        if longest[i] >= STALE_ROWS
    ]


def _notes_on_signal(panel: Panel, name: str) -> list[str]:
    signal, (values, missing) = panel.signals[name], panel.signal(name)
    notes, valued = [], ~np.isnan(values)
    if not valued.any():
        return [f"The signal {name} has no current value on any date with prices."]
    first = int(valued.any(axis=1).argmax())
    if first > len(panel) / 10:
        notes.append(f"The signal {name} is not known until {panel.day(first)}.")
    if len(rows := first + np.flatnonzero(missing[first:])):
        until = "the last row" if missing[-1] else panel.day(rows[-1])
        notes.append(f"The signal {name} is stale on {len(rows)} of the rows from {panel.day(rows[0])} to {until}.")
    if uncovered := [panel.symbols[i] for i in np.flatnonzero(~valued.any(axis=0))]:
        notes.append(f"The signal {name} has no values for {some(uncovered)}.")
    on_firsts = len(signal.dates) > 2 and (signal.dates == signal.dates.astype("datetime64[M]")).all()
    if on_firsts and signal.lag_days < np.median(np.diff(signal.dates).astype(int)):
        notes.append(
            f"The signal {name} is dated on the first of the month. If a value describes the period that starts then, "
            "its lag is too short and it shows the future."
        )
    return notes
