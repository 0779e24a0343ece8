"""Reads what brokers export: positions, and executions."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from hashlib import sha256
from itertools import compress
from typing import NamedTuple

from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Side
from trimtab_models.prices.files import File, Hints, Text, read_each
from trimtab_models.prices.layout import key
from trimtab_models.prices.records import Records

SYMBOL = ("symbol", "ticker", "tickersymbol", "symbolcusip", "instrument", "asset", "security", "code", "isin")
SHARED = {
    "symbol": SYMBOL,
    "quantity": ("quantity", "qty", "shares", "units", "position", "holding", "sharesheld"),
    "account": ("accountnumber", "account", "accountid", "accountname"),
}
POSITIONS = SHARED | {
    "name": ("description", "name", "securityname", "investmentname", "securitydescription"),
    "value": ("marketvalue", "currentvalue", "mktval", "totalvalue", "positionvalue", "value", "amount"),
}
EXECUTIONS = SHARED | {
    "quantity": ("filledquantity", "filledqty", "executedquantity", "lastqty", "filled", *SHARED["quantity"]),
    "side": ("side", "buysell", "action", "transactiontype", "direction"),
    "price": ("fillprice", "executionprice", "tradeprice", "tprice", "lastpx", "averageprice", "avgprice", "price"),
    "commission": ("commission", "commissions", "comm", "ibcommission", "commfee", "feescomm", "commissionsandfees"),
    "fee": ("fee", "fees"),
    "execution_id": ("executionid", "execid", "ibexecid", "fillid", "tradeid"),
}
CASH = re.compile(r"^\W*cash\b|money market|\bsweep\b|pending activity|^(usd|eur|gbp|chf|jpy|cad|aud)\b", re.IGNORECASE)
TOTAL = re.compile(r"^(\w+ )?(sub)?totals?\b", re.IGNORECASE)
SIDES: dict[Side, re.Pattern[str]] = {
    "buy": re.compile(r"b$|(you )?(buy|bought|bot|purchase)\b", re.IGNORECASE),
    "sell": re.compile(r"s$|(you )?(sell|sold|sld|sale)\b(?! short)", re.IGNORECASE),
}


class Spellings:
    """Finds our symbol for a broker's, which may differ in case or punctuation, or be from before a rename."""

    def __init__(self, symbols: Collection[str], new_names: Mapping[str, str] | None = None) -> None:
        former = {key(old): new for old, new in (new_names or {}).items() if new in symbols}
        counts = Counter(map(key, symbols))
        self.found = former | {key(s): s for s in symbols if counts[key(s)] == 1} | {s: s for s in symbols}

    def of(self, written: str) -> str | None:
        return self.found.get(written) or self.found.get(key(written))


class Statement(NamedTuple):
    cash: Decimal | None
    """None if the file has no row for it."""
    positions: dict[str, Decimal]
    values: dict[str, Decimal]
    """Of the positions that the file values."""
    notes: list[str]


class Execution(NamedTuple):
    symbol: str
    side: Side
    quantity: Decimal
    price: Decimal
    fee: Decimal
    execution_id: str


def read_statement(file: File, spellings: Spellings, hints: Hints, account: str | None = None) -> Statement:
    """Lots of one symbol add up."""
    found = read_each([file], hints, lambda text: _statement(text, spellings, hints, account))
    if len(found) > 1:
        raise InputError(f"{file.name}: name the one sheet that holds the positions")
    return found[0]


