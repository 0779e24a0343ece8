"""The panel: validated prices, a row per date and a column per asset."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trimtab_models.errors import InputError, some
from trimtab_models.prices import calendar
from trimtab_models.prices.signals import Known, Signal

Table = NDArray[np.float64]

GRACE_ROWS = 5
"""An asset counts as listed until it has gone more than this many rows without a price."""
LONGEST_SYMBOL = 64
PRICE_RANGE = (1e-12, 1e15)


def too_many_missing(missing: Any, expected: Any) -> Any:
    """Half or more of the assets, given as counts or arrays of counts. One asset alone never is too many."""
    return (missing > 1) & (2 * missing >= expected)


@dataclass(frozen=True, eq=False)
class Panel:
    """Dates ascend and symbols are sorted, so that nothing depends on a file's order.

    The tables are (dates, symbols), NaN where unknown. `close` is the raw price, which sizes orders.
    `adjusted` is a total-return level of any scale, which trains and backtests.
    """

    dates: calendar.Dates
    symbols: tuple[str, ...]
    close: Table
    adjusted: Table
    volume: Table
    signals: Mapping[str, Signal] = field(default_factory=dict)
    """By name, sorted. Each keeps all its observations, later ones too: decisions must read them through `signal`."""

    @classmethod
    def from_frames(
        cls, close: pd.DataFrame, adjusted: pd.DataFrame | None = None, volume: pd.DataFrame | None = None
    ) -> "Panel":
        """Validate frames that have dates as their index and symbols as their columns."""
        if not isinstance(close.index, pd.DatetimeIndex) or close.index.hasnans:
            raise InputError("the index must be dates")
        close = close.sort_index().sort_index(axis=1)
        dates = calendar.days_of(close)
        frames = (close, close if adjusted is None else adjusted, pd.DataFrame() if volume is None else volume)
        tables = [frame.reindex(index=close.index, columns=close.columns).to_numpy(float) for frame in frames]
        panel = cls(dates, tuple(close.columns), tables[0], tables[1], tables[2])
        panel._validate()
        return panel.select(panel.symbols[column] for column in np.flatnonzero(panel.priced.any(axis=0)))

    def __len__(self) -> int:
        return len(self.dates)

    @cached_property
    def priced(self) -> NDArray[np.bool_]:
        """Where an asset has a price, and so can be traded."""
        return ~np.isnan(self.close)

    @cached_property
    def last_priced(self) -> NDArray[np.int64]:
        """The latest row up to each row on which the asset had a price; -1 before its first."""
        return np.maximum.accumulate(np.where(self.priced, np.arange(len(self))[:, None], -1), axis=0)

    @cached_property
    def listed(self) -> NDArray[np.bool_]:
        """Where an asset has a price, or had one within `GRACE_ROWS`."""
        return (self.last_priced >= 0) & (np.arange(len(self))[:, None] - self.last_priced <= GRACE_ROWS)

    @cached_property
    def full_rows(self) -> NDArray[np.int64]:
        """The rows on which the market was open: not a weekend or holiday on which only a few assets traded."""
        listed = self.listed.sum(axis=1)
        return np.flatnonzero(~too_many_missing(listed - self.priced.sum(axis=1), listed))

    @cached_property
    def growth(self) -> Table:
        """One plus the total return since the asset's previous price; NaN without either price."""
        return np.vstack([np.full_like(self.adjusted[:1], np.nan), self.growth_of(self.adjusted, first_row=1)])

    def growth_of(self, levels: Table, first_row: int) -> Table:
        """Each price in one of the tables over the asset's previous one, from `first_row` (at least 1) on."""
        previous = np.take_along_axis(levels, self.last_priced[first_row - 1 : -1].clip(min=0), axis=0)
        return levels[first_row:] / previous

    @cached_property
    def periods_per_year(self) -> int:
        return calendar.periods_per_year(self.dates)

    def with_signals(self, signals: Mapping[str, Signal]) -> "Panel":
        """The same prices, with these signals in place of any that it had."""
        return replace(self, signals=dict(sorted(signals.items())))

    def signal(self, name: str) -> Known:
        """What was known of a signal at each row's close. One that the panel lacks is missing throughout."""
        if name not in self.signals:
            return Known(np.broadcast_to(np.nan, self.close.shape), np.broadcast_to(True, len(self)))
        if name not in self._known:
            self._known[name] = self.signals[name].known(self.dates, self.symbols, self.priced, self.listed)
        return self._known[name]

    @cached_property
    def _known(self) -> dict[str, Known]:
        return {}

    def schedule(self, rebalance: calendar.Rebalance, delay: int, start: int = 0) -> NDArray[np.int64]:
        """(2, decisions) the rows of the decisions and of their fills. Both wait for the market to be open."""
        rows = self.full_rows[self.full_rows >= start]
        chosen = calendar.decision_rows(self.dates[rows], rebalance)
        chosen = chosen[chosen + delay < len(rows)]
        return np.stack([rows[chosen], rows[chosen + delay]])

    def day(self, row: int) -> date:
        day: date = self.dates[row].item()
        return day

    def row_from(self, day: date | None) -> int:
        """The first row on or after `day`, or the first of all."""
        day = day or self.day(0)
        if day > self.day(-1):
            raise InputError(f"{day} is after the last price, on {self.day(-1)}")
        return int(np.searchsorted(self.dates, np.datetime64(day)))

    def until(self, day: date) -> "Panel":
        """The rows up to and including `day`."""
        if day < self.day(0):
            raise InputError(f"{day} is before the first price, on {self.day(0)}")
        return self.rows(slice(int(np.searchsorted(self.dates, np.datetime64(day), side="right"))))

    def rows(self, rows: slice | NDArray[Any]) -> "Panel":
        close, adjusted, volume = self.close[rows], self.adjusted[rows], self.volume[rows]
        return Panel(self.dates[rows], self.symbols, close, adjusted, volume, self.signals)

    def select(self, symbols: Iterable[str]) -> "Panel":
        """These assets alone, on the dates when any of them has a price."""
        wanted = tuple(sorted(set(symbols)))
        if unknown := sorted(set(wanted) - set(self.symbols)):
            raise InputError(f"no prices for {some(unknown)}")
        columns = pd.Index(self.symbols).get_indexer(pd.Index(wanted))
        cells = np.ix_(np.flatnonzero(self.priced[:, columns].any(axis=1)), columns)
        close, adjusted, volume = self.close[cells], self.adjusted[cells], self.volume[cells]
        return Panel(self.dates[cells[0][:, 0]], wanted, close, adjusted, volume, self.signals)

    def widened(self, symbols: Iterable[str]) -> "Panel":
        """With empty columns for these assets, which are then never priced."""
        wanted = sorted({*self.symbols, *symbols})
        tables = (
            self.frame(each).reindex(columns=wanted).to_numpy() for each in (self.close, self.adjusted, self.volume)
        )
        return Panel(self.dates, tuple(wanted), *tables).with_signals(self.signals)  # type: ignore[arg-type]

    def frame(self, table: Table) -> pd.DataFrame:
        """One of the tables, labelled."""
        return pd.DataFrame(table, pd.DatetimeIndex(self.dates, name="date"), list(self.symbols))

    def _validate(self) -> None:
        if not self.priced.any():
            raise InputError("there are no prices")
        for symbol in self.symbols:
            if not (isinstance(symbol, str) and 0 < len(symbol) <= LONGEST_SYMBOL and symbol.isprintable()):
                raise InputError(f"{symbol!r:.80} is not a symbol: use 1 to {LONGEST_SYMBOL} printable characters")
        for table in (self.close, self.adjusted):
            if (table < 0).sum() > max(5, 0.2 * self.priced.sum()):
                raise InputError("many values are negative: these look like returns, and prices are needed")
            for row, column in np.argwhere((table < PRICE_RANGE[0]) | (table > PRICE_RANGE[1])):
                rule = "above zero" if table[row, column] <= 0 else "from {:g} to {:g}".format(*PRICE_RANGE)
                raise InputError(
                    f"{self.symbols[column]} has a price of {table[row, column]:g} on {self.day(row)}: "
                    f"prices must be {rule} (leave the cell empty if there was none)"
                )
        for row, column in np.argwhere(self.priced == np.isnan(self.adjusted)):
            raise InputError(f"{self.symbols[column]} has only one of close and adjusted close on {self.day(row)}")
