"""Adds newly arrived prices to stored ones. A stored cell changes only in a restatement."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trimtab_models.errors import InputError, some
from trimtab_models.prices.limits import require_room
from trimtab_models.prices.panel import Panel

TOLERANCE = 2e-3
"""How far two quotes of one return may differ, besides rounding to the cent."""
SAME = 1e-6


class Update(NamedTuple):
    cells: Panel
    """Those that are new or restated."""
    rescaled: dict[str, float]
    """By how much the arrived history is rescaled against the stored, as after a dividend."""
    restated: list[str]
    """The returns that changed, in words."""


def overlay(panels: Sequence[Panel]) -> Panel:
    """One panel with the priced cells and the signals of all, later ones on top."""
    dates = np.unique(np.concatenate([panel.dates for panel in panels]))
    symbols = pd.Index(sorted({symbol for panel in panels for symbol in panel.symbols}))
    tables = np.full((3, len(dates), len(symbols)), np.nan)
    for panel in panels:
        rows, columns = np.searchsorted(dates, panel.dates), symbols.get_indexer(pd.Index(panel.symbols))
        # Slices are ten times as quick, and fit nearly every upload.
        unbroken = len(columns) == len(symbols) and rows[-1] - rows[0] == len(rows) - 1
        cells: Any = slice(rows[0], rows[-1] + 1) if unbroken else np.ix_(rows, columns)
        for table, own in zip(tables, (panel.close, panel.adjusted, panel.volume), strict=True):
            table[cells] = np.where(panel.priced, own, table[cells])
    signals = {name: signal for panel in panels for name, signal in panel.signals.items()}
    return Panel(dates, tuple(symbols), *tables).with_signals(signals)


def update(stored: Panel, arrived: Panel, restate: bool = False) -> Update:
    """Each dividend rescales a vendor's adjusted history, so the overlap is compared by returns, not levels."""
    require_room(len(np.union1d(stored.dates, arrived.dates)), len({*stored.symbols, *arrived.symbols}))
    overlap, parts, restated = _Overlap(stored, arrived), [], []
    rescaled = overlap.rescaled()
    if restate and (gaps := overlap.gaps(SAME)).notna().any(axis=None):
        restated, parts = _described(gaps), [_corrections(stored, arrived, gaps, overlap.gaps(overlap.tolerance))]
        overlap = _Overlap(overlay([stored, *parts]), arrived)
    elif cases := _described(gaps := overlap.gaps(overlap.tolerance)):
        lone = "One overlapping row cannot show that a dividend only rescaled history: send more. "
        raise InputError(
            f"returns disagree with the stored ones: {some(cases)}. "
            f"{lone * bool((gaps.notna().any() & overlap.lone).any())}If the stored prices are wrong, set restate"
        )
    if added := overlap.additions():
        parts.append(added)
    if not parts:
        raise InputError(
            "these prices are all stored already" + ": start a restatement at a row that is right" * restate
        )
    return Update(overlay(parts), rescaled, restated)


