import gzip

import numpy as np
import pandas as pd
import pytest

from tests.markets import panel_of, random_walks, table
from trimtab_models.errors import InputError
from trimtab_models.prices.files import File, Hints
from trimtab_models.prices.notes import notes_on
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signal_reader import read_signals
from trimtab_models.prices.signal_updates import join_signals, signal_additions
from trimtab_models.prices.signals import Signal
from trimtab_models.prices.updates import overlay, update

NAN = np.nan
SYMBOLS = ("AAPL", "BRK.B", "MSFT")


def known(panel, observations, lag_days=0, max_age_days=None):
    return panel.with_signals({"x": Signal.from_frame(observations, lag_days, max_age_days)}).signal("x")


def read(text, name="mood.csv", **hints):
    return read_signals([File(name, text if isinstance(text, bytes) else text.encode())], SYMBOLS, Hints(**hints))


def cells(signals):
    """Each value by its signal, symbol and day of the month."""
    return {
        (name, symbol, day.day): value
        for name, signal in signals.items()
        for (day, symbol), value in signal.frame().stack().dropna().items()
    }


def stored(text, lags=("1",), max_ages=("7",), to=None):
    return signal_additions(to or {}, read(text).observations, lags, max_ages)


def scattered(seed=0):
    """Prices with gaps, and a signal with holes, weekend dates, an uncovered asset and one that has no prices."""
    rng, prices = np.random.default_rng(seed), random_walks(90)
    days = pd.date_range(prices.index[5], prices.index[-1])
    signal = pd.DataFrame(rng.normal(size=(len(days), 4)), days, ["Z", "C", "A", "B"])
    return Panel.from_frames(prices.mask(rng.random(prices.shape) < 0.1)), signal.mask(rng.random(signal.shape) < 0.8)


def test_a_value_is_known_from_its_date_plus_the_lag_until_it_is_too_old():
    panel = panel_of(A=[1] * 9, B=[1] * 9)  # Tuesday 2 January to Friday 12 January
    series = pd.Series([-1.0, 0.0], pd.to_datetime(["2024-01-02", "2024-01-04"]))
    values, missing = known(panel, series, lag_days=2, max_age_days=4)
    expected = [NAN, NAN, -1, -1, 0, 0, 0, NAN, NAN]
    np.testing.assert_array_equal(values, np.transpose([expected, expected]))
    np.testing.assert_array_equal(missing, np.isnan(expected))


def test_values_match_a_search_of_each_assets_own_observations():
    panel, frame = scattered()
    expected = np.full(panel.close.shape, NAN)
    for column, symbol in enumerate("ABC"):
        for row, day in enumerate(pd.DatetimeIndex(panel.dates)):
            current = [value for at, value in frame[symbol].dropna().items() if 3 <= (day - at).days <= 3 + 5]
            expected[row, column] = current[-1] if current else NAN
    np.testing.assert_array_equal(known(panel, frame, 3, 5).values, expected)


@pytest.mark.parametrize("seed", range(3))
def test_what_is_published_later_changes_no_earlier_row(seed):
    panel, frame = scattered(seed)
    whole = known(panel, frame, 3, 5)
    for row in range(20, len(panel), 7):
        published = frame.index <= pd.Timestamp(panel.day(row)) - pd.Timedelta(days=3)
        changed = frame.copy()
        changed[~published] = 99.0
        for seen in (known(panel.until(panel.day(row)), frame[published], 3, 5), known(panel, changed, 3, 5)):
            for table_seen, table_whole in zip(seen, whole, strict=True):
                np.testing.assert_array_equal(table_seen[: row + 1], table_whole[: row + 1])


def test_an_asset_that_drops_out_is_missing_for_a_while_and_one_never_covered_is_not():
    panel = panel_of("D", A=[1] * 30, B=[1] * 30, C=[1] * 30)
    values, missing = known(panel, table("D", A=range(30), B=[1] * 3 + [NAN] * 27))
    assert np.flatnonzero(missing).tolist() == list(range(2 + 8, 2 + 15))
    assert np.isnan(values[10:, 1]).all()
    assert np.isnan(values[:, 2]).all()


