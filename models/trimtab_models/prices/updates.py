"""Adds newly arrived prices to stored ones, without ever changing a stored cell."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trimtab_models.errors import InputError, some
from trimtab_models.prices.panel import Panel

TOLERANCE = 2e-3
"""How far two quotes of one return may differ: rescaled prices are rounded again, often to the cent."""
LARGEST_RESCALING = 1.15
"""Dividends rescale history by less than this. More means a split or other units, and stale share counts."""


def overlay(panels: Sequence[Panel]) -> Panel:
    """One panel with the priced cells of all, later ones on top."""
    dates = np.unique(np.concatenate([panel.dates for panel in panels]))
    symbols = pd.Index(sorted({symbol for panel in panels for symbol in panel.symbols}))
    tables = np.full((3, len(dates), len(symbols)), np.nan)
    for panel in panels:
        cells = np.ix_(np.searchsorted(dates, panel.dates), symbols.get_indexer(pd.Index(panel.symbols)))
        for table, own in zip(tables, (panel.close, panel.adjusted, panel.volume), strict=True):
            table[cells] = np.where(panel.priced, own, table[cells])
    return Panel(dates, tuple(symbols), *tables)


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
    _refuse_where(scale / scale.ffill().shift(), 1 + TOLERANCE, "returns disagree with the stored ones")
    _refuse_where(
        rescaling.where(rescaling.count().eq(1).to_numpy() & rescaling.notna()),
        1 + 1e-6,
        "a price differs from the stored one, and one overlapping row cannot show that history was only rescaled",
    )
    _refuse_where(rescaling, LARGEST_RESCALING, "history was rescaled as by a split, which holdings would not follow")

    new = close.notna() & scale.isna()
    if not new.to_numpy().any():
        raise InputError("these prices are all stored already")
    # With no overlap, the two series are joined by the return of the raw close.
    joined = (old_adjusted / old_close).ffill().iloc[-1] * (close / adjusted).bfill().iloc[0]
    scale = scale.ffill().bfill().fillna(joined.fillna(1.0))
    return Panel.from_frames(close.where(new), (adjusted * scale).where(new), arrived.frame(arrived.volume).where(new))


def _refuse_where(ratios: pd.DataFrame, bound: float, cause: str) -> None:
    values = ratios.to_numpy()
    cases = [
        f"{ratios.columns[column]} on {ratios.index[row]:%Y-%m-%d} (by {abs(values[row, column] - 1):.2%})"
        for row, column in np.argwhere(np.abs(np.log(values)) > np.log(bound))[:100]
    ]
    if cases:
        raise InputError(f"{cause}: {some(cases)}")
