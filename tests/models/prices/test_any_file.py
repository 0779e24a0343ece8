"""Whatever a file holds, each reader gives a sound result or names a cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab_models.errors import InputError
from trimtab_models.market.executions import read_executions
from trimtab_models.market.groups import with_groups
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.statements import Spellings, read_statement
from trimtab_models.prices.files import File, Hints
from trimtab_models.prices.notes import notes_on
from trimtab_models.prices.reader import read_prices
from trimtab_models.prices.signal_reader import read_signals
from trimtab_models.prices.signal_updates import signal_additions

SYMBOLS = ["A", "B"]
ODD = [
    *("", " ", "-", ".", "nan", "inf", "-inf", "1e999", "1e-999", "0", "-1", "1,5", "1.234", "1,234.5", "(3)", "5%"),
    *("%", "()", "$", "\u0663", "\u00b2", "1_0", "9" * 400, "\x00", "\n", '"', "'=1", "\ufeff", "1e15", "1e-20"),
    *("2024-01-03", "2024-02-30", "0000-00-00", "01/02/24", "13/13/2024", "2024-13", "20240104", "3 Foo 2024"),
    *("Jan 5, 2024", "5-Jan-24", "31 Dec 9999", "1 Jan 0001", "2024-01-03 25:61", "\u0662\u0660\u0662\u0664-01-03"),
    *("date", "symbol", "close", "Adj Close", "volume", "open", "high", "low", "A_close", "Close.B", "value", "A", "a"),
    *("quantity", "price", "side", "sell", "cash", "total", "account", "currency", "USD", "fee", "status", "min"),
]


def prices(file, hints):
    panel = read_prices([file], hints).panel
    assert (np.diff(panel.dates).astype(int) > 0).all()
    assert list(panel.symbols) == sorted(set(panel.symbols))
    assert panel.priced.any(axis=0).all()
    for table in (panel.close, panel.adjusted):
        assert (np.isfinite(table) & (table > 0))[panel.priced].all()
    notes_on(panel)


def signals(file, hints):
    added = signal_additions({}, read_signals([file], SYMBOLS, hints).observations, ["1"])
    assert added
    assert not any(np.isinf(signal.values).any() for signal in added.values())


def positions(file, hints):
    statement = read_statement(file, Spellings(SYMBOLS), hints)
    assert all(amount.is_finite() for amount in (*statement.positions.values(), *statement.values.values()))


def fills(file, hints):
    for fill in read_executions(file, Spellings(SYMBOLS), hints):
        assert (fill.side in ("buy", "sell"), fill.quantity > 0, fill.price.is_finite()) == (True, True, True)


def groups(file, hints):
    mandate, _ = with_groups(Mandate(), file, SYMBOLS, hints)
    assert all(0 <= group.min <= group.max <= 1 for group in mandate.groups.values())


SOUND = [
    (prices, "date,A,B|2024-01-02,10,20|2024-01-03,11,21|2024-01-04,12,22"),
    (prices, "date,symbol,close,adj close,volume|2024-01-02,A,10,9,5|2024-01-02,B,20,19,5|2024-01-03,A,11,10,5"),
    (prices, "Price,Close,Close,Volume,Volume|Ticker,A,B,A,B|Date,,,,|2024-01-02,10,20,5,5|2024-01-03,11,21,5,5"),
    (signals, "date,rate,vix|2024-01-02,1%,20|2024-01-03,2%,21"),
    (signals, "date,symbol,mood|2024-01-02,A,1|2024-01-02,B,2|2024-01-03,A,3"),
    (positions, "account,symbol,quantity,price,value|X,A,10,5,50|X,B,2,5,10|X,Cash,,,100"),
    (fills, "date,symbol,side,quantity,price,fee,exec id|2024-01-02,A,buy,10,5,1,e1|2024-01-02,B,sell,2,5,1,e2"),
    (groups, "symbol,sector,min,max|A,Tech,10%,50%|B,Energy,0,0.4"),
]
HINTS = st.just(Hints()) | st.builds(
    Hints, *map(st.sampled_from, ([None, "dmy", "mdy"], [None, "point", "comma"], [None, None, "close", "A", "%"]))
)


@st.composite
def spoilt(draw, sound):
    """A sound table, with a few cells, rows or columns changed, dropped or doubled."""
    rows = [line.split(",") for line in sound.split("|")]
    for _ in range(draw(st.integers(1, 4))):
        row, at = draw(st.integers(0, len(rows) - 1)), draw(st.integers(0, len(rows[0])))
        cells = draw(st.lists(st.sampled_from(ODD), min_size=1, max_size=1) | st.lists(st.text(max_size=4), max_size=2))
        match draw(st.sampled_from(["cell", "cell", "cell", "column", "values", "row", "end"])):
            case "cell":
                rows[row][at : at + 1] = cells
            case "column":
                rows = [each[:at] + each[at : at + 1] * draw(st.sampled_from([0, 2])) + each[at + 1 :] for each in rows]
            case "values":
                rows[1:] = [each[:at] + cells + each[at + 1 :] for each in rows[1:]]
            case "row":
                rows.insert(row, draw(st.sampled_from([list(rows[row]), cells])))
            case "end":
                del rows[row + 1 :]
    csv.writer(text := io.StringIO(), delimiter=draw(st.sampled_from(",;\t"))).writerows(rows)
    return text.getvalue().encode()


def result_or_cause(read, file, hints):
    try:
        read(file, hints)
    except InputError as error:
        cause = str(error)
    else:
        return
    assert 10 < len(cause) < 2000


@pytest.mark.parametrize(("read", "sound"), SOUND, ids=[read.__name__ for read, _ in SOUND])
def test_a_spoilt_table_gives_a_result_or_a_cause(read, sound):
    read(File("file.csv", sound.replace("|", "\n").encode()), Hints())

    @given(spoilt(sound), HINTS)
    def check(content, hints):
        result_or_cause(read, File("file.csv", content), hints)

    check()


@settings(max_examples=100)
@given(st.sampled_from(SOUND), st.integers(0, 120), st.binary(max_size=20), st.booleans(), st.text(max_size=5))
def test_any_bytes_under_any_name_give_a_result_or_a_cause(case, at, noise, pack, stem):
    read, content = case[0], case[1].replace("|", "\n").encode()
    content = gzip.compress(content, mtime=0) if pack else content
    file = File(stem + ".gz" * pack, content[:at] + noise + content[at + len(noise) :])
    result_or_cause(read, file, Hints())
