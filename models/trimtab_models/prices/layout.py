"""Works out from a price file's headers what each column holds."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from trimtab_models.errors import InputError, some
from trimtab_models.spreadsheet import from_text

Field = Literal["close", "adjusted", "volume"]

# Headers are compared in lower case, letters and digits only. Earlier names win.
FIELD_NAMES: dict[Field, tuple[str, ...]] = {
    "close": ("close", "closelast", "closeprice", "closingprice", "pxlast", "lastprice", "price", "last", "nav"),
    "adjusted": ("adjclose", "adjustedclose", "closeadj", "closeadjusted", "adjprice", "adjusted"),
    "volume": ("volume",),
}
PRICE_NAMES = {*FIELD_NAMES["close"], *FIELD_NAMES["adjusted"]}
KNOWN_NAMES = {*PRICE_NAMES, "open", "high", "low", "volume"}
MOST_FIELDS = 20
SYMBOL_NAMES = ("symbol", "ticker", "tic", "asset", "instrument", "security", "stock", "code", "isin", "name")


class Column(NamedTuple):
    position: int
    field: Field
    symbol: str


@dataclass(frozen=True)
class Layout:
    columns: list[Column]
    symbol_position: int | None = None
    """Set for a long file, whose rows name their asset."""
    wide: bool = False
    """Nothing in the headers named a field, so each column was taken for an asset."""


def key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def find_layout(headers: list[dict[int, str]], stem: str, price_column: str | None) -> Layout:
    """`headers` are the rows above the data, by position, without the dates or empty cells."""
    names = headers[-1]
    for fields, symbols in (headers[-2:], headers[-2:][::-1]) if len(headers) > 1 else ():
        if fields.keys() == symbols.keys() and PRICE_NAMES & set(map(key, fields.values())):
            return _by_symbol({at: (symbols[at], fields[at]) for at in fields}, price_column)
    keys = {key(name): at for at, name in names.items()}
    symbol_position = next((keys[name] for name in SYMBOL_NAMES if name in keys), None)
    if price_column or _names_fields(set(keys)):
        fields = {at: name for at, name in names.items() if at != symbol_position}
        return Layout(_pick(fields, stem, price_column), symbol_position)
    joined = {at: _split_header(name) for at, name in names.items()}
    if all(joined.values()):
        return _by_symbol({at: pair for at, pair in joined.items() if pair}, price_column)
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"more than one column is headed {some(twice)}")
    return Layout([Column(at, "close", from_text(name)) for at, name in names.items()], wide=True)


def _names_fields(keys: set[str]) -> bool:
    """Whether headers name fields, not assets. NAV, LAST, OPEN and LOW are tickers too, so need more to count."""
    if keys & PRICE_NAMES - {"nav", "last"} or keys & {"symbol", "ticker", "volume"}:
        return True
    if keys & PRICE_NAMES and (len(keys) == 1 or keys.intersection(SYMBOL_NAMES)):
        return len(keys) <= MOST_FIELDS
    return keys >= {"high", "low"} and len(keys) <= MOST_FIELDS


def _split_header(header: str) -> tuple[str, str] | None:
    """The symbol and the field in a header such as AAPL.Close, AAPL Adj Close or Close_AAPL."""
    cuts = [(header[: found.start()], header[found.end() :]) for found in re.finditer(r"[\s._]", header)]
    pairs = [*cuts, *((after, before) for before, after in reversed(cuts))]
    return next(((symbol, field) for symbol, field in pairs if key(field) in KNOWN_NAMES), None)


def _by_symbol(pairs: dict[int, tuple[str, str]], price_column: str | None) -> Layout:
    fields: dict[str, dict[int, str]] = {}
    for at, (symbol, field) in pairs.items():
        fields.setdefault(from_text(symbol), {})[at] = field
    return Layout([column for symbol, own in fields.items() for column in _pick(own, symbol, price_column)])


def _pick(headers: dict[int, str], symbol: str, price_column: str | None) -> list[Column]:
    """One asset's close, adjusted close and volume, of those that it has."""
    wanted: dict[Field, tuple[str, ...]] = FIELD_NAMES
    if price_column:
        wanted = {"close": (key(price_column),), "volume": FIELD_NAMES["volume"]}
    columns = []
    for field, names in wanted.items():
        matches = ([at for at, header in headers.items() if key(header) == name] for name in names)
        if len(found := next(filter(None, matches), [])) > 1:
            raise InputError(f"more than one column is headed {headers[found[0]]}")
        columns += [Column(at, field, symbol) for at in found]
    if all(column.field == "volume" for column in columns):
        raise InputError(
            f"no column is headed {price_column or 'close'}: name one of {some(headers.values(), 12)} "
            "with --price-column"
        )
    return columns
