"""Finds a table of records, such as positions or trades, among the title lines and small print of an export."""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal

import numpy as np

from trimtab_models.errors import InputError, some
from trimtab_models.prices.cells import DecimalMark, parse_numbers
from trimtab_models.prices.files import Row, Text
from trimtab_models.prices.layout import key
from trimtab_models.prices.limits import LONGEST_HEADER, MOST_RECORDS
from trimtab_models.spreadsheet import from_text

UNIT = re.compile(r"\s*\(.*\)$")
BRACKETED = re.compile(r"^([^\w(]*)\((.*)\)$")


class Records:
    """`fields` gives each field's possible headers, by their `key`. Earlier ones win."""

    def __init__(
        self, text: Text, fields: Mapping[str, Sequence[str]], required: Collection[str], mark: DecimalMark | None
    ) -> None:
        self.mark, self.comma_separated = mark, text.separator == ","
        if max(map(text.content.count, "\r\n")) > MOST_RECORDS:
            raise InputError(f"it has more than {MOST_RECORDS:,} lines")
        rows = text.rows()
        for _, self.headers in rows:
            self.positions = _positions(self.headers, fields)
            if self.positions.keys() >= set(required):
                break
        else:
            needed = " and ".join(f"one headed {fields[name][0]}" for name in required)
            raise InputError(f"no row of headers was found: it needs columns, {needed}")
        self.rows: list[Row] = []
        aside = None
        for line, cells in rows:
            # Small print is a lone cell of words. A lone symbol is a record that lacks its figures.
            if len(filled := [cell for cell in cells if cell.strip()]) < 2 and len("".join(filled).split()) != 1:
                aside = aside or (line if filled and self.rows else None)
            elif aside or _positions(cells, fields).keys() >= set(required):
                raise InputError(f"line {aside or line} starts another section or table: keep one in the file")
            elif any(cell.strip() for cell in cells[len(self.headers) :]):
                raise InputError(f"line {line} has more cells than the header: put numbers with commas in quotes")
            else:
                self.rows.append((line, cells))
        self.lines = [line for line, _ in self.rows]

    def unused(self, pattern: str) -> dict[int, str]:
        """The headers, by position, that no field has and whose `key` holds the pattern."""
        free = (each for each in enumerate(self.headers) if each[0] not in self.positions.values())
        return {position: header for position, header in free if re.search(pattern, key(header))}

    def texts(self, field: str) -> list[str]:
        """Empty where the column or the cell is absent."""
        return self.column(self.positions.get(field, -1))

    def column(self, position: int) -> list[str]:
        return [from_text(cells[position].strip()) if 0 <= position < len(cells) else "" for _, cells in self.rows]

    def numbers(self, *fields: str, percent: bool = False) -> list[list[Decimal | None]]:
        """A list for each field. They are read together, since any cell may show which the decimal mark is."""
        cells = np.array(
            [[BRACKETED.sub(r"-\2", cell).replace("\u2212", "-") for cell in self.texts(field)] for field in fields],
            object,
        )

        def locate(cell: int) -> str:
            field, row = divmod(cell, len(self.rows))
            return f"line {self.lines[row]}, column {self.headers[self.positions[fields[field]]]}"

        signs = np.vectorize(lambda cell: percent and cell.endswith("%"), [bool])(cells)
        cells[signs] = [cell.removesuffix("%") for cell in cells[signs]]
        found = parse_numbers(cells, self.mark, self.comma_separated, locate, percentage="is not an amount")
        found[signs] /= 100
        for cell in np.flatnonzero(np.abs(found) > 1e15).tolist():
            raise InputError(f"{locate(cell)}: {cells.flat[cell]!r:.60} is too large")
        return [[None if np.isnan(number) else Decimal(repr(number)) for number in row] for row in found.tolist()]


def _positions(headers: list[str], fields: Mapping[str, Sequence[str]]) -> dict[str, int]:
    keys, found = [key(UNIT.sub("", header.strip()[:LONGEST_HEADER])) for header in headers], {}
    for field, names in fields.items():
        if name := next((name for name in names if name in keys), None):
            if keys.count(name) > 1:
                twins = some(header for header, own in zip(headers, keys, strict=True) if own == name)
                raise InputError(f"more than one column could be the {field}: {twins}")
            found[field] = keys.index(name)
    return found
