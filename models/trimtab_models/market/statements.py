"""Reads what brokers export: positions, and executions."""

import re
from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Side
from trimtab_models.prices.files import File, Hints, Text, read_each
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


class Statement(NamedTuple):
    cash: Decimal | None
    """None if the file has no row for it."""
    positions: dict[str, Decimal]
    notes: list[str]


class Execution(NamedTuple):
    symbol: str
    side: Side
    quantity: Decimal
    price: Decimal
    fee: Decimal
    execution_id: str | None


def read_statement(file: File, symbols: Collection[str], hints: Hints, account: str | None = None) -> Statement:
    """Lots of one symbol add up. A row for one of `symbols` is never cash or a total, whatever it is called."""

    def read(text: Text) -> Statement:
        records = Records(text, POSITIONS, ("symbol", "quantity"), hints.decimal)
        rows = zip(
            records.lines,
            records.texts("symbol"),
            records.texts("name"),
            *records.numbers("quantity", "value"),
            strict=True,
        )
        positions: dict[str, Decimal] = defaultdict(Decimal)
        cash, totals, values, spelt = [], [], [], spellings(symbols)
        for (line, symbol, name, quantity, value), cells, own in zip(
            rows, records.rows, _of_account(records, account), strict=True
        ):
            labels, known = (symbol, name, cells[1][0]), quantity is not None and symbol.upper() in spelt
            if not own:
                continue
            if not known and any(map(TOTAL.match, labels)) and (quantity is None or TOTAL.match(symbol) or not symbol):
                totals.append(value)
                continue
            at_par = quantity is None or value is None or abs(quantity - value) < 1
            if not known and any(map(CASH.search, labels)) and at_par:
                value = quantity if value is None else value
                cash.append((next(filter(None, labels)), value or Decimal(0)))
            elif quantity is None or not symbol:
                lacking = "quantity" if symbol else "symbol"
                raise InputError(f"line {line}: {symbol or name or 'a row'} has no {lacking}, and is not called cash")
            elif quantity < 0:
                raise InputError(f"line {line}: {symbol} is held short, and only long positions can be kept")
            else:
                positions[spelt.get(symbol.upper(), symbol)] += quantity
            values.append(value)
        if not values:
            raise InputError("it lists no positions and no cash")
        listed = sum(value or 0 for value in values)
        if totals and totals[-1] is not None and None not in values and abs(totals[-1] - listed) > len(values):
            raise InputError(f"its total is {totals[-1]:,.2f}, and its rows add up to {listed:,.2f}: is one missing?")
        notes = [
            f"Counted as cash: {some(f'{label} ({amount:,.2f})' for label, amount in cash)}."
            if cash
            else "It has no row for cash."
        ]
        held = {symbol: quantity for symbol, quantity in sorted(positions.items()) if quantity}
        return Statement(sum((amount for _, amount in cash), Decimal(0)) if cash else None, held, notes)

    found = read_each([file], hints, read)
    if len(found) > 1:
        raise InputError(f"{file.name}: name the one sheet that holds the positions")
    return found[0]


def read_executions(file: File, symbols: Collection[str], hints: Hints, account: str | None = None) -> list[Execution]:
    """With no column for the side, a negative quantity is a sale. Brokers give fees either sign."""

    def read(text: Text) -> list[Execution]:
        records = Records(text, EXECUTIONS, ("symbol", "quantity", "price"), hints.decimal)
        words, spelt = map(records.texts, ("symbol", "side", "execution_id")), spellings(symbols)
        figures = records.numbers("quantity", "price", "commission", "fee")
        rows, found = zip(records.rows, _of_account(records, account), *words, *figures, strict=True), []
        for (line, cells), own, symbol, said, number, quantity, price, commission, fee in rows:
            if not own or quantity == 0 or (symbol.upper() not in spelt and TOTAL.match(symbol or cells[0])):
                continue
            if not symbol or quantity is None or price is None:
                raise InputError(f"line {line} is not a trade: it lacks a symbol, a quantity or a price")
            side = next((side for side, pattern in SIDES.items() if pattern.match(said)), None)
            if "side" not in records.positions:
                side = "sell" if quantity < 0 else "buy"
            if side is None or (side == "buy" and quantity < 0):
                raise InputError(f"line {line}: {said!r:.60} of {quantity} is neither a buy nor a sale")
            fees = abs((commission or 0) + (fee or Decimal(0)))
            found.append(Execution(spelt.get(symbol.upper(), symbol), side, abs(quantity), price, fees, number or None))
        return found

    return [execution for found in read_each([file], hints, read) for execution in found]


def spellings(symbols: Collection[str]) -> dict[str, str]:
    return {symbol.upper(): symbol for symbol in symbols}


def _of_account(records: Records, chosen: str | None) -> list[bool]:
    """Which rows count. Those of several accounts are never added up unasked."""
    accounts = records.texts("account")
    names = [name for name in dict.fromkeys(accounts) if name and not TOTAL.match(name)]
    if chosen not in names if chosen else len(names) > 1:
        raise InputError(
            f"it holds {f'the accounts {some(names)}' if names else 'no accounts'}: name one as the account"
        )
    return [not chosen or name == chosen for name in accounts]
