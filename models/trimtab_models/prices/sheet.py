"""Finds a table of dated rows in a file: its headers, date column and rows."""

import re
from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from operator import itemgetter

import numpy as np

from trimtab_models.errors import InputError
from trimtab_models.prices.cells import TIME_OF_DAY, Cells, is_date
from trimtab_models.prices.files import HEAD_ROWS, Row, Text
from trimtab_models.prices.limits import LONGEST_HEADER

DATE_HEADER = re.compile(r"(trade|price|data|nav)?[ _]?date", re.IGNORECASE)
ROW_NUMBER = re.compile(r"#|id|index|no\.?|row|unnamed: 0", re.IGNORECASE)


class Sheet:
    def __init__(self, text: Text) -> None:
        self.text, self.separator, self._rows = text.content, text.separator, text.rows()
        rows = list(islice(self._rows, HEAD_ROWS))
        self.date_position, first = _find_dates(rows)
        self._rows = chain(rows[first:], self._rows)
        self.headers = self._headers(rows[:first], rows[first][0])
        self.width = len(rows[first][1])
        self.unnamed = [at for at in range(self.date_position + 1, self.width) if at not in self.headers[-1]]
        if max(self.headers[-1]) >= self.width:
            raise InputError(f"line {rows[first][0]} has fewer cells than the header")

    def take(self, positions: list[int]) -> tuple[Sequence[int], Cells]:
        """Each data row's line number, and (rows, 1 + positions) its date and these cells. Call it once."""
        pick, lines, picked = itemgetter(self.date_position, *positions), array("L"), list[str]()
        footer, date, seen = None, -1 - len(positions), dict[str, str]()
        for line, cells in self._rows:
            if not any(cells[1:]) and not is_date(cells[0]):
                footer = footer or (line, cells[0])
                continue
            if footer:
                raise InputError(f"line {footer[0]}: {footer[1]!r:.60} is not a row of prices")
            if len(cells) != self.width:
                raise InputError(f"line {line} has {len(cells)} cells, and the rows before it have {self.width}")
            if self.unnamed and any(cells[at].strip() for at in self.unnamed):
                raise InputError(f"line {line} has a value in a column that has no header")
            lines.append(line)
            picked += pick(cells)
            # A long file repeats each date, and each symbol, which comes last, thousands of times.
            for at in (date, -1):
                picked[at] = seen.setdefault(picked[at], picked[at])
        return lines, np.array(picked, dtype=object).reshape(len(lines), 1 + len(positions))

    def _headers(self, rows: list[Row], first_line: int) -> list[dict[int, str]]:
        """The filled cells, by position and without the date's, of each row above the data that has any."""
        headers, label = [], ""
        for _, cells in rows:
            filled = {at: cell.strip() for at, cell in enumerate(cells) if cell.strip()}
            filled = {
                at: cell for at, cell in filled.items() if at >= self.date_position or not ROW_NUMBER.fullmatch(cell)
            }
            if filled.keys() - {self.date_position}:
                label = filled.pop(self.date_position, "")
                headers.append(filled)
        if not headers:
            raise InputError(f"there is no header above line {first_line}")
        if len(longest := max(headers[-1].values(), key=len)) > LONGEST_HEADER:
            raise InputError(f"the header {longest!r:.60} has more than {LONGEST_HEADER} characters")
        if any(map(str.isdigit, label)):
            raise InputError(f"above line {first_line}, {label!r:.60} is neither a date nor a header")
        return headers


def _find_dates(rows: list[Row]) -> tuple[int, int]:
    """The position of the dates (headed date, or else the most of them), and the index of the first row of data."""
    found = [
        (index, position)
        for index, (_, cells) in enumerate(rows)
        for position, cell in enumerate(cells[:20])
        if len(cells) > 1 and is_date(cell)
    ]
    if not found:
        raise InputError("no column of dates, such as 2024-01-31, was found" if rows else "it is empty")
    counts = Counter(position for _, position in found)
    headed = {at for _, cells in rows for at, cell in enumerate(cells) if DATE_HEADER.fullmatch(cell.strip())}
    position = max(counts, key=lambda at: (at in headed and 2 * counts[at] > max(counts.values()), counts[at], -at))
    dated = [index for index, at in found if at == position]
    last = rows[dated[-1]][1]
    days = {TIME_OF_DAY.sub("", last[at]) for at in counts if counts[at] >= counts[position] and at < len(last)}
    if len(days) > 1 and len(dated) > 1 and position not in headed:
        raise InputError("several columns hold dates: head the one that dates the prices as date")
    # A title line may hold a date too, but no figures.
    with_figures = (i for i in dated if sum(any(map(str.isdigit, cell)) for cell in rows[i][1]) > 1)
    first = next(with_figures, dated[0])
    while first - 1 in dated:
        first -= 1
    return position, first
