import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from pydantic import ValidationError

from tests.commands import command
from tests.investors import OTHER_RULES, OUTLOOK, STEADY, SYMBOLS, WARY, asked, by_rule, misses, record
from trimtab.cli.main import app
from trimtab_models.errors import InputError
from trimtab_models.preferences.figures import investors
from trimtab_models.preferences.investor import Record, profile_investors
from trimtab_models.preferences.profile import FIGURES, Estimate, Profile, group_profiles
from trimtab_models.preferences.records import read_records
from trimtab_models.prices.files import File

ADA = record(0)
NOTHING = dict.fromkeys(SYMBOLS, [0.0] * 40)
HEADER = "investor,date,symbol,holding,trade\n"


@pytest.fixture(scope="module")
def found():
    others = record(1, name="<b>Bo"), record(2, WARY, name="Cy"), record(3, dates=5, name="Di")
    return profile_investors(asked(ADA, *others))


def changed(**changes):
    return Record(**dict(ADA) | changes)


def test_profiles_are_within_four_standard_errors_and_like_ones_are_grouped(found):
    for profile, truth in zip(found.profiles, (STEADY, STEADY, WARY), strict=True):
        assert np.abs(misses(profile, truth)).max() < 4
        assert profile.growth_target.standard_error < 0.005
    assert [group.investors for group in found.groups] == [["<b>Bo", "Ada"], ["Cy"]]
    assert found.unexplained == {"Di": "A profile takes 12 dates, and the record has 5."}


def test_a_monthly_record_gives_a_yearly_growth_target():
    (profile,) = profile_investors(asked(record(0, periods=12, dates=36, noise=0.00005))).profiles
    assert profile.periods_per_year == 12
    assert np.abs(misses(profile, STEADY)).max() < 4


def test_the_money_unit_the_order_of_symbols_and_an_asset_never_held_change_nothing(found):
    holdings, trades = (
        {symbol: [amount / 3700 for amount in each[symbol]] for symbol in SYMBOLS[::-1]} | {"GOLD": [0] * 40}
        for each in (ADA.holdings, ADA.trades)
    )
    outlook = {"GOLD": {"expected_return": 0.2, "volatility": 0.1}} | OUTLOOK
    (other,) = profile_investors(asked(changed(holdings=holdings, trades=trades), outlook=outlook)).profiles
    assert np.abs(misses(other, [each.value for each in found.profiles[0].estimates])).max() < 0.05


def every(days):
    return [date(2020, 1, 1) + timedelta(days * step) for step in range(40)]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (changed(trades=NOTHING), "Most dates have no trade"),
        (changed(holdings=NOTHING), "nothing is held on the first date"),
        (changed(dates=every(1)), "days apart"),
        (changed(dates=every(70)), "must be a week, a fortnight"),
        (changed(dates=[date(2008, 1, 31), *ADA.dates[1:]]), "from 2008-01-31 to 2010-04-30 does not fit 4 dates"),
        (record(0, noise=0.01), "fit many different profiles"),
        (by_rule(0, OTHER_RULES["rebalancer"], dates=24), "No goal plan was found"),
        (by_rule(0, OTHER_RULES["saver"], dates=24), "No goal plan was found"),
    ],
)
def test_a_record_that_identifies_nothing_gets_a_reason_and_no_numbers(given, cause):
    found = profile_investors(asked(given))
    assert (found.profiles, found.groups) == ([], [])
    assert cause in found.unexplained["Ada"]


def correlated(**pairs):
    plain = {symbol: each | {"correlations": {}} for symbol, each in OUTLOOK.items()}
    return {"outlook": plain | {symbol: plain[symbol] | {"correlations": own} for symbol, own in pairs.items()}}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"outlook": {"CASH": OUTLOOK["CASH"]}}, "the outlook lacks BONDS, GROWTH"),
        (correlated(BONDS={"VALUE": 0.2}, VALUE={"BONDS": 0.3}), "gives BONDS and VALUE two correlations"),
        (correlated(BONDS={"VALUE": 0.9, "SMALL": 0.9}, VALUE={"SMALL": -0.9}), "contradict each other"),
        ({"records": [ADA, ADA]}, "two records"),
        ({"records": [dict(ADA) | {"dates": ADA.dates[1:]}]}, "one holding and one trade for each date"),
        ({"records": [dict(ADA) | {"dates": ADA.dates[::-1]}]}, "must rise"),
        ({"records": [dict(ADA) | {"trades": {}}]}, "the same symbols"),
        ({"benchmark_growth": 6}, "less than or equal to 1"),
    ],
)
def test_bad_requests_are_refused(changes, cause):
    with pytest.raises(ValidationError, match=cause):
        asked(ADA, **changes)


