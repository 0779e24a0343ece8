"""Works out from a signal file's headers, and the symbols that have prices, what each column holds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from trimtab_models.errors import InputError, some
from trimtab_models.prices.layout import PRICE_NAMES, SYMBOL_NAMES, key
from trimtab_models.spreadsheet import from_text

# These say nothing of what was measured, so two files' columns would be taken for one signal.
PLAIN_NAMES = {"value", "values", "obsvalue", "signal", "score", "level", "0", *PRICE_NAMES}
BAR_NAMES = {"open", "high", "low", "close"}


class SignalLayout(NamedTuple):
    names: dict[int, str]
    """By position: each signal's name, or each symbol if the file is wide."""
    unused: list[str]
    symbol_position: int | None = None
    """Set for a long file, whose rows name their asset."""
    wide: bool = False


def find_signal_layout(headers: list[dict[int, str]], stem: str, symbols: Collection[str]) -> SignalLayout:
    """`headers` are the rows above the data, by position, without the dates or empty cells."""
    names = {at: from_text(name) for at, name in headers[-1].items()}
    if len(headers) > 1 and headers[-2].keys() == names.keys():
        raise InputError(f"two rows could be the header, the second with {some(names.values(), 3)}: keep one")
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"more than one column is headed {some(twice)}")
    others = {at: name for at, name in names.items() if name not in symbols}
    if not others:
        return SignalLayout(names, [], wide=True)
    labels = [at for label in SYMBOL_NAMES for at, name in others.items() if key(name) == label]
    if not labels:
        _require_market_wide(names, stem, symbols)
    values = {at: name for at, name in names.items() if at not in labels}
    if set(map(key, values.values())) >= BAR_NAMES:
        values = {at: name for at, name in values.items() if key(name) == "close"}
    if not values:
        raise InputError("there is no column of values")
    unused = [name for at, name in names.items() if at not in values and at not in labels[:1]]
    for at, name in values.items():
        if key(name) in PLAIN_NAMES:
            values[at] = stem if len(values) == 1 else f"{stem}_{name}"
    return SignalLayout(values, unused, next(iter(labels), None))


def refuse_misspellings(given: Iterable[str], known: Collection[str], what: str) -> None:
    """A name that differs from a known one only in case or punctuation was surely meant to be it."""
    spellings = {_plain(name): name for name in known}
    for name in given:
        if name not in known and (meant := spellings.get(_plain(name))):
            raise InputError(f"{name} looks like the {what} {meant}, spelt in another way: match it, or rename it")


def _plain(name: str) -> str:
    return key(unicodedata.normalize("NFKC", name)) or name


def _require_market_wide(names: dict[int, str], stem: str, symbols: Collection[str]) -> None:
    """Refuse what may be values for single assets, which would otherwise be given to all of them."""
    refuse_misspellings(names.values(), symbols, "symbol")
    if known := [name for name in names.values() if name in symbols]:
        raise InputError(
            f"some columns are symbols with prices ({some(known)}) and some are not "
            f"({some(name for name in names.values() if name not in symbols)}): "
            "keep a per-asset signal's symbols and market-wide signals in separate files"
        )
    if stem in symbols:
        raise InputError(
            f"it is named after the asset {stem}, and no column names an asset: "
            "add a column headed symbol, or rename the file if its signals are market-wide"
        )
    patterns: dict[tuple[str, str], list[str]] = {}
    for name in names.values():
        for cut in re.finditer(r"[\W_]", name):
            before, after = name[: cut.start()], name[cut.end() :]
            for symbol, pattern in ((before, ("", after)), (after, (before, ""))):
                if symbol in symbols:
                    patterns.setdefault(pattern, []).append(name)
    for alike in patterns.values():
        if len(alike) > 1:
            raise InputError(
                f"the headers {some(alike)} each hold a symbol: use the symbols alone for a per-asset signal, "
                "or leave them out for market-wide ones"
            )
