"""What the dates of a panel say about its rhythm."""

from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trimtab_models.errors import InputError

Dates = NDArray[np.datetime64]
Rebalance = Literal["daily", "weekly", "monthly"]

# The longest typical gap between rows, in days, for each number of rows a year.
SLOW_BARS = ((10, 52), (20, 26), (45, 12), (135, 4), (270, 2))


def days_of(frame: pd.DataFrame) -> Dates:
    """The days, as written, of a frame that has dates as its index and symbols as its columns. None may repeat."""
    days = pd.DatetimeIndex(frame.index).tz_localize(None).to_numpy().astype("datetime64[D]")
    if frame.columns.has_duplicates or len(np.unique(days)) < len(days):
        raise InputError("a date or a symbol appears twice")
    return days


def periods_per_year(dates: Dates) -> int:
    """252 for weekdays, 365 where both weekend days trade, else 52, 26, 12, 4, 2 or 1."""
    gap = np.median(np.diff(dates).astype(int)) if len(dates) > 1 else 1
    if gap > 4:
        return next((periods for longest, periods in SLOW_BARS if gap <= longest), 1)
    weekday_shares = np.bincount(_days_from_monday(dates) % 7, minlength=7) / len(dates)
    return 365 if weekday_shares[5:].min() > 1 / 14 else 252


def require_one_rhythm(dates: Dates) -> None:
    """Yearly figures would be wrong by a large factor if, say, monthly bars ran into daily ones."""
    years, periods = int((dates[-1] - dates[0]).astype(int)) / 365.25, periods_per_year(dates)
    if years > 1 and not periods / 2 <= (len(dates) - 1) / years <= 2 * periods:
        raise InputError(
            f"the dates mix bars of different lengths, or have long holes: most suggest {periods} rows a year, "
            f"and there are {len(dates) / years:.0f}"
        )


def decision_rows(dates: Dates, rebalance: Rebalance) -> NDArray[np.int64]:
    """The first row, and then the first of each day, ISO week or month."""
    period = {"daily": dates, "weekly": _days_from_monday(dates) // 7, "monthly": dates.astype("datetime64[M]")}
    return np.unique(period[rebalance], return_index=True)[1].astype(np.int64)


def cash_levels(dates: Dates, rate: float) -> NDArray[np.float64]:
    """What 1 of cash has grown to on each date, at a yearly rate that compounds by the calendar day."""
    return np.asarray((1 + rate) ** ((dates - dates[0]).astype(np.float64) / 365))


def stride_of(periods_per_year: int, rebalance: Rebalance) -> int:
    """The usual number of rows from one decision to the next."""
    return max(1, round(periods_per_year / {"daily": 365, "weekly": 52, "monthly": 12}[rebalance]))


def trading_days_since(day: date, today: date, *, weekends_trade: bool) -> int:
    """Trading days after `day`, up to and including `today`. Holidays are unknown, so they count."""
    first, end = np.datetime64(day) + 1, np.datetime64(today) + 1
    return max(0, int(np.busday_count(first, end, weekmask="1111111" if weekends_trade else "1111100")))


def _days_from_monday(dates: Dates) -> NDArray[np.int64]:
    return (dates - np.datetime64("1970-01-05")).astype(np.int64)