def _statement(text: Text, spellings: Spellings, hints: Hints, account: str | None) -> Statement:
    records = Records(text, POSITIONS, ("symbol", "quantity"), hints.decimal)
    words, figures = map(records.texts, ("symbol", "name")), records.numbers("quantity", "value")
    lots, cash, total = defaultdict(list), [], None
    rows = zip(records.rows, *words, *figures, strict=True)
    for (line, cells), symbol, name, quantity, value in compress(rows, _of_account(records, account)):
        # One of our assets is never cash or a total, whatever it is called.
        known, labels = spellings.of(symbol) if quantity is not None else None, (symbol, name, cells[0])
        at_par = quantity is None or value is None or abs(quantity - value) < 1
        if not known and (TOTAL.match(symbol or name or cells[0]) or (quantity is None and TOTAL.match(name))):
            total = value
        elif not known and at_par and any(map(CASH.search, labels)):
            cash.append((next(filter(None, labels)), (quantity if value is None else value) or Decimal(0)))
        elif quantity is None or not symbol:
            lacking = "quantity" if symbol else "symbol"
            raise InputError(f"line {line}: {symbol or name or 'a row'} has no {lacking}, and is not called cash")
        elif quantity < 0:
            raise InputError(f"line {line}: {symbol} is held short, and only long positions can be kept")
        elif quantity:
            lots[known or symbol].append((quantity, value))
    if not lots and not cash:
        raise InputError("it lists no positions and no cash")
    positions = {symbol: sum((quantity for quantity, _ in own), Decimal(0)) for symbol, own in sorted(lots.items())}
    values = {
        symbol: sum((value for _, value in own), Decimal(0))
        for symbol, own in lots.items()
        if all(value for _, value in own)
    }
    money = sum((amount for _, amount in cash), Decimal(0))
    listed = money + sum(values.values())
    if total is not None and len(values) == len(lots) and abs(total - listed) > len(records.rows):
        raise InputError(f"its total is {total:,.2f}, and its rows add up to {listed:,.2f}: is one missing?")
    counted = some(f"{label} ({amount:,.2f})" for label, amount in cash)
    notes = [f"Counted as cash: {counted}." if cash else "It has no row for cash."]
    return Statement(money if cash else None, positions, values, notes)


def read_executions(file: File, spellings: Spellings, hints: Hints, account: str | None = None) -> list[Execution]:
    """With no column for the side, a negative quantity is a sale. Brokers give fees either sign.

    A row without an id gets one from its cells, so that a file which is sent again, or has grown, counts once.
    """
    seen: Counter[str] = Counter()

    def read(text: Text) -> Iterator[Execution]:
        records = Records(text, EXECUTIONS, ("symbol", "quantity", "price"), hints.decimal)
        words = map(records.texts, ("symbol", "side", "execution_id"))
        rows = zip(records.rows, *words, *records.numbers("quantity", "price", "commission", "fee"), strict=True)
        for (line, cells), symbol, said, number, quantity, price, *fees in compress(
            rows, _of_account(records, account)
        ):
            if quantity == 0 or (not spellings.of(symbol) and TOTAL.match(symbol or cells[0])):
                continue
            if not symbol or quantity is None or price is None:
                raise InputError(f"line {line} is not a trade: it lacks a symbol, a quantity or a price")
            side = next((side for side, pattern in SIDES.items() if pattern.match(said)), None)
            if "side" not in records.positions:
                side = "sell" if quantity < 0 else "buy"
            if side is None or (side == "buy" and quantity < 0):
                raise InputError(f"line {line}: {said!r:.60} of {quantity} is neither a buy nor a sale")
            seen[digest := sha256(repr(cells).encode()).hexdigest()[:16]] += 1
            fee, number = abs(sum(filter(None, fees), Decimal(0))), number or f"row-{digest}-{seen[digest]}"
            yield Execution(spellings.of(symbol) or symbol, side, abs(quantity), price, fee, number)

    return [execution for found in read_each([file], hints, lambda text: list(read(text))) for execution in found]


def _of_account(records: Records, chosen: str | None) -> list[bool]:
    """Which rows count. Those of several accounts are never added up unasked."""
    accounts = records.texts("account")
    names = [name for name in dict.fromkeys(accounts) if name and not TOTAL.match(name)]
    if chosen not in names if chosen else len(names) > 1:
        raise InputError(
            f"it holds {f'the accounts {some(names)}' if names else 'no accounts'}: name one as the account"
        )
    return [not chosen or name == chosen for name in accounts]
