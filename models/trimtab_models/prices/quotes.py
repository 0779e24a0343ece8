"""Reads one price file into quotes: a row for each price, with its date and symbol."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trimtab_models.errors import InputError
from trimtab_models.prices.cells import Cells, parse_dates, parse_numbers
from trimtab_models.prices.files import Hints, Text
from trimtab_models.prices.layout import Column, find_layout
from trimtab_models.prices.sheet import Sheet
from trimtab_models.spreadsheet import from_text


def read_quotes(text: Text, hints: Hints) -> tuple[pd.DataFrame, list[str]]:
    """Date, symbol, close, adjusted and volume for each cell, empty ones too; and the headers that went unused."""
    sheet = Sheet(text)
    layout = find_layout(sheet.headers, text.stem, hints.price_column)
    prices = [column for column in layout.columns if column.field != "volume"]
    volumes = [column for column in layout.columns if column.field == "volume"]
    named_by_row = [] if layout.symbol_position is None else [layout.symbol_position]
    lines, cells = sheet.take([column.position for column in (*prices, *volumes)] + named_by_row)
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
    grouped = volume_cells.str.fullmatch(r"\d{1,3}([.,]\d{3}){2,}" + r"|\d{1,3},\d{3}" * (sheet.separator == ","))
    volume_cells = volume_cells.mask(grouped, volume_cells[grouped].str.replace("[.,]", "", regex=True))
    volume = pd.to_numeric(volume_cells.mask(volume_cells.str.fullmatch(r"\d{1,3}\.\d{3}")), errors="coerce")
    values = np.hstack([numbers, volume.to_numpy(float).reshape(len(lines), -1)])

    symbols, fields = _by_field([*prices, *volumes], values)
    quotes = pd.DataFrame({"date": dates.repeat(len(symbols)), **fields})
    if named_by_row:
        quotes["symbol"] = symbols_by_row(cells[:, -1], lines)
    else:
        quotes["symbol"] = np.tile(np.array(symbols, dtype=object), len(lines))
    return quotes, layout.unused


def symbols_by_row(cells: Cells, lines: Sequence[int]) -> Cells:
    positions, distinct = pd.factorize(cells)
    symbols = np.array([from_text(cell.strip()) for cell in distinct], dtype=object)
    for index, symbol in enumerate(symbols):
        if re.fullmatch(r"|\d+[.,]\d+", symbol):
            raise InputError(f"line {lines[(positions == index).argmax()]}: {symbol!r} is not a symbol")
    return symbols[positions]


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
    # A bar's high and low are within two days' moves of its close, as other assets' prices seldom are.
    logs = np.log(np.abs(numbers) + 1e-12)
    below &= np.abs(logs[:, :, None] - logs[:, None, :]).mean(axis=0) < 2 * np.abs(np.diff(logs, axis=0)).mean(axis=0)
    return any((below[a] & below[b]).any() and (below[:, a] & below[:, b]).any() for a, b in np.argwhere(swaps > 0.25))
