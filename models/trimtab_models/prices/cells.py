"""Dates and numbers as people write them. What can be read two ways is refused, never guessed."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trimtab_models.errors import InputError
from trimtab_models.prices.calendar import Dates

Cells = NDArray[np.object_]
DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal["point", "comma"]
Locate = Callable[[int], str]
"""Names the place in the file of a cell, from its position in the flattened array."""

TIME_OF_DAY = re.compile(r"(?:T|,?(?<!\s)\s+)\d{1,2}:\d\d.*$")
YEAR_FIRST = re.compile(r"((?:18|19|20|21)\d\d)[-/.]?(0[1-9]|1[0-2]|(?<=\D)\d(?=\D))[-/.]?([0-3]\d|(?<=\D)\d)")
YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)")
FULL_YEAR = re.compile(r"\d{4}")
YEAR_MONTH = re.compile(r"(?:19|20)\d\d-\d\d")
MONTH_NAME = re.compile(r"(?:[a-z]+,? )?(?:\d\d?[- ][a-z]{3,9}\.?[- ,]+(?:\d\d)?|[a-z]{3,9}\.? \d\d?,? \d\d)\d\d", re.I)

MISSING = ("", "-", "--", "#n/a", "#n/a n/a", "n/a", "na", "nan", "none", "null")
NOT_A_PRICE = "is a percentage: prices are needed, not returns"
DECORATION = r"[\s$€£¥'\u2019]"
NUMBER = {
    "point": r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d+)?",
    "comma": r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+|(?=,\d))(?:,\d*)?(?:[eE][-+]?\d+)?",
}


def is_date(cell: str) -> bool:
    day = TIME_OF_DAY.sub("", cell.strip())
    return any(form.fullmatch(day) for form in (YEAR_FIRST, YEAR_LAST, YEAR_MONTH, MONTH_NAME))


def parse_dates(cells: Cells, order: DateOrder | None, locate: Locate) -> Dates:
    """The day as written, whatever time and zone follow it. A bare month stands for its last day."""
    positions, distinct = pd.factorize(cells)
    days = [TIME_OF_DAY.sub("", cell.strip()) for cell in distinct]
    order = order or _date_order(days)
    dates = np.empty(len(days), "datetime64[D]")
    for index, day in enumerate(days):
        try:
            dates[index] = _in_century(_parse_day(day, order), day)
        except ValueError:
            place = locate(int((positions == index).argmax()))
            raise InputError(f"{place}: {distinct[index]!r:.60} is not a date") from None
    # Rows a year apart are what days become when 24/01/15 is read with its year last.
    if len(days) > 1 and not FULL_YEAR.search(days[0]) and np.median(np.abs(np.diff(dates).astype(int))) > 360:
        raise InputError(f"{days[0]} may have its year first: write years in four digits")
    return dates[positions]


def _date_order(days: list[str]) -> DateOrder:
    pairs = {day: (int(found[1]), int(found[2])) for day in days if (found := YEAR_LAST.fullmatch(day))}
    day_first, month_first = (any(pair[side] > 12 for pair in pairs.values()) for side in (0, 1))
    if day_first == month_first and (unclear := [day for day, (a, b) in pairs.items() if a != b]):
        raise InputError(f"{unclear[0]} may have its day or its month first: give --date-order dmy or mdy")
    return "dmy" if day_first else "mdy"


def _parse_day(day: str, order: DateOrder) -> date:
    if found := YEAR_FIRST.fullmatch(day):
        return date(*map(int, found.groups()))
    if found := YEAR_LAST.fullmatch(day):
        first, second, year = map(int, found.groups())
        year += 2000 * (len(found[3]) == 2)
        return date(year, second, first) if order == "dmy" else date(year, first, second)
    if YEAR_MONTH.fullmatch(day):
        return pd.Period(day).end_time.date()
    if MONTH_NAME.fullmatch(day):
        return pd.to_datetime(day, dayfirst=True).date()
    raise ValueError(day)


def _in_century(parsed: date, written: str) -> date:
    """A year of two digits is never in the future."""
    if not FULL_YEAR.search(written) and parsed.year > datetime.now(UTC).year + 1:
        parsed = parsed.replace(year=parsed.year - 100)
    if not 1800 <= parsed.year < 2200:
        raise ValueError(written)
    return parsed


def parse_numbers(
    cells: Cells, mark: DecimalMark | None, comma_separated: bool, locate: Locate, percentage: str = NOT_A_PRICE
) -> NDArray[np.float64]:
    """NaN where a cell is empty or says that there is no value. `percentage` is why a % sign is refused."""
    # In a file whose columns are split by commas, 1.234 is never a thousand and more.
    if mark == "point" or (mark is None and comma_separated):
        try:
            return np.where(cells == "", "nan", cells).astype(float)
        except ValueError:
            pass
    text = pd.Series(cells.ravel(), dtype=str).str.strip()
    text = text[~text.str.lower().isin(MISSING)].str.replace(DECORATION, "", regex=True)
    misfits = {form: text[~text.str.fullmatch(pattern)] for form, pattern in NUMBER.items() if mark in (None, form)}
    form = min(misfits, key=lambda form: len(misfits[form]))
    for position in misfits[form].index:
        cause = percentage if "%" in text[position] else "is not a number"
        raise InputError(f"{locate(position)}: {cells.flat[position]!r:.60} {cause}")
    if mark is None and misfits["comma"].empty and misfits["point"].empty:
        for position in text.index[text.str.contains("," if comma_separated else "[.,]")]:
            cause = "may hold a decimal mark or a thousands mark: give --decimal point or comma"
            raise InputError(f"{locate(position)}: {text[position]} {cause}")
    text = text.str.replace(",", "") if form == "point" else text.str.replace(".", "").str.replace(",", ".")
    numbers = np.full(cells.size, np.nan)
    numbers[text.index] = text.to_numpy(object).astype(float)
    return numbers.reshape(cells.shape)