def test_a_stale_value_of_an_asset_without_a_price_is_not_missed():
    frame = table("D", A=range(30), B=[1] * 3 + [NAN] * 27)
    assert not known(panel_of("D", A=[1] * 30, B=[1] * 3 + [NAN] * 27), frame).missing.any()


def test_a_feed_that_stops_stays_missing():
    missing = known(panel_of("D", A=[1] * 60), table("D", A=range(3))).missing
    assert np.flatnonzero(missing).tolist() == list(range(10, 60))


def test_a_signal_that_the_panel_lacks_is_missing_throughout():
    values, missing = panel_of(A=[1, 2, 3], B=[1, 2, 3]).signal("x")
    assert (values.shape, np.isnan(values).all(), missing.tolist()) == ((3, 2), True, [True] * 3)


def test_signals_follow_a_panel_through_cuts_and_appends():
    signal = Signal.from_frame(table(B=[1, 2, 3, 4], A=[5, 6, 7, 8]), lag_days=1)
    panel = panel_of(A=[1, 1, 1], B=[1, 1, 1]).with_signals({"z": signal, "a": signal})
    assert list(panel.signals) == ["a", "z"]
    assert panel.signal("a") is panel.signal("a")
    assert panel.rows(slice(2, None)).select(["B"]).signal("a").values.tolist() == [[2]]
    longer = overlay([panel, update(panel, panel_of(A=[1] * 4, B=[1] * 4)).cells])
    assert longer.signal("z").values[-1].tolist() == [7, 3]


@pytest.mark.parametrize(
    ("freq", "days"), [("B", 7), ("D", 7), ("W", 14), ("2W", 28), ("ME", 45), ("QE", 135), ("YE", 550)]
)
def test_the_maximum_age_defaults_from_the_spacing(freq, days):
    assert Signal.from_frame(table(freq, x=range(20)).x, lag_days=1).max_age_days == days


def test_companies_that_report_on_different_days_are_still_quarterly():
    frame = pd.concat([table("91D", f"2020-01-0{day}", **{f"S{day}": range(8)}) for day in range(1, 9)])
    assert Signal.from_frame(frame, lag_days=1).max_age_days == 135


@pytest.mark.parametrize(
    ("observations", "lag", "cause"),
    [
        (table(x=[1]).x, 1, "give its maximum age"),
        (pd.concat([table("ME", "2020-01-01", x=range(20)), table(x=range(20))]).x, 1, "no usual rhythm"),
        (table(x=[1, 2]).x, -1, "whole number of days"),
        (table(x=[1, 2]).x, 0.5, "whole number of days"),
        (table(A=[1, np.inf]), 1, "for A on 2024-01-03 is inf"),
        (table(A=[NAN]), 1, "no values"),
        (table("h", A=[1, 2]), 1, "appears twice"),
        (pd.Series([1.0, 2.0]), 1, "must be dates"),
    ],
)
def test_bad_frames_are_refused(observations, lag, cause):
    with pytest.raises(InputError, match=cause):
        Signal.from_frame(observations, lag)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("date,value\n2024-01-03,0\n2024-01-02,-1.5\n", {("mood", "", 2): -1.5, ("mood", "", 3): 0}),
        ("DATE,VIX,T10Y2Y\n2024-01-02,13,.\n2024-01-03,,-0.3\n", {("VIX", "", 2): 13, ("T10Y2Y", "", 3): -0.3}),
        ("date,MSFT,AAPL\n2024-01-02,1,-2\n", {("mood", "MSFT", 2): 1, ("mood", "AAPL", 2): -2}),
        ("ticker,date,score\nMSFT,2024-01-02,1\nMSFT,2024-01-02,1\n", {("mood", "MSFT", 2): 1}),
        ("date,symbol,eps,value\n2024-01-02,AAPL,1,2\n", {("eps", "AAPL", 2): 1, ("mood_value", "AAPL", 2): 2}),
        ("Date,Open,High,Low,Close\n2024-01-02,2,4,1,3\n", {("mood", "", 2): 3}),
        ("Zinsen\n\nDatum;Bund\n15.01.2024;-0,25\n16.01.2024;\n", {("Bund", "", 15): -0.25}),
        ("date,a,b,c\n2024-01-02,(2.5),\u22123,-50%\n", {("a", "", 2): -2.5, ("b", "", 2): -3, ("c", "", 2): -0.5}),
        (",date,x\n0,2024-01-02,5\n", {("x", "", 2): 5}),
        ("month,cpi\n2024-02,3.1\n", {("cpi", "", 29): 3.1}),
    ],
)
def test_usual_files_are_read(text, expected):
    assert cells(stored(text)) == expected