def test_a_group_holds_only_investors_who_are_all_alike():
    def profile(name, risk, error=0.0, periods=4):
        figures = {name: Estimate(value=value, standard_error=0) for name, value in zip(FIGURES, STEADY, strict=True)}
        figures["risk_aversion"] = Estimate(value=risk, standard_error=error)
        return Profile(investor=name, periods_per_year=periods, **figures)

    def grouped(*profiles):
        return ["".join(group.investors) for group in group_profiles(list(profiles))]

    assert grouped(profile("c", 28), profile("a", 10), profile("b", 15)) == ["ab", "c"]
    assert group_profiles([profile("a", 10), profile("b", 15)])[0].risk_aversion == 12.5
    assert grouped(profile("a", 10), profile("b", 22)) == ["a", "b"]
    assert grouped(profile("a", 10, error=1), profile("b", 22)) == ["ab"]
    assert grouped(profile("a", 10), profile("b", 10, periods=12)) == ["a", "b"]


def test_the_chart_has_a_point_for_each_profile_and_keeps_names_as_text(found):
    chart = go.Figure(investors(found))
    assert [trace.text for trace in chart.data] == [("&lt;b&gt;Bo", "Ada"), ("Cy",)]
    assert chart.data[1].x == (found.profiles[2].risk_aversion.value,)


def test_a_file_is_read_as_people_write_it():
    text = "Our ledger\nDatum;Date;Ticker;Holding (EUR);Trade\nx;30.06.2024;B;1.000,5;(20,5)\nx;31.03.2024;A;7;\n"
    (read,) = read_records([File("Eve.csv", text.encode())])
    assert (read.investor, read.dates) == ("Eve", [date(2024, 3, 31), date(2024, 6, 30)])
    assert (read.holdings, read.trades) == ({"A": [7, 0], "B": [0, 1000.5]}, {"A": [0, 0], "B": [0, -20.5]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,A,B\n2024-01-31,1,2", "one headed holding"),
        (HEADER, "no rows"),
        (HEADER + "Ada,2024-01-31,A,,1", "line 2 has no holding"),
        (HEADER + "Ada,2024-01-31,A,n/a,1", "line 2 has no holding"),
        (HEADER + "Ada,2024-01-31,A,1,n/a", "line 2 has no trade"),
        (HEADER + ",2024-01-31,A,1,1", "line 2 has no investor"),
        (HEADER + "Ada,soon,A,1,1", "line 2: 'soon' is not a date"),
        (HEADER + "Ada,2024-01-31,A,1,buy", "'buy' is not a number"),
        (HEADER + "Ada,2024-01-31,A,1,1\n" * 2, "Ada has two rows for A on 2024-01-31"),
    ],
)
def test_bad_files_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_records([File("trades.csv", text.encode())])


def test_the_command_profiles_a_file_and_exits_2_when_it_cannot(tmp_path, found, capsys):
    rows = pd.DataFrame(
        {"date": day, "symbol": symbol, "holding": ADA.holdings[symbol][at], "trade": ADA.trades[symbol][at]}
        for at, day in enumerate(ADA.dates)
        for symbol in SYMBOLS
    )
    rows.round(2).to_csv(file := tmp_path / "Ada.csv", index=False)
    (outlook := tmp_path / "outlook.json").write_text(json.dumps(OUTLOOK))
    words = ["profile", str(file), "--outlook", str(outlook), "--benchmark-growth", "0.06", "--years-left", "5"]
    profile = Profile(**command(*words).result()["profiles"][0])
    assert np.abs(misses(profile, [each.value for each in found.profiles[0].estimates])).max() < 0.05
    app(words, standalone_mode=False)
    assert f"{profile.growth_target.value:.2%} ±" in capsys.readouterr().out
    rows[:20].to_csv(file, index=False)
    assert "no record shows a profile. Ada: A profile takes 12 dates" in command(*words).refusal()
    outlook.write_text('{"CASH": {"volatility": 0}}')
    assert "outlook: CASH.expected_return: Field required" in command(*words).refusal()
