"""Reads signal files: a column per market-wide signal, a column per asset, or a row per asset and date."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from trimtab_models.errors import InputError, some
from trimtab_models.prices.calendar import Dates
from trimtab_models.prices.cells import Cells, DecimalMark, Locate, is_date, parse_dates, parse_numbers
from trimtab_models.prices.files import File, Hints, Text, read_each
from trimtab_models.prices.limits import MOST_CELLS
from trimtab_models.prices.panel import LONGEST_SYMBOL, Table
from trimtab_models.prices.quotes import symbols_by_row
from trimtab_models.prices.sheet import Sheet
from trimtab_models.prices.signal_layout import find_signal_layout, refuse_misspellings
from trimtab_models.prices.signals import MOST_SIGNALS, Observations

SPECIAL_MARKS = "%(\u2212"


class SignalReading(NamedTuple):
    observations: dict[str, Observations]
    """By the signal's name."""
    notes: list[str]
    """What was left out in reading, or could have been meant otherwise."""


def read_signals(files: Iterable[File], symbols: Iterable[str], hints: Hints = Hints()) -> SignalReading:
    """`symbols` are those with prices. A value may be given twice only if both agree."""
    observations: dict[str, Observations] = {}
    notes, priced = list[str](), frozenset(symbols)

    def read(text: Text) -> None:
        found, findings = _read_file(text, priced, hints)
        for name, values in found:
            _require_printable(name, "a signal")
            if name in observations:
                raise InputError(f"a signal named {name} was read already: join the two, or rename one")
            refuse_misspellings([name], observations, "signal")
            observations[name] = values
            if sum(each.size for each in observations.values()) > MOST_CELLS:
                raise InputError(f"the signals would fill more than {MOST_CELLS:,} cells")
        notes.extend(f"{text.place}: {finding}: {some(cases, 12)}." for finding, cases in findings.items() if cases)

    read_each(files, hints, read)
    return SignalReading(observations, notes)


def _read_file(
    text: Text, symbols: Collection[str], hints: Hints
) -> tuple[list[tuple[str, Observations]], dict[str, list[str]]]:
    """Its signals, by name, and the cases of each finding."""
    sheet, stem = Sheet(text), text.stem
    layout = find_signal_layout(sheet.headers, stem, symbols)
    names, headers = list(layout.names.values()), np.array([sheet.headers[-1][at] for at in layout.names], object)
    if not layout.wide and len(names) > MOST_SIGNALS:
        raise InputError(f"its {len(names)} columns are not symbols with prices, and are too many to be signals")
    named_by_row = [] if layout.symbol_position is None else [layout.symbol_position]
    row_numbers = [at for at in range(sheet.date_position) if at not in sheet.headers[-1] and not named_by_row]
    lines, cells = sheet.take([*layout.names, *named_by_row, *row_numbers])
    for at, column in zip(row_numbers, cells[:, 1 + len(names) :].T, strict=False):
        if any(cell in symbols and not cell.isdigit() for cell in column) or all(cell in symbols for cell in column):
            raise InputError(f"column {at + 1} holds symbols: head it symbol")
    dates = parse_dates(cells[:, 0], hints.date_order, lambda row: f"line {lines[row]}")
    written = cells[:, 1 : 1 + len(names)]
    for header, column in zip(headers, written.T, strict=True):
        if any(column) and all(is_date(cell) for cell in column if cell):
            raise InputError(f"the column {header} holds dates too: keep only the dates that the lag counts from")

    def locate(cell: int) -> str:
        return f"line {lines[cell // len(names)]}, column {headers[cell % len(names)]}"

    numbers, percentages = _values(written, sheet, hints.decimal, locate, one_signal=layout.wide)
    findings = {
        "columns not used": layout.unused,
        "percentages were read as fractions, 5% as 0.05, in": list(headers[percentages]),
        "a dash was read as no value, not as zero, in": list(headers[(written == "-").any(axis=0)]),
    }
    found: list[tuple[str, Observations]]
    if layout.wide:
        assets = np.tile(np.array(names, dtype=object), len(dates))
        found = [(stem, _table(stem, dates.repeat(len(names)), assets, numbers.ravel()))]
    elif named_by_row:
        assets = symbols_by_row(cells[:, -1], lines)
        unknown = findings["left out, for having no prices"] = sorted(set(assets).difference(symbols))
        for symbol in unknown:
            _require_printable(symbol, "an asset")
        refuse_misspellings(unknown, symbols, "symbol")
        if not (kept := ~pd.Index(assets).isin(unknown)).any():
            raise InputError(f"none of its symbols has prices: {some(unknown)}")
        room = MOST_CELLS // len(names)
        found = [(n, _table(n, dates[kept], assets[kept], numbers[kept, at], room)) for at, n in enumerate(names)]
    else:
        nobody = np.full(len(dates), "", dtype=object)
        found = [(name, _table(name, dates, nobody, numbers[:, at])[""]) for at, name in enumerate(names)]
    empty = findings["left out, for having no values"] = [name for name, own in found if own.isna().to_numpy().all()]
    if len(empty) == len(found):
        raise InputError("there are no values")
    return [(name, own) for name, own in found if name not in empty], findings


