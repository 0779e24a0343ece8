"""Reads a broker's file of positions, and holds what its file of executions shares with that."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from itertools import accumulate, compress
from typing import NamedTuple

from trimtab_models.errors import InputError, some
from trimtab_models.prices.files import File, Hints, Text, read_each
from trimtab_models.prices.layout import key
from trimtab_models.prices.records import Records

SYMBOL = (
    "symbol",
    "ticker",
    "tickersymbol",
    "symbolcusip",
    "symbolisin",
    "instrument",
    "asset",
    "security",
    "code",
    "isin",
)
SHARED = {
    "symbol": SYMBOL,
    "quantity": ("quantity", "qty", "shares", "units", "position", "holding", "sharesheld"),
    "level": ("levelofdetail", "datadiscriminator"),
    "currency": ("currency", "ccy", "currencyprimary"),
}
POSITIONS = SHARED | {
    "name": ("description", "name", "securityname", "investmentname", "securitydescription"),
    "value": ("marketvalue", "currentvalue", "mktval", "mktvalue", "totalvalue", "positionvalue", "value", "amount"),
}
CURRENCY = re.compile(r"(usd|eur|gbp|chf|jpy|cad|aud)\b", re.IGNORECASE)
CASH = re.compile(rf"cash\b|money market|\bsweep\b|pending activity|^{CURRENCY.pattern}", re.IGNORECASE)
TOTAL = re.compile(r"^(\w+ )?(sub)?totals?\b|\b(sub)?totals?$|\bavailable\b|buying power", re.IGNORECASE)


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


def read_statement(file: File, spellings: Spellings, hints: Hints, account: str | None = None) -> Statement:
    """Lots of one symbol add up."""
    found = read_each([file], hints, lambda text: _statement(text, spellings, hints, account))
    if len(found) > 1:
        raise InputError(f"{file.name}: name the one sheet that holds the positions")
    return found[0]


def _statement(text: Text, spellings: Spellings, hints: Hints, account: str | None) -> Statement:
    records = Records(text, POSITIONS, ("symbol", "quantity"), hints.decimal)
    words, figures = map(records.texts, ("symbol", "name")), records.numbers("quantity", "value")
    lots, cash, totals = defaultdict(list), [], [Decimal(0)]
    rows = zip(records.rows, *words, *figures, strict=True)
    for (line, cells), symbol, name, quantity, value in compress(rows, counted(records, account, "summary")):
        # One of our assets is never cash or a total, whatever it is called. Nor is a fund that only has such a name.
        known, label = spellings.of(symbol) if quantity is not None else None, symbol or name or cells[0]
        at_par = quantity is None or (value is not None and abs(quantity - value) < 1)
        if not known and (TOTAL.search(label) or (quantity is None and TOTAL.search(name))):
            totals += [value] if value and "total" in f"{label} {name}".lower() else []
        elif not known and ((at_par and CASH.search(f"{label} {name}")) or (value is None and CASH.match(label))):
            if (amount := quantity if value is None else value) is None:
                raise InputError(f"line {line}: {label} has no amount in a column headed quantity or market value")
            cash.append((label, amount))
        elif quantity is None or not symbol:
            raise InputError(
                f"line {line}: {label or 'a row'} has no {'quantity' if symbol else 'symbol'}, and is not called cash"
            )
        elif quantity < 0:
            raise InputError(f"line {line}: {symbol} is held short, and only long positions can be kept")
        elif quantity:
            lots[known or symbol].append((quantity, value))
    if not lots and not cash:
        raise InputError("it lists no positions and no cash")
    _require_one_currency(found[0] for label, amount in cash if amount and (found := CURRENCY.search(label)))
    positions = {symbol: sum((quantity for quantity, _ in own), Decimal(0)) for symbol, own in sorted(lots.items())}
    valued = {symbol: own for symbol, own in lots.items() if all(value for _, value in own)}
    values = {symbol: sum((value for _, value in own), Decimal(0)) for symbol, own in valued.items()}
    money = sum((amount for _, amount in cash), Decimal(0))
    # A smaller total is that of a section.
    if len(values) == len(lots) and max(totals) > (listed := money + sum(values.values())) + len(records.rows):
        raise InputError(f"its total is {max(totals):,.2f}, and its rows add up to {listed:,.2f}: is one missing?")
    named = some(f"{label} ({amount:,.2f})" for label, amount in cash)
    return Statement(
        money if cash else None,
        positions,
        values,
        [f"Counted as cash: {named}." if cash else "It has no row for cash."],
    )


def counted(records: Records, account: str | None, level: str) -> list[bool]:
    """Which rows count: those of one account, and where a file has several levels of detail, those of this one."""
    column = min(records.unused(r"^(client|sub)?(account|acct|portfolio)(id|no|number|name|namenumber)?$"), default=-1)
    accounts = list(accumulate(records.column(column), lambda above, own: own or above, initial=""))[1:]
    names = [name for name in dict.fromkeys(accounts) if name and not TOTAL.search(name)]
    if account not in names if account else len(names) > 1:
        raise InputError(
            f"it holds {f'the accounts {some(names)}' if names else 'no accounts'}: name one as the account"
        )
    levels = [each.lower() for each in records.texts("level")]
    if len(kinds := set(levels) - {""}) > 1 and level not in kinds:
        raise InputError(f"it has the levels of detail {some(sorted(kinds))}, which would count twice: keep one")
    kept = [
        (not account or name == account) and (len(kinds) < 2 or own in (level, ""))
        for name, own in zip(accounts, levels, strict=True)
    ]
    _require_one_currency(compress(records.texts("currency"), kept))
    return kept


def _require_one_currency(names: Iterator[str]) -> None:
    if len(found := {name.upper() for name in names if name}) > 1:
        raise InputError(f"it has amounts in {some(sorted(found))}, and all must be in the dataset's currency")
