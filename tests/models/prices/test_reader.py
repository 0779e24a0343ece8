import gzip
from datetime import date

import numpy as np
import pandas as pd
import pytest
from skfolio.datasets import load_sp500_dataset

from tests.markets import random_walks
from trimtab_models.errors import InputError
from trimtab_models.prices.files import File, Hints
from trimtab_models.prices.notes import notes_on
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.reader import read_prices

WIDE = "date,A,B\n2024-01-12,1010.5,20\n2024-01-15,1011,21.25\n"


def read(text, name="prices.csv", **hints):
    return read_prices([File(name, text if isinstance(text, bytes) else text.encode())], Hints(**hints)).panel


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        "\ufeff" + WIDE.replace("\n", "\r\n"),
        WIDE.replace(",", "\t"),
        "id,date,A,B\n1,2024-01-12,1010.5,20\n2,2024-01-15,1011,21.25\n",
        "previous,date,symbol,close\n"
        + "".join(f"2024-01-01,2024-01-{row}\n" for row in ["12,A,1010.5", "12,B,20", "15,A,1011", "15,B,21.25"]),
        "date,A_close,A_vwap,close_B,B_volume\n2024-01-12,1010.5,7,20,7\n2024-01-15,1011,7,21.25,7\n",
        "B,date,A\n21.25,2024-01-15,1011\n20,2024-01-12,1010.5\n",
        ",date,A,B\n0,2024-01-12,1010.5,20\n1,2024-01-15,1011,21.25\n",
        "Exported,2024-02-01\n\n" + WIDE + "\nSource: a vendor\n",
        "Datum;A;B\n12.01.2024;1.010,5;20\n15.01.2024;1.011;21,25\n",
        'Date,A,B\n1/12/2024,"$1,010.50",$20\n1/15/2024,"$1,011",$21.25\n',
        'date,A,B\n12-Jan-24,1010.5,20\n"Jan 15, 2024",1011,21.25\n',
        "date,A,B\n20240112,1010.5,20\n20240115,1011,21.25\n",
        "date,A,B\n2024-01-12 00:00:00+09:00,1010.5,20\n2024-01-15T23:00:00-05:00,1011,21.25\n",
        WIDE + "2024-01-15,1011,21.25\n2024-01-16,null,\n",
        "Date,Ticker,Close\n2024-01-12,A,1010.5\n2024-01-12,B,20\n2024-01-15,B,21.25\n2024-01-15,A,1011\n",
        "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n2024-01-12,1010.5,20,1,1\n2024-01-15,1011,21.25,1,1\n",
        "date,A.Open,A.Close,B.Open,B.Close\n2024-01-12,1,1010.5,1,20\n2024-01-15,1,1011,1,21.25\n",
    ],
)
def test_every_spelling_gives_the_same_prices(text):
    panel = read(text)
    assert panel.symbols == ("A", "B")
    assert panel.dates.tolist() == [date(2024, 1, 12), date(2024, 1, 15)]
    assert panel.close.tolist() == panel.adjusted.tolist() == [[1010.5, 20], [1011, 21.25]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("date,A\n", "no column of dates"),
        (b"\x89PNG\r\n\x1a\n\x00\xff", "not UTF-8"),
        ("2024-01-12,1,2\n2024-01-15,1,2\n", "no header"),
        (WIDE.replace(",20\n", ",0\n"), "B has a price of 0 on 2024-01-12"),
        (WIDE.replace("1011", "-3"), "A has a price of -3 on 2024-01-15"),
        (WIDE.replace("1011", "inf"), "A has a price of inf"),
        (WIDE.replace("1011", "1O11"), "line 3, column A: '1O11' is not a number"),
        (WIDE.replace("1011", "1.1%"), "not returns"),
        (WIDE + "2024-01-15,1012,21.25\n", "A has two prices on 2024-01-15"),
        (WIDE + "2024-02-30,1,2\n", "line 4: '2024-02-30' is not a date"),
        (WIDE.replace("2024-01-12", "2024-O1-12"), "'2024-O1-12' is neither a date nor a header"),
        (WIDE + "2024-01-16,10", "line 4 has 2 cells"),
        (WIDE + "2024-01-16,1,012,22\n", "line 4 has 4 cells"),
        (WIDE + "Total\n2024-01-16,1,2\n", "line 4: 'Total' is not a row of prices"),
        (WIDE.replace("A,B", "A,A"), "more than one column is headed A"),
        (WIDE.replace("A,B", "A,"), "a column that has no header"),
        ("date,A\n01/02/2024,1\n01/03/2024,2\n", "--date-order"),
        ('date,A\n2024-01-12,"85,865"\n', "--decimal"),
        ("date;A\n2024-01-12;1.234\n", "--decimal"),
        ("date,A,B\n,USD,EUR\n2024-01-12,1,2\n", "two rows could be the header"),
        ("date,A,B\nn/a,100,200\n2024-01-12,1,2\n", "two rows could be the header"),
        ("date,A_close,A_volume,SPY\n2024-01-12,1,2,3\n", "but not SPY"),
        ("date,Stock,Bond,NAV\n2024-01-12,1.5,2,3\n", "'1.5' is not a symbol"),
        ("Data;Apertura;Massimo;Minimo;Ultimo\n13.01.2024;10,5;11,5;9,5;10,7\n", "--price-column"),
        ("Datum;Eröffnung;Hoch;Tief;Schluss\n13.01.2024;10,5;11,5;9,5;10,7\n", "--price-column"),
        ("Fecha,Apertura,Máximo,Mínimo,Cierre\n2024-01-13,10.5,11.5,9.5,10.7\n", "--price-column"),
        ("t,o,h,l,c,v\n2024-01-12,2,3,1,2,9\n", "--price-column"),
        ("date,A\n24/01/15,1\n24/01/16,1\n24/01/17,1\n", "may have its year first"),
        ("date,A\n01/13/0000,1\n", "is not a date"),
        ("date,symbol,close\n2024-01-12,SPY,1\n2024-01-15,spy,1\n", "SPY and spy look like one symbol"),
        ("date,open,high,low\n2024-01-12,2,3,1\n", "--price-column"),
        ("date,symbol,close\n2024-01-12,,3\n", "'' is not a symbol"),
        ("date,close,adj close\n2024-01-12,3,2\n2024-01-15,,2\n", "only one of close and adjusted close on 2024-01-15"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_returns_are_not_taken_for_prices():
    with pytest.raises(InputError, match="look like returns"):
        read(random_walks().pct_change().to_csv())


def test_hints_settle_what_is_ambiguous():
    text = 'Data,Ultimo,Vol.\n01.02.2024,"85,865",2M\n'
    panel = read(text, date_order="dmy", decimal="comma", price_column="ultimo")
    assert (panel.day(0), panel.close.item()) == (date(2024, 2, 1), 85.865)
    panel = read(text, date_order="mdy", decimal="point", price_column="Ultimo")
    assert (panel.day(0), panel.close.item()) == (date(2024, 1, 2), 85865)


def test_bars_are_one_asset_named_by_the_file():
    text = "Date,Open,High,Low,Close,Adj Close,Volume\n2024-01-12,9,12,8,10,5,700\n"
    panel = read(gzip.compress(text.encode()), "BRK.B.csv.gz")
    assert (panel.symbols, panel.close.item(), panel.adjusted.item(), panel.volume.item()) == (("BRK.B",), 10, 5, 700)


@pytest.mark.parametrize("header", ["Adj Close", "adjusted_price", "Adj. Close Price", "close_adj"])
@pytest.mark.parametrize("price_column", [None, "Close"])
def test_the_adjusted_close_is_never_dropped(header, price_column):
    panel = read(f"Date,Close,{header}\n2024-01-12,10,5\n", price_column=price_column)
    assert (panel.close.item(), panel.adjusted.item()) == (10, 5)


def test_joined_headers_keep_the_adjusted_close_with_its_asset():
    panel = read("Date,BRK.B Close,BRK.B Adj Close,BRK.B Open\n2024-01-12,10,5,1\n")
    assert (panel.symbols, panel.close.item(), panel.adjusted.item()) == (("BRK.B",), 10, 5)


def test_what_is_not_read_is_noted():
    reading = read_prices([File("fund.csv", b"Date,AAPL,MSFT,Price\n2024-01-12,1,2,3\n")])
    assert reading.notes == ["Columns not used: AAPL, MSFT."]


def test_a_year_of_two_digits_is_never_in_the_future():
    assert read("date,A\n06/13/68,1\n14-Jun-68,1\n").dates.tolist() == [date(1968, 6, 13), date(1968, 6, 14)]


def test_bars_under_unknown_headers_are_not_several_assets():
    close = random_walks(60)["A"]
    ends = pd.DataFrame({"Avaus": close.shift().bfill(), "Päätös": close})
    with pytest.raises(InputError, match="one asset's open, high, low and close"):
        read(ends.assign(Ylin=ends.max(axis=1) + 0.5, Alin=ends.min(axis=1) - 0.5).to_csv())


def test_tickers_that_look_like_fields_or_blanks_stay_assets():
    assert read("date,Gold Price,High Yield\n2024-01-12,1,2\n").symbols == ("Gold Price", "High Yield")
    assert read("date,LOW,NA,NAV,OPEN\n2024-01-12,1,2,3,4\n").symbols == ("LOW", "NA", "NAV", "OPEN")


def test_files_are_joined_by_date_and_never_filled():
    first = File("A.csv", b"date,close\n2024-01-11,1\n2024-01-12,2\n2024-01-15,3\n2024-01-16,9\n")
    second = File("B.csv", b"date,close\n2024-01-12,5\n2024-01-16,6\n")
    panel = read_prices([second, first]).panel
    np.testing.assert_array_equal(panel.close, [[1, np.nan], [2, 5], [3, np.nan], [9, 6]])
    assert notes_on(panel) == [
        "Start late: B (2024-01-12).",
        "Rows without a price, left empty: B (1).",
        "Very large moves, to check for a split or a bad price: A (+100% on 2024-01-12), A (+200% on 2024-01-16).",
    ]


def test_a_frame_without_dates_is_refused():
    with pytest.raises(InputError, match="index must be dates"):
        Panel.from_frames(pd.DataFrame({"A": [1.0, 2.0]}))


def test_a_month_of_real_stocks_is_never_taken_for_one_assets_bars():
    prices = load_sp500_dataset().iloc[:, :10]
    for start in range(2500, len(prices) - 21, 21):
        assert len(read(prices.iloc[start : start + 21].to_csv()).symbols) == 10


def test_notes_name_stale_runs_and_holidays_and_after_an_append_only_what_is_new():
    prices = random_walks(60)
    prices.iloc[10:18, 0] = 100
    prices.iloc[30, 1:] = np.nan
    panel, days = Panel.from_frames(prices), prices.index.date
    assert {note.partition(": ")[2] for note in notes_on(panel)} >= {f"A (8 rows to {days[17]}).", f"{days[30]}."}
    assert notes_on(panel, 31) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Date,Bid,Ask\n2024-01-02,1,2\n", "--price-column"),
        ("Datum;Schlusskurs;Volumen\n2024-01-02;1;2\n", "--price-column"),
        (
            "ticker,updated,day,close\nA,2024-03-01,2024-01-02,1\nB,2024-03-01,2024-01-02,1\n",
            "several columns hold dates",
        ),
    ],
)
def test_columns_that_may_not_be_assets_or_may_not_be_the_date_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_volume_in_thousands_is_read_and_title_lines_do_not_hide_the_separator():
    assert read('date,close,volume\n2024-01-02,1,"40,444,700"\n2024-01-03,1,"1,200"\n').volume.sum() == 40_445_900
    assert read("One\nTwo\nThree\ndate;A;B\n2024-01-02;1,5;2\n").close.tolist() == [[1.5, 2]]