def _require_printable(name: str, what: str) -> None:
    if not (0 < len(name) <= LONGEST_SYMBOL and name.isprintable()):
        raise InputError(f"{name!r:.80} cannot name {what}: use 1 to {LONGEST_SYMBOL} printable characters")


def _values(
    cells: Cells, sheet: Sheet, mark: DecimalMark | None, locate: Locate, *, one_signal: bool
) -> tuple[Table, list[int]]:
    """The numbers, and the columns of percentages. Unlike prices, they may be written 5%, (5) or \u22125."""
    # FRED writes a full stop where it has no value.
    cells = np.where(cells == ".", "", cells)
    percent = np.zeros(cells.shape, bool)
    if any(special in sheet.text for special in SPECIAL_MARKS):
        text = pd.Series(cells.ravel(), dtype=str).str.strip().str.replace("\u2212", "-")
        text = text.str.replace(r"^\((.*\d.*)\)$", r"-\1", regex=True)
        percent = text.str.contains(r"\d\s*%$").to_numpy(bool).reshape(cells.shape)
        cells = text.mask(percent.ravel(), text.str.removesuffix("%")).to_numpy(object).reshape(cells.shape)
    try:
        numbers = parse_numbers(cells, mark, sheet.separator == ",", locate, percentage="is not a number")
    except InputError as error:
        advice = "; each column must hold numbers, or be headed symbol" if "not a number" in str(error) else ""
        raise InputError(f"{error}{advice}") from None
    for cell in np.flatnonzero(np.isinf(numbers)):
        raise InputError(f"{locate(int(cell))}: {cells.flat[cell]!r:.60} is infinite: leave the cell empty instead")
    for cell in np.flatnonzero(percent.any(axis=None if one_signal else 0) & ~percent & (np.abs(numbers) > 0)):
        raise InputError(f"{locate(int(cell))}: {cells.flat[cell]} has no % sign, and other values of the signal do")
    return np.where(percent, numbers / 100, numbers), np.flatnonzero(percent.any(axis=0)).tolist()


def _table(name: str, dates: Dates, assets: Cells, values: Table, room: int = MOST_CELLS) -> pd.DataFrame:
    """A row per date and a column per asset, from one of each for every value."""
    (rows, days), (columns, symbols) = pd.factorize(dates), pd.factorize(assets)
    if len(days) * len(symbols) > room:
        raise InputError(f"its signals would fill more than {MOST_CELLS:,} cells")
    given, table = ~np.isnan(values), np.full((len(days), len(symbols)), np.nan)
    table[rows[given], columns[given]] = values[given]
    for clash in np.flatnonzero(given & (table[rows, columns] != values)):
        whose = f" for {assets[clash]}" if assets[clash] else ""
        raise InputError(
            f"{name} has two values{whose} on {dates[clash]}: {values[clash]} and {table[rows[clash], columns[clash]]} "
            "(duplicate dates must agree, unless a column headed symbol tells assets apart)"
        )
    return pd.DataFrame(table, pd.DatetimeIndex(days), symbols)