def test_hints_and_gzip_apply_as_they_do_to_prices():
    content = gzip.compress(b"date;value\n01/02/2024;1,234\n")
    series = read(content, "rate.csv.gz", date_order="dmy", decimal="comma").observations["rate"]
    assert series.to_dict() == {pd.Timestamp("2024-02-01"): 1.234}


def test_what_is_left_out_or_could_be_meant_otherwise_is_reported():
    text = "date,symbol,name,a,b,c\n2024-01-02,AAPL,Apple,5%,-,\n2024-01-02,APPL,Apple,1%,1,1\n2024-01-03,MSFT,M,,2,\n"
    assert read(text).notes == [
        "mood.csv: columns not used: name.",
        "mood.csv: percentages were read as fractions, 5% as 0.05, in: a.",
        "mood.csv: a dash was read as no value, not as zero, in: b.",
        "mood.csv: left out, for having no prices: APPL.",
        "mood.csv: left out, for having no values: c.",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,AAPL,VIX\n2024-01-02,1,2\n", r"symbols with prices \(AAPL\) and some are not \(VIX\)"),
        ("date,aapl,msft\n2024-01-02,1,2\n", "aapl looks like the symbol AAPL"),
        ("date,AAPL US,BRK.B US\n2024-01-02,1,2\n", "each hold a symbol"),
        ("date,eps_AAPL,eps_MSFT\n2024-01-02,1,2\n", "each hold a symbol"),
        ("date,symbol,x\n2024-01-02,AAPL,1\n2024-01-02,BRK-B,1\n", "BRK-B looks like the symbol BRK.B"),
        ("date,symbol,x\n2024-01-02,IBM,1\n", "none of its symbols has prices: IBM"),
        ("date,symbol,x\n2024-01-02,AAPL,1\n2024-01-02,AAPL,2\n", "x has two values for AAPL on 2024-01-02"),
        ("date,x\n2024-01-02,1\n2024-01-02,2\n", "x has two values on 2024-01-02"),
        ("id,date,x\nAAPL,2024-01-02,1\nMSFT,2024-01-03,2\n", "column 1 holds symbols"),
        ("date,symbol,x\n2024-01-02,AAPL,1\n2024-01-02,I\tBM,1\n", "cannot name an asset"),
        ("date,x,x\n2024-01-02,1,2\n", "more than one column is headed x"),
        ("date,x,X\n2024-01-02,1,2\n", "X looks like the signal x"),
        ("date,x\n2024-01-02,-inf\n", "line 2, column x: '-inf' is infinite"),
        ("date,company,x\n2024-01-02,AAPL,1\n", "is not a number; each column must hold numbers, or be headed symbol"),
        ("date,x\n2024-01-02,5%\n2024-01-03,5\n", "line 3, column x: 5 has no % sign"),
        ("date,released,x\n20240102,20240215,1\n", "released holds dates too"),
        ("date,x\nunit,bp\n2024-01-02,1\n", "two rows could be the header"),
        ("date,x\n01/02/2024,1\n", "date-order"),
        ("date,x\n2024-01-02,\n", "no values"),
        ("date,symbol\n2024-01-02,AAPL\n", "no column of values"),
        ("date,x\x00\n2024-01-02,1\n", "cannot name a signal"),
        (table(**{f"S{i}": [1] for i in range(51)}).to_csv(), "too many to be signals"),
    ],
    ids=lambda value: value[:30],
)
def test_unclear_files_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=f"^mood.csv: .*{cause}"):
        read(text)


