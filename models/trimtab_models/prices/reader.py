"""Reads price files: wide, long, or one asset each."""

from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trimtab_models.errors import InputError, some
from trimtab_models.prices.cells import DateOrder, DecimalMark, parse_dates, parse_numbers
from trimtab_models.prices.layout import Column, find_layout
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.sheet import Sheet
from trimtab_models.spreadsheet import from_text

LARGEST_PANEL = 50_000_000
LARGE_MOVE = 1.8


class PriceFile(NamedTuple):
    name: str
    content: bytes

    @classmethod
    def open(cls, path: Path | str) -> "PriceFile":
        return cls(Path(path).name, Path(path).read_bytes())


class Hints(NamedTuple):
    """What settles a file that can be read in two ways."""

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    price_column: str | None = None


def read_prices(files: Iterable[PriceFile], hints: Hints | None = None) -> Panel:
    """One panel from all the files. A price may be given twice only if both agree."""
    quotes = []
    for file in files:
        try:
            quotes.append(_read_quotes(file, hints or Hints()))
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from None
    return _to_panel(pd.concat(quotes, ignore_index=True))


def notes_on(panel: Panel) -> list[str]:
    """What a person should know about these prices before relying on them."""
    symbols = np.array(panel.symbols)
    first, last = panel.priced.argmax(axis=0), panel.last_priced[-1]
    gaps = last - first + 1 - panel.priced.sum(axis=0)
    jumps = np.abs(np.log(panel.growth)) > np.log(LARGE_MOVE)
    findings = {
        "Start late": [f"{symbols[i]} ({panel.day(first[i])})" for i in np.flatnonzero(first)],
        "End early": [f"{symbols[i]} ({panel.day(last[i])})" for i in np.flatnonzero(last < len(panel) - 1)],
        "Rows without a price, left empty": [f"{symbols[i]} ({gaps[i]})" for i in np.flatnonzero(gaps)],
        "Very large moves, to check for a split or a bad price": [
            f"{symbols[i]} ({panel.growth[row, i] - 1:+.0%} on {panel.day(row)})" for row, i in np.argwhere(jumps)
        ],
    }
    notes = [f"{finding}: {some(cases)}." for finding, cases in findings.items() if cases]
    if not np.array_equal(panel.close, panel.adjusted, equal_nan=True):
        notes.append("Returns come from the adjusted close, and orders are sized on the close.")
    return notes


def _read_quotes(file: PriceFile, hints: Hints) -> pd.DataFrame:
    """A row for each price in the file: date, symbol, close, adjusted, volume."""
    sheet = Sheet(file.name, file.content)
    layout = find_layout(sheet.headers, PurePath(file.name.removesuffix(".gz")).stem, hints.price_column)
    prices = [column for column in layout.columns if column.field != "volume"]
    volumes = [column for column in layout.columns if column.field == "volume"]
    named_by_row = [] if layout.symbol_position is None else [layout.symbol_position]
    lines, cells = sheet.take([column.position for column in (*prices, *volumes)] + named_by_row)
    if not lines:
        raise InputError("there are no prices")
    dates = parse_dates(cells[:, 0], hints.date_order, lambda row: f"line {lines[row]}")

    def locate(cell: int) -> str:
        return f"line {lines[cell // len(prices)]}, column {sheet.headers[-1][prices[cell % len(prices)].position]}"

    try:
        numbers = parse_numbers(cells[:, 1 : 1 + len(prices)], hints.decimal, sheet.separator == ",", locate)
    except InputError as error:
        advice = "; if the columns are not one asset each, name the price with --price-column" if layout.wide else ""
        raise InputError(f"{error}{advice if 'not a number' in str(error) else ''}") from None
    if layout.wide and _looks_like_bars(numbers):
        raise InputError("its columns look like one asset's open, high, low and close: name one with --price-column")
    # Volume sets no price, so a form such as 1.2M counts as unknown rather than refusing the file.
    volume_cells = pd.Series(cells[:, 1 + len(prices) :][:, : len(volumes)].ravel(), dtype=str)
    volume = pd.to_numeric(volume_cells.mask(volume_cells.str.fullmatch(r"\d{1,3}\.\d{3}")), errors="coerce")
    values = np.hstack([numbers, volume.to_numpy(float).reshape(len(lines), -1)])

    symbols, fields = _by_field([*prices, *volumes], values)
    quotes = pd.DataFrame({"date": dates.repeat(len(symbols)), **fields})
    if named_by_row:
        positions, names = pd.factorize(cells[:, -1])
        quotes["symbol"] = np.array([from_text(name.strip()) for name in names], dtype=object)[positions]
    else:
        quotes["symbol"] = np.tile(np.array(symbols, dtype=object), len(lines))
    return quotes.dropna(subset=["close", "adjusted"], how="all")


def _by_field(columns: list[Column], values: NDArray[np.float64]) -> tuple[list[str], dict[str, NDArray[np.float64]]]:
    """The symbols, and each field's (rows, symbols) values, flattened. A lone price serves as both kinds."""
    symbols = list(dict.fromkeys(column.symbol for column in columns))
    padded = np.hstack([values, np.full((len(values), 1), np.nan)])
    sources = {"close": ("close", "adjusted"), "adjusted": ("adjusted", "close"), "volume": ("volume",)}
    filled: dict[tuple[str, str], int] = {
        (column.symbol, column.field): index
        for index, column in enumerate(columns)
        if not np.isnan(values[:, index]).all()
    }
    return symbols, {
        field: padded[:, [next((filled[s, f] for f in order if (s, f) in filled), -1) for s in symbols]].ravel()
        for field, order in sources.items()
    }


def _looks_like_bars(numbers: NDArray[np.float64]) -> bool:
    """Whether two columns that keep changing places always lie between two others, as open and close do."""
    numbers = numbers[~np.isnan(numbers).any(axis=1)]
    if len(numbers) < 20 or not 4 <= numbers.shape[1] <= 12:
        return False
    below = (numbers[:, :, None] <= numbers[:, None, :]).mean(axis=0) > 0.98
    swaps = (np.abs(np.diff(np.sign(numbers[:, :, None] - numbers[:, None, :]), axis=0)) == 2).mean(axis=0)
    return any((below[a] & below[b]).any() and (below[:, a] & below[:, b]).any() for a, b in np.argwhere(swaps > 0.25))


def _to_panel(quotes: pd.DataFrame) -> Panel:
    if quotes.empty:
        raise InputError("there are no prices")
    rows, dates = pd.factorize(quotes["date"])
    columns, symbols = pd.factorize(quotes["symbol"])
    if len(dates) * len(symbols) > LARGEST_PANEL:
        raise InputError(f"{len(dates)} dates by {len(symbols)} symbols is more than {LARGEST_PANEL:,} cells")
    frames = {}
    for field in ("close", "adjusted", "volume"):
        given = quotes[field].to_numpy()
        known = ~np.isnan(given)
        table = np.full((len(dates), len(symbols)), np.nan)
        table[rows[known], columns[known]] = given[known]
        for clash in np.flatnonzero(known & (table[rows, columns] != given) & (field != "volume")):
            raise InputError(
                f"{symbols[columns[clash]]} has two prices on {dates[rows[clash]]:%Y-%m-%d}: "
                f"{given[clash]} and {table[rows[clash], columns[clash]]} "
                "(duplicate dates must agree, unless a column headed symbol tells assets apart)"
            )
        frames[field] = pd.DataFrame(table, dates, symbols)
    return Panel.from_frames(**frames)