class _Overlap:
    """Frames have the arrived symbols as their columns."""

    def __init__(self, stored: Panel, arrived: Panel) -> None:
        self.arrived, self.close, self.adjusted = arrived, arrived.frame(arrived.close), arrived.frame(arrived.adjusted)
        # Only the rows from each asset's last stored price before the arrived ones matter.
        before = max(0, int(np.searchsorted(stored.dates, arrived.dates[0])) - 1)
        previous = stored.last_priced[before, np.isin(stored.symbols, arrived.symbols)]
        stored = stored.rows(slice(previous[previous >= 0].min(initial=before), None))
        self.old_close, self.old_adjusted = (
            stored.frame(table).reindex(columns=self.close.columns) for table in (stored.close, stored.adjusted)
        )
        self.scale = self.old_adjusted.reindex(self.close.index) / self.adjusted
        self.lone = self.scale.count() == 1
        cents = self.adjusted.round(2) == self.adjusted
        self.tolerance = TOLERANCE + (0.01 / self.adjusted).where(cents, 0).clip(upper=0.02)

    def gaps(self, tolerance: pd.DataFrame | float) -> pd.DataFrame:
        """The arrived growth over the stored, where they differ. With one shared row, that of the close."""
        old_close, returns = self.old_close.reindex(self.close.index), self.scale.ffill().shift() / self.scale
        gaps = returns.where((returns - 1).abs() > tolerance)
        closes = (self.close / old_close).loc[:, self.lone]
        return gaps.fillna(closes.where((closes - 1).abs() > SAME))

    def rescaled(self) -> dict[str, float]:
        """On its last stored row, an asset's adjusted close is its close until a dividend comes."""
        factors = (self.adjusted / self.old_close.reindex(self.close.index)).ffill().iloc[-1].dropna()
        return {str(symbol): round(factor, 6) for symbol, factor in factors.items() if abs(factor - 1) > 1e-4}

    def additions(self) -> Panel | None:
        """The cells that are not stored, with total returns on the stored scale."""
        close, new = self.close, self.close.notna() & self.scale.isna()
        if not new.to_numpy().any():
            return None
        scale = self.scale.ffill().bfill()
        if len(apart := scale.columns[scale.isna().all() & self.old_close.notna().any()]):
            scale[apart] = self._joined_by_closes(apart)
        volume = self.arrived.frame(self.arrived.volume)
        return Panel.from_frames(close.where(new), (self.adjusted * scale.fillna(1.0)).where(new), volume.where(new))

    def _joined_by_closes(self, symbols: "pd.Index[str]") -> pd.DataFrame:
        """The scale that joins each run of new prices to the stored price before it, by the raw close's return."""
        close, old_close = self.close[symbols], self.old_close[symbols]
        runs = old_close.notna().cumsum().reindex(close.index, method="ffill").fillna(0).where(close.notna())
        if early := list(runs.columns[runs.eq(0).any()]):
            raise InputError(f"earlier history must overlap the stored prices, to be joined to them: {some(early)}")
        before = (self.old_adjusted[symbols] / old_close).ffill().reindex(close.index, method="ffill")
        return (before * close / self.adjusted[symbols]).where(runs != runs.ffill().shift()).ffill()


def _corrections(stored: Panel, arrived: Panel, gaps: pd.DataFrame, large: pd.DataFrame) -> Panel:
    """The restated cells of the assets that have `gaps`, and their later ones where the level has moved."""
    wrong = gaps.columns[gaps.notna().any()]
    old, new = stored.select(wrong), arrived.select(wrong)
    close, adjusted, volume = (table.copy() for table in (old.close, old.adjusted, old.volume))
    given, traded, changes, far = (
        frame.reindex(pd.DatetimeIndex(old.dates)).to_numpy()
        for frame in (new.frame(new.close), new.frame(new.volume), gaps[wrong].fillna(1.0), large[wrong])
    )
    for column, symbol in enumerate(old.symbols):
        own = np.flatnonzero(old.priced[:, column])
        rows = own[~np.isnan(given[own, column])]
        if len(rows) == 1:
            adjusted[rows, column] *= changes[rows, column]
        else:
            # A close that changes along with its return may have been wrong or only rescaled, and the return beyond it
            # would differ accordingly.
            for end, step, more in ((0, 1, "start a row earlier"), (-1, -1, "end a row later")):
                moved = abs(given[rows[end], column] / close[rows[end], column] - 1) > SAME
                if moved and not np.isnan(far[rows[step], column]) and rows[end] != own[end]:
                    raise InputError(f"the close of {symbol} on {old.day(rows[end])} changes, so {more}")
            factors = changes[rows, column].cumprod()
            adjusted[rows, column] *= factors
            adjusted[rows[-1] + 1 :, column] *= factors[-1]
        close[rows, column], volume[rows, column] = given[rows, column], traded[rows, column]
    changed = old.priced & ((close != old.close) | (adjusted != old.adjusted))
    return Panel.from_frames(*(old.frame(np.where(changed, table, np.nan)) for table in (close, adjusted, volume)))


def _described(gaps: pd.DataFrame) -> list[str]:
    return [
        f"{gaps.columns[column]} on {gaps.index[row]:%Y-%m-%d} (by {gaps.to_numpy()[row, column] - 1:+.2%})"
        for row, column in np.argwhere(gaps.notna().to_numpy())[:1000]
    ]
