"""Reads investors' holdings and trades from files."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd

from trimtab_models.errors import InputError
from trimtab_models.market.statements import SYMBOL
from trimtab_models.preferences.investor import MOST_ASSETS, MOST_PERIODS, Record
from trimtab_models.prices.cells import parse_dates
from trimtab_models.prices.files import File, Hints, Text, read_each
from trimtab_models.prices.records import Records

FIELDS = {
    "investor": ("investor", "client", "account", "portfolio"),
    "date": ("date", "tradedate"),
    "symbol": SYMBOL,
    "holding": ("holding", "valuebefore"),
    "trade": ("trade", "tradevalue"),
}


def read_records(files: Iterable[File], hints: Hints = Hints()) -> list[Record]:
    """A row is a symbol on a date. A symbol without one that day is neither held nor traded."""
    rows = pd.concat(read_each(files, hints, lambda text: _rows(text, hints)))
    for twice in rows[rows.duplicated(["investor", "date", "symbol"])].itertuples():
        raise InputError(f"{twice.investor} has two rows for {twice.symbol} on {twice.date}")
    records = []
    for investor, own in rows.groupby("investor"):
        if own["date"].nunique() > MOST_PERIODS or own["symbol"].nunique() > MOST_ASSETS:
            raise InputError(f"{investor} has more than {MOST_PERIODS} dates or {MOST_ASSETS} symbols: sum them up")
        table = own.pivot(index="date", columns="symbol", values=["holding", "trade"]).fillna(0)
        holdings, trades = ({name: table[part][name].tolist() for name in table[part]} for part in ("holding", "trade"))
        records.append(Record(investor=investor, dates=list(table.index), holdings=holdings, trades=trades))
    return records


def _rows(text: Text, hints: Hints) -> pd.DataFrame:
    """A file with no column of investors is named after its one investor."""
    table = Records(text, FIELDS, list(FIELDS)[1:], hints.decimal)
    if not table.rows:
        raise InputError("there are no rows under the header")
    for name in [name for name in table.positions if name != "trade"]:
        if "" in (cells := table.texts(name)):
            raise InputError(f"line {table.lines[cells.index('')]} has no {name}")
    holdings, trades = table.numbers("holding", "trade")
    for line, holding, trade, written in zip(table.lines, holdings, trades, table.texts("trade"), strict=True):
        if holding is None or (trade is None and written.strip("-")):
            raise InputError(f"line {line} has no {'holding' if holding is None else 'trade'}: write 0 for none")
    days = parse_dates(np.array(table.texts("date"), object), hints.date_order, lambda row: f"line {table.lines[row]}")
    columns = {
        "investor": table.texts("investor") if "investor" in table.positions else text.stem,
        "date": days.astype(date),
        "symbol": table.texts("symbol"),
        "holding": np.array(holdings, float),
        "trade": [float(each or 0) for each in trades],
    }
    return pd.DataFrame(columns)