def test_one_assets_file_is_not_given_to_the_whole_market():
    with pytest.raises(InputError, match="named after the asset AAPL"):
        read("date,eps\n2024-01-02,1\n", "AAPL.csv")


def test_two_files_cannot_share_a_signals_name():
    files = [File(f"{day}.csv", f"date,x\n2024-01-0{day},1\n".encode()) for day in (2, 3)]
    with pytest.raises(InputError, match="x was read already"):
        read_signals(files, SYMBOLS)


def test_a_named_lag_wins_over_the_one_for_all():
    signals = stored("date,a,b\n2024-01-02,1,2\n2024-01-03,1,2\n", ["b=45", "0"], ["a=3"])
    assert [(signal.lag_days, signal.max_age_days) for signal in signals.values()] == [(0, 3), (45, 7)]


@pytest.mark.parametrize(
    ("lags", "cause"),
    [([], "lag of a, b is not known"), (["a=1"], "lag of b is"), (["1", "2"], "more than one"), (["1", "c=2"], "'c'")],
)
def test_a_lag_is_never_guessed(lags, cause):
    with pytest.raises(InputError, match=cause):
        stored("date,a,b\n2024-01-02,1,2\n", lags)


def test_an_append_holds_only_new_observations_and_keeps_the_stored_terms():
    first = stored("date,MSFT\n2024-01-02,0.30000000000000004\n", ["4"], ["9"])
    added = stored("date,AAPL,MSFT\n2024-01-02,5,0.3\n2024-01-03,,0\n", [], [], to=first)
    assert cells(added) == {("mood", "AAPL", 2): 5, ("mood", "MSFT", 3): 0}
    joined = join_signals([first, added])
    assert cells(joined) == cells(added) | {("mood", "MSFT", 2): 0.1 + 0.2}
    assert (joined["mood"].lag_days, joined["mood"].max_age_days) == (4, 9)


@pytest.mark.parametrize(
    ("text", "terms", "cause"),
    [
        ("date,x\n2024-01-02,1e-20\n2024-01-03,2\n", {}, r"on 2024-01-02 \(0.0 stored, 1e-20 now\).*new name"),
        ("date,x\n2024-01-03,2\n", {"lags": ["0"]}, "lag in days is stored as 1, not 0"),
        ("date,x\n2024-01-03,2\n", {"max_ages": ["8"]}, "maximum age in days is stored as 7, not 8"),
        ("date,symbol,x\n2024-01-03,AAPL,2\n", {}, "stored as market-wide"),
        ("date,X\n2024-01-03,2\n", {}, "X looks like the signal x"),
        ("date,x\n2024-01-02,0\n", {}, "all stored already"),
    ],
)
def test_a_stored_signal_never_changes(text, terms, cause):
    with pytest.raises(InputError, match=cause):
        stored(text, **terms, to=stored("date,x\n2024-01-02,0\n"))


def test_notes_tell_of_stale_partial_and_suspiciously_early_signals():
    signals = {
        "cpi": Signal.from_frame(table("MS", "2023-11-01", x=[1, 2, 3]).x, lag_days=1),
        "eps": Signal.from_frame(table("D", "2024-01-06", A=[1, 2]), lag_days=0),
        "old": Signal.from_frame(table("D", "2020-01-01", x=[1, 2]).x, lag_days=0),
    }
    notes = notes_on(panel_of("D", A=range(20, 40), B=range(20, 40)).with_signals(signals))
    assert notes[0].startswith("The signal cpi is dated on the first of the month")
    assert notes[1:] == [
        "The signal eps is not known until 2024-01-06.",
        "The signal eps is stale on 7 of the rows from 2024-01-15 to the last row.",
        "The signal eps has no values for B.",
        "The signal old has no current value on any date with prices.",
    ]
