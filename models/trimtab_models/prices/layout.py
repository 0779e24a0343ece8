"""Works out from a price file's headers what each column holds."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from trimtab_models.errors import InputError, some
from trimtab_models.spreadsheet import from_text

Field = Literal["close", "adjusted", "volume"]

# Headers are compared by their `key`. Earlier names win.
FIELD_NAMES: dict[Field, tuple[str, ...]] = {
    "close": ("close", "closelast", "closeprice", "closingprice", "pxlast", "lastprice", "price", "last", "nav"),
    "adjusted": ("adjusted",),
    "volume": ("volume",),
}
PRICE_NAMES = {*FIELD_NAMES["close"], *FIELD_NAMES["adjusted"]}
ADJUSTED = re.compile(r"adj(usted)?(close|closing|last|price)+|(close|last|price)+adj(usted)?")
MOST_FIELDS = 20
FIELD_WORDS = {
    *("symbol", "ticker", "volume", "volumen", "sharesoutstanding", "marketcap", "netassets", "dividends"),
    *("schluss", "schlusskurs", "cloture", "clôture", "cierre", "chiusura", "zamkniecie", "fechamento"),
}
"""Headers that are no asset's symbol."""
# Headers that, all together, mark one asset's bars. A file too short to show that by its numbers has only these.
BAR_HEADERS = (
    {"high", "low"},
    set("ohlc"),
    {"hoch", "tief"},
    {"haut", "bas"},
    {"plushaut", "plusbas"},
    {"hoog", "laag"},
    {"massimo", "minimo"},
    {"maximo", "minimo"},
    {"máximo", "mínimo"},
    {"máxima", "mínima"},
    {"najwyzszy", "najnizszy"},
)
SYMBOL_NAMES = ("symbol", "ticker", "tic", "asset", "instrument", "security", "stock", "code", "isin", "name")


class Column(NamedTuple):
    position: int
    field: Field
    symbol: str


@dataclass(frozen=True)
class Layout:
    columns: list[Column]
    unused: list[str]
    symbol_position: int | None = None
    """Set for a long file, whose rows name their asset."""
    wide: bool = False
    """Nothing in the headers named a field, so each column was taken for an asset."""


def key(header: str) -> str:
    """In lower case, letters and digits only, and with every spelling of an adjusted price as one."""
    plain = re.sub(r"[\W_]", "", header.lower())
    return "adjusted" if ADJUSTED.fullmatch(plain) else plain


def find_layout(headers: list[dict[int, str]], stem: str, price_column: str | None) -> Layout:
    """`headers` are the rows above the data, by position, without the dates or empty cells."""
    names = headers[-1]
    if two_rows := len(headers) > 1 and headers[-2].keys() == names.keys():
        for fields, symbols in (headers[-2:], headers[-2:][::-1]):
            if PRICE_NAMES & set(map(key, fields.values())):
                return _by_symbol({at: (symbols[at], fields[at]) for at in fields}, price_column)
    keys = {key(name): at for at, name in names.items()}
    if (price_column and key(price_column) in keys) or _names_fields(set(keys)):
        symbol_position = next((keys[name] for name in SYMBOL_NAMES if name in keys), None)
        pairs = {at: (stem, name) for at, name in names.items() if at != symbol_position}
        return _by_symbol(pairs, price_column, symbol_position)
    if joined := _joined(names):
        return _by_symbol(joined, price_column)
    if price_column:
        raise InputError(f"no column is headed {price_column}: the headers are {some(names.values(), 12)}")
    if two_rows:
        raise InputError(
            f"two rows could be the header, the second with {some(names.values(), 3)}: keep the symbols alone"
        )
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"more than one column is headed {some(twice)}")
    return Layout([Column(at, "close", from_text(name)) for at, name in names.items()], [], wide=True)


def _names_fields(keys: set[str]) -> bool:
    """Whether headers name fields, not assets. NAV, LAST, OPEN and LOW are tickers too, so need more to count."""
    if keys & PRICE_NAMES - {"nav", "last"} or keys & FIELD_WORDS or keys >= {"bid", "ask"}:
        return True
    if keys & PRICE_NAMES and (len(keys) == 1 or keys.intersection(SYMBOL_NAMES)):
        return len(keys) <= MOST_FIELDS
    return any(keys >= headers for headers in BAR_HEADERS) and len(keys) <= MOST_FIELDS


def _joined(names: dict[int, str]) -> dict[int, tuple[str, str]] | None:
    """Each column's symbol and field, if the headers join the two: AAPL.Close, AAPL Adj Close, Close_AAPL."""
    readings = {at: _cuts(name) for at, name in names.items()}
    priced = [next((symbol for symbol, field in cuts if key(field) in PRICE_NAMES), None) for cuts in readings.values()]
    symbols = set(filter(None, priced))
    pairs = {
        at: max(own, key=lambda cut: len(cut[0]))
        for at, cuts in readings.items()
        if (own := [cut for cut in cuts if cut[0] in symbols])
    }
    if len(pairs) == len(names):
        return pairs
    if len(pairs) > len(symbols):
        strays = some(name for at, name in names.items() if at not in pairs)
        raise InputError(f"other headers join a symbol and a field, as in AAPL_close, but not {strays}")
    return None


def _cuts(header: str) -> list[tuple[str, str]]:
    """Every way to read a header as a symbol and a field, the longest field first."""
    marks = [found.start() for found in re.finditer(r"[\s._]", header)]
    # A field's name has few words, so the cut lies near one end.
    del marks[6:-6]
    cuts = [(header[:at], header[at + 1 :]) for at in marks]
    return [*cuts, *((after, before) for before, after in reversed(cuts))]


def _by_symbol(
    pairs: dict[int, tuple[str, str]], price_column: str | None, symbol_position: int | None = None
) -> Layout:
    fields: dict[str, dict[int, str]] = {}
    for at, (symbol, field) in pairs.items():
        fields.setdefault(from_text(symbol), {})[at] = field
    columns = [column for symbol, own in fields.items() for column in _pick(own, symbol, price_column)]
    if not columns:
        raise InputError("there is no column of prices")
    used = {column.position for column in columns}
    unused = [field for at, (_, field) in pairs.items() if at not in used and key(field) not in ("open", "high", "low")]
    return Layout(columns, unused, symbol_position)


def _pick(headers: dict[int, str], symbol: str, price_column: str | None) -> list[Column]:
    """One asset's close, adjusted close and volume, of those that it has."""
    wanted: dict[Field, tuple[str, ...]] = (
        FIELD_NAMES | {"close": (key(price_column),)} if price_column else FIELD_NAMES
    )
    columns = []
    for field, names in wanted.items():
        matches = ([at for at, header in headers.items() if key(header) == name] for name in names)
        if len(found := next(filter(None, matches), [])) > 1:
            raise InputError(f"more than one column is headed {headers[found[0]]}")
        columns += [Column(at, field, symbol) for at in found]
    if not {column.field for column in columns} & ({"close"} if price_column else {"close", "adjusted"}):
        raise InputError(
            f"no column is headed {price_column or 'close'}: name one of {some(headers.values(), 12)} "
            "with --price-column"
        )
    return columns
