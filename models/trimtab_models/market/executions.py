"""Reads a broker's file of executions. A booked fill cannot be undone, so whatever is unclear is refused."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from hashlib import sha256
from itertools import compress
from typing import NamedTuple

import numpy as np

from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Side
from trimtab_models.market.statements import SHARED, TOTAL, Spellings, counted
from trimtab_models.prices.cells import MISSING, parse_dates
from trimtab_models.prices.files import File, Hints, Text, read_each
from trimtab_models.prices.layout import key
from trimtab_models.prices.records import Records

SO_FAR = ("filledquantity", "filledqty", "quantityfilled", "qtyfilled", "filled", "cumqty", "executedquantity")
MEAN_PRICE = ("avgfillprice", "averagefillprice", "averageprice", "avgprice", "avgpx")
FIELDS = SHARED | {
    "quantity": ("lastqty", "fillqty", "execqty", *SO_FAR, *SHARED["quantity"]),
    "price": ("lastpx", "fillprice", "executionprice", "execprice", "tradeprice", "tprice", *MEAN_PRICE, "price"),
    "side": ("side", "buysell", "bs", "action", "transactiontype", "direction"),
    "status": ("status", "orderstatus"),
    "execution_id": ("executionid", "execid", "ibexecid", "fillid", "tradeid"),
    "order_id": ("orderid", "ordernumber", "orderno"),
    "day": ("tradedate", "executiondate", "date", "datetime", "rundate"),
}
FEES = r"(fees?|comm|commissions?|tax|taxes|duty|levy|charges?)(usd|eur|gbp|amount)?$"
SIDES: dict[Side, re.Pattern[str]] = {
    "buy": re.compile(r"b$|(you )?(buy|bought|bot|purchase)\b", re.IGNORECASE),
    "sell": re.compile(r"s$|(you )?(sell|sold|sld|sale)\b", re.IGNORECASE),
}
UNDOING = re.compile(r"\(ca\.\)|\bcancel|^\w+ (\w+ )?short\b|\bto cover\b", re.IGNORECASE)
DONE = re.compile(r"(filled|executed|completed?|done|settled|closed)?$", re.IGNORECASE)


class Execution(NamedTuple):
    symbol: str
    side: Side
    quantity: Decimal
    price: Decimal
    fee: Decimal
    traded_on: date | None
    execution_id: str


def read_executions(file: File, spellings: Spellings, hints: Hints, account: str | None = None) -> list[Execution]:
    """A row without an id gets one from its figures, so that a file which is sent again, or has grown, counts once."""
    found = read_each([file], hints, lambda text: list(_executions(text, spellings, hints, account)))
    return [execution for sheet in found for execution in sheet]


def _executions(text: Text, spellings: Spellings, hints: Hints, account: str | None) -> Iterator[Execution]:
    records = Records(text, FIELDS, ("symbol", "quantity", "price"), hints.decimal)
    headers = {field: key(records.headers[position]) for field, position in records.positions.items()}
    if rivals := records.unused(r"(?<!un)(fill|exec).*(qty|quant|price|px)|(qty|quant|price).*(fill|exec)"):
        raise InputError(f"{some(rivals.values())} may be what was filled: head the columns quantity and price")
    fees = records.unused(f"^total.*{FEES}") or records.unused(FEES)
    records.positions |= {header: position for position, header in fees.items()}
    _find_sides(records)
    # Such a row tells how far an order has got, so a later one replaces it and must not be added to it.
    so_far = headers["quantity"] in SO_FAR or headers["price"] in MEAN_PRICE
    words = map(records.texts, ("symbol", "side", "status", "execution_id", "order_id", "day"))
    rows = zip(records.rows, *words, *records.numbers("quantity", "price", *fees.values()), strict=True)
    trades, seen = [], Counter[str]()
    for (line, cells), symbol, said, status, number, order, day, quantity, price, *costs in compress(
        rows, counted(records, account, "execution")
    ):
        if quantity == 0 or (not spellings.of(symbol) and TOTAL.search(symbol or cells[0])):
            continue
        if not symbol or quantity is None or price is None:
            raise InputError(f"line {line} is not a trade: it lacks a symbol, a quantity or a price")
        if headers["quantity"] not in SO_FAR and not DONE.match(status):
            raise InputError(f"line {line}: the order is {status!r:.40}, and no column says how much was filled")
        side = _side_of(said) if "side" in records.positions else "sell" if quantity < 0 else "buy"
        if side is None or (side == "buy" and quantity < 0) or UNDOING.search(said):
            raise InputError(f"line {line}: {said!r:.60} of {quantity} is not a plain buy or sale")
        fee = abs(sum(filter(None, costs), Decimal(0)))
        trades.append((line, day, number, order, (spellings.of(symbol) or symbol, side, abs(quantity), price, fee)))
    days: list[date | None] = [None] * len(trades)
    if "day" in headers and trades:
        written = np.array([trade[1] for trade in trades], object)
        days = parse_dates(written, hints.date_order, lambda row: f"line {trades[row][0]}").tolist()
    for (_, _, number, order, figures), day in zip(trades, days, strict=True):
        identity = (order, *figures[:2]) if so_far else (day, *figures[:2], *map(float, figures[2:]))
        seen[digest := sha256(repr(identity).encode()).hexdigest()[:16]] += 1
        made_up = f"{'order' if so_far else 'row'}-{digest}-{seen[digest]}"
        yield Execution(*figures, day, made_up if number.lower() in MISSING else number)


def _side_of(said: str) -> Side | None:
    return next((side for side, pattern in SIDES.items() if pattern.match(said)), None)


def _find_sides(records: Records) -> None:
    """Under any header. Only with no such column is a positive quantity a buy."""
    for position in records.unused("") if "side" not in records.positions else ():
        cells = list(filter(None, records.column(position)))
        if cells and (all(map(_side_of, cells)) or any(len(cell) > 1 and _side_of(cell) for cell in cells)):
            records.positions.setdefault("side", position)
