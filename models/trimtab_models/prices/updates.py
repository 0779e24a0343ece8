"""Adds newly arrived prices to stored ones, without ever changing a stored cell."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trimtab_models.errors import InputError, some
from trimtab_models.prices.panel import Panel

TOLERANCE = 2e-3
"""How far two quotes of one return may differ, besides rounding to the cent."""
LARGEST_RESCALING = 1.15
"""Dividends rescale history by less than this. More means a split or other units, and stale share counts."""


def overlay(panels: Sequence[Panel]) -> Panel:
    """One panel with the priced cells and the signals of all, later ones on top."""
    dates = np.unique(np.concatenate([panel.dates for panel in panels]))
    symbols = pd.Index(sorted({symbol for panel in panels for symbol in panel.symbols}))
    tables = np.full((3, len(dates), len(symbols)), np.nan)
    for panel in panels:
        cells = np.ix_(np.searchsorted(dates, panel.dates), symbols.get_indexer(pd.Index(panel.symbols)))
        for table, own in zip(tables, (panel.close, panel.adjusted, panel.volume), strict=True):
            table[cells] = np.where(panel.priced, own, table[cells])
    signals = {name: signal for panel in panels for name, signal in panel.signals.items()}
    return Panel(dates, tuple(symbols), *tables).with_signals(signals)


def additions(stored: Panel, arrived: Panel) -> Panel:
    """The cells of `arrived` that `stored` lacks, with total returns on the stored scale.

    Each dividend rescales a vendor's adjusted history, so the overlap is compared by returns, not levels.
    """
    close, adjusted = arrived.frame(arrived.close), arrived.frame(arrived.adjusted)
    old_close, old_adjusted = (
        stored.frame(table).reindex(columns=close.columns) for table in (stored.close, stored.adjusted)
    )
    scale = old_adjusted.reindex(close.index) / adjusted
    rescaling = close / old_close.reindex(close.index)
    rounding = (0.01 / adjusted).where(adjusted.round(2) == adjusted, 0).clip(upper=0.02)
    _refuse_where(scale / scale.ffill().shift(), 1 + TOLERANCE + rounding, "returns disagree with the stored ones")
    _refuse_where(
        rescaling.loc[:, rescaling.count() == 1],
        1 + 1e-6,
        "a price differs from the stored one, and one overlapping row cannot show that history was only rescaled",
    )
    new = close.notna() & scale.isna()
    # For each arrived cell, how many prices of its asset are stored up to its date.
    stored_before = old_close.notna().cumsum().reindex(close.index, method="ffill").fillna(0)
    adjustment = adjusted / close
    newly_adjusted = (adjustment / adjustment.ffill().shift()).where(new & stored_before.gt(0))
    for ratios in (rescaling, newly_adjusted):
        _refuse_where(ratios, LARGEST_RESCALING, "prices were rescaled as by a split, which holdings would not follow")
    if not new.to_numpy().any():
        raise InputError("these prices are all stored already")

    scale = scale.ffill().bfill()
    if len(apart := scale.columns[scale.isna().all() & old_close.notna().any()]):
        stored_adjustment = old_adjusted[apart] / old_close[apart]
        scale[apart] = _join_by_closes(stored_adjustment, stored_before[apart], close[apart], adjusted[apart])
    adjusted = adjusted * scale.fillna(1.0)
    return Panel.from_frames(close.where(new), adjusted.where(new), arrived.frame(arrived.volume).where(new))


def _join_by_closes(
    stored_adjustment: pd.DataFrame, stored_before: pd.DataFrame, close: pd.DataFrame, adjusted: pd.DataFrame
) -> pd.DataFrame:
    """The scale that joins each run of new prices to the stored price before it, by the raw close's return."""
    runs = stored_before.where(close.notna())
    if early := list(runs.columns[runs.eq(0).any()]):
        raise InputError(f"earlier history must overlap the stored prices, to be joined to them: {some(early)}")
    before = stored_adjustment.ffill().reindex(close.index, method="ffill")
    return (before * close / adjusted).where(runs != runs.ffill().shift()).ffill()


def _refuse_where(ratios: pd.DataFrame, bound: pd.DataFrame | float, cause: str) -> None:
    values = ratios.to_numpy()
    cases = [
        f"{ratios.columns[column]} on {ratios.index[row]:%Y-%m-%d} (by {abs(values[row, column] - 1):.2%})"
        for row, column in np.argwhere(np.abs(np.log(values)) > np.log(np.asarray(bound)))
    ]
    if cases:
        raise InputError(f"{cause}: {some(cases)}")
