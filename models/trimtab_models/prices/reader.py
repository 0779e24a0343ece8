"""Reads price files into one panel: wide, long, or one asset each."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from trimtab_models.errors import InputError, listed
from trimtab_models.prices.files import File, Hints, read_each
from trimtab_models.prices.layout import key
from trimtab_models.prices.limits import require_room
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.quotes import read_quotes


class Reading(NamedTuple):
    panel: Panel
    notes: list[str]
    """What was left out in reading. `notes_on` describes the panel itself."""


def read_prices(files: Iterable[File], hints: Hints = Hints()) -> Reading:
    """A price may be given twice only if both agree."""
    found = read_each(files, hints, lambda text: read_quotes(text, hints))
    quotes = pd.concat([quotes for quotes, _ in found], ignore_index=True)
    panel = _to_panel(quotes)
    refuse_respellings(panel)
    findings = {
        "Columns not used": list(dict.fromkeys(header for _, unused in found for header in unused)),
        "Left out, for having no price": sorted(set(quotes["symbol"].unique()) - set(panel.symbols)),
    }
    notes = listed(findings)
    if not np.array_equal(panel.close, panel.adjusted, equal_nan=True):
        notes.append("Returns come from the adjusted close, and orders are sized on the close.")
    return Reading(panel, notes)


def refuse_respellings(panel: Panel) -> None:
    """Symbols that differ only in case or punctuation, and never have a price together, are one asset cut in two."""
    alike: dict[str, list[int]] = {}
    for column, symbol in enumerate(panel.symbols):
        alike.setdefault(key(unicodedata.normalize("NFKC", symbol)), []).append(column)
    for columns in alike.values():
        if len(columns) > 1:
            priced = panel.priced[:, columns].astype(np.float32)
            together = priced.T @ priced
            a, b = divmod(int(together.argmin()), len(columns))
            if not together[a, b]:
                first, second = panel.symbols[columns[a]], panel.symbols[columns[b]]
                raise InputError(f"{first} and {second} look like one symbol, spelt in two ways")


def _to_panel(quotes: pd.DataFrame) -> Panel:
    rows, dates = pd.factorize(quotes["date"])
    columns, symbols = pd.factorize(quotes["symbol"])
    require_room(len(dates), len(symbols))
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
