"""A user's own dated series, and what was known of it on each day."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trimtab_models.errors import InputError
from trimtab_models.prices.calendar import Dates, days_of

Scope = Literal["market", "asset"]
Observations: TypeAlias = "pd.DataFrame | pd.Series[float]"
"""Indexed by date. A series is market-wide, and a frame has a column per symbol."""

MOST_SIGNALS = 50
MOST_DAYS = 3660
LARGEST_VALUE = 1e30
# The longest typical gap between observations, and the maximum age that goes with it, in days.
MAX_AGES = ((4, 7), (10, 14), (20, 28), (35, 45), (70, 90), (100, 135), (200, 275), (400, 550))
SPACING_GAPS = 12
DROPPED_AFTER = 2
"""An asset is no longer covered once its last value is older than this many maximum ages, or weeks if longer."""


class Known(NamedTuple):
    """A signal as it was known at each row's close. The arrays are read-only."""

    values: NDArray[np.float64]
    """(rows, assets), NaN where there is no current value."""
    missing: NDArray[np.bool_]
    """(rows,): no listed asset has a current value, or that of a priced and still covered one has gone stale."""


@dataclass(frozen=True)
class SignalSummary:
    name: str
    scope: Scope
    lag_days: int
    max_age_days: int
    first: date
    last: date
    observations: int
    lowest: float
    highest: float

    def __str__(self) -> str:
        return (
            f"Signal {self.name} ({'per asset' if self.scope == 'asset' else 'market-wide'}): "
            f"{self.observations} values from {self.lowest:g} to {self.highest:g}, dated {self.first} to {self.last}; "
            f"in days, lag {self.lag_days} and maximum age {self.max_age_days}."
        )


@dataclass(frozen=True, eq=False)
class Signal:
    """An observation is known from `lag_days` after its date, and stays current for `max_age_days` after that.

    Dates ascend and symbols are sorted. `values` is (dates, symbols), NaN where nothing was observed.
    A market-wide signal has no symbols and one column.
    """

    dates: Dates
    symbols: tuple[str, ...]
    values: NDArray[np.float64]
    lag_days: int
    max_age_days: int

    @classmethod
    def from_frame(cls, observations: Observations, lag_days: int, max_age_days: int | None = None) -> "Signal":
        """A series is market-wide, and a frame has a column per symbol. The maximum age defaults from the spacing."""
        frame = pd.DataFrame(observations)
        if not isinstance(frame.index, pd.DatetimeIndex) or frame.index.hasnans:
            raise InputError("the index must be dates")
        if per_asset := isinstance(observations, pd.DataFrame):
            if not all(isinstance(symbol, str) for symbol in frame.columns):
                raise InputError("the columns must be symbols")
            frame = frame.sort_index(axis=1)
        frame = frame.dropna(how="all").dropna(how="all", axis=1).sort_index()
        if frame.empty:
            raise InputError("there are no values")
        dates = days_of(frame)
        try:
            values = frame.to_numpy(float, copy=True, na_value=np.nan)
        except (TypeError, ValueError):
            raise InputError("the values must be numbers") from None
        symbols = tuple(frame.columns) if per_asset else ()
        for row, column in np.argwhere(np.abs(values) > LARGEST_VALUE):
            raise InputError(
                f"the value{f' for {symbols[column]}' if symbols else ''} on {dates[row]} is {values[row, column]:g}: "
                f"values must be within ±{LARGEST_VALUE:g} (leave the cell empty if there was none)"
            )
        lag_days = _days("lag", lag_days)
        max_age_days = _usual_max_age(dates, values) if max_age_days is None else _days("maximum age", max_age_days)
        return cls(dates, symbols, values, lag_days, max_age_days)

    @property
    def scope(self) -> Scope:
        return "asset" if self.symbols else "market"

    @cached_property
    def observed(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.values)

    def frame(self) -> pd.DataFrame:
        """The values, labelled. A market-wide signal's one column is headed by the empty string."""
        return pd.DataFrame(self.values, pd.DatetimeIndex(self.dates, name="date"), list(self.symbols) or [""])

    def summary(self, name: str) -> SignalSummary:
        first, last, given = self.dates[0].item(), self.dates[-1].item(), self.values[self.observed]
        lowest, highest = float(given.min()), float(given.max())
        return SignalSummary(
            name, self.scope, self.lag_days, self.max_age_days, first, last, len(given), lowest, highest
        )

    def known(
        self, dates: Dates, symbols: tuple[str, ...], priced: NDArray[np.bool_], listed: NDArray[np.bool_]
    ) -> Known:
        """On the rows and assets of a panel. `Panel.signal` calls this, and keeps the answer."""
        columns = pd.Index(self.symbols).get_indexer(pd.Index(symbols)) if self.symbols else np.zeros(1, int)
        published = self.dates.astype(np.int64) + self.lag_days
        days = dates.astype(np.int64)
        rows = np.searchsorted(published, days, side="right") - 1
        latest = self._last_observed[rows][:, columns]
        seen = (latest >= 0) & (rows >= 0)[:, None] & (columns >= 0)
        age = days[:, None] - published[latest]
        current = seen & (age <= self.max_age_days)
        stale = seen & ~current & (age <= DROPPED_AFTER * max(self.max_age_days, 7))
        missing = np.asarray(~(current & listed).any(axis=1) | (stale & priced).any(axis=1))
        missing.flags.writeable = False
        return Known(np.broadcast_to(np.where(current, self.values[latest, columns], np.nan), priced.shape), missing)

    @cached_property
    def _last_observed(self) -> NDArray[np.int32]:
        """The latest row up to each row on which the column has a value; -1 before its first."""
        rows = np.arange(len(self.dates), dtype=np.int32)[:, None]
        return np.maximum.accumulate(np.where(self.observed, rows, np.int32(-1)), axis=0)


def _days(what: str, days: int) -> int:
    if not isinstance(days, int | np.integer) or not 0 <= days <= MOST_DAYS:
        raise InputError(f"the {what} must be a whole number of days from 0 to {MOST_DAYS}, and is {days!r}")
    return int(days)


def _usual_max_age(dates: Dates, values: NDArray[np.float64]) -> int:
    """Gaps are each column's own, since companies report on different days.

    The first gaps and the last must agree, so that later observations cannot change the answer unnoticed.
    """
    gaps = [np.diff(dates[~np.isnan(column)]).astype(int) for column in values.T]
    if not any(map(len, gaps)):
        raise InputError("one observation does not show how often the signal is published: give its maximum age")
    ends = (slice(SPACING_GAPS), slice(-SPACING_GAPS, None))
    early, late = (np.median(np.concatenate([own[end] for own in gaps])) for end in ends)
    first, last = (next((age for longest, age in MAX_AGES if gap <= longest), None) for gap in (early, late))
    if first is None or first != last:
        raise InputError(
            f"observations are about {early:.0f} days apart at first and {late:.0f} at the end, "
            "which is no usual rhythm: give the signal's maximum age"
        )
    return first
