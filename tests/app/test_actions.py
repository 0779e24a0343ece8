"""Splits, renames and delistings."""

from datetime import datetime
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.desk import PAPER, at_once, ok, refusal
from tests.markets import random_walks, table

on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

TRUE = random_walks(104)
"""Without the split. A's fourth row from the end is its first in the new shares."""
DAY = str(TRUE.index[100].date())
HELD = {"A": 100, "B": 100, "C": 100, "D": 100}


def feed(style, rows, ratio=4):
    raw, adjusted = TRUE.copy(), TRUE.assign(A=TRUE["A"] / ratio)
    raw.iloc[100:, 0] /= ratio
    both = pd.concat({"Close": raw, "Adj Close": adjusted}, axis=1, names=["Price", "Ticker"])
    return {"raw": raw, "adjusted": adjusted, "both": both}[style].iloc[rows]


def act(desk, portfolio, kind, by=None, **fields):
    return desk.post(f"datasets/{portfolio['dataset_id']}/{kind}", by, **fields)


def split(desk, portfolio, **fields):
    return act(desk, portfolio, "splits", **{"symbol": "A", "day": DAY, "new": 4} | fields)


def fill(symbol, side, quantity, price):
    return {"symbol": symbol, "side": side, "quantity": quantity, "price": str(price)}


@pytest.fixture
def portfolio(desk):
    return desk.open(TRUE.iloc[:100], cash=0, positions=HELD)


@on_sqlite
@pytest.mark.parametrize("ratio", [4, 1.5, 0.1])
@pytest.mark.parametrize(
    ("style", "first"), [("raw", 100), ("raw", 95), ("adjusted", 100), ("adjusted", 0), ("both", 100), ("both", 95)]
)
def test_a_split_blocks_until_confirmed_and_then_leaves_no_trace_however_the_feed_shows_it(
    desk, work, portfolio, style, first, ratio
):
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    (suspected,) = ok(desk.upload(feed(style, slice(first, 102), ratio), portfolio["dataset_id"]))["suspected_splits"]
    assert (suspected["symbol"], suspected["day"], suspected["ratio"]) == ("A", DAY, pytest.approx(ratio, rel=0.05))
    assert "suspected split" in refusal(desk.decide(ok(desk.propose(portfolio)), override=True), 409)

    new, old = Decimal(str(ratio)).as_integer_ratio()
    assert "does not fit" in refusal(split(desk, portfolio, new=old, old=new), 422)
    ok(split(desk, portfolio, new=new, old=old))
    assert ok(desk.upload(feed(style, slice(98, None), ratio), portfolio["dataset_id"]))["suspected_splits"] == []
    assert desk.book(portfolio) == (0, HELD | {"A": 100 * ratio})
    proposal = ok(desk.propose(portfolio))
    assert (float(proposal["value"]), proposal["warnings"]) == (pytest.approx(100 * TRUE.iloc[-1].sum()), [])
    assert (proposal["source"], desk.decide(proposal).status_code) == ("model", 200)
    held = work(portfolio, kind="backtest", agent="buy-and-hold")["result"]["curves"]["values"]["buy-and-hold"]
    assert held[-1] == pytest.approx((TRUE.iloc[-1] / TRUE.iloc[1]).mean() / 1.001)
    tracked = desk.get(f"portfolios/{portfolio['id']}/tracking")["value"]
    assert tracked == pytest.approx((TRUE.iloc[99:].sum(axis=1) / TRUE.iloc[99].sum()).tolist())


def test_a_split_changes_every_portfolio_that_held_old_shares_once(desk, portfolio):
    others = {"dataset_id": portfolio["dataset_id"]}
    second, without = desk.open(positions={"A": 7}, **others), desk.open(symbols=["B", "C"], **others)
    ok(desk.upload(feed("raw", slice(100, 101)), portfolio["dataset_id"]))
    later = desk.open(positions={"A": 40}, **others)
    desk.approved(without)
    refusal(split(desk, portfolio, by=desk.viewer), 403)
    answers = at_once(*[lambda: split(desk, portfolio, by=desk.officer)] * 3)
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409]
    assert [desk.book(each)[1]["A"] for each in (portfolio, second, later)] == [400, 28, 40]
    assert desk.get(f"portfolios/{second['id']}/holdings")["items"][0]["event"] == "split"
    assert desk.actions({"id": portfolio["dataset_id"]}).count("asset.split") == 1


@on_sqlite
@pytest.mark.parametrize("reported", ["before the close", "before confirming", "after confirming"])
def test_fills_on_either_side_of_a_split_are_counted_in_their_own_shares(desk, reported):
    portfolio, price = desk.open(TRUE.iloc[:100], positions={"A": 100}), round(TRUE["A"].iloc[99], 2)
    proposal, fills = desk.approved(portfolio), [fill("A", "buy", 10, price), fill("A", "buy", 3, price / 4)]
    steps = {
        "before the close": lambda: ok(desk.upload(feed("raw", slice(100, 101)), portfolio["dataset_id"])),
        "before confirming": lambda: ok(split(desk, portfolio)),
        "after confirming": lambda: None,
    }
    for moment, step in steps.items():
        if moment == reported:
            ok(desk.fill(proposal, fills, confirmed=True))
        step()
    assert desk.book(portfolio) == (100_000 - Decimal(str(price)) * Decimal("10.75"), {"A": 443})
    assert "A was split" in refusal(desk.orders(proposal), 409)


@on_sqlite
def test_where_the_books_may_count_either_kind_of_share_a_person_must_say(desk, set_time):
    set_time(datetime.fromisoformat(f"{TRUE.index[99].date()}T22:00Z"))
    portfolio = desk.open(TRUE.iloc[:100], cash=0, positions=HELD)
    plain = desk.open(dataset_id=portfolio["dataset_id"], positions={"A": 5})
    set_time(datetime.fromisoformat(f"{DAY}T09:00Z"))
    opened = desk.open(dataset_id=portfolio["dataset_id"], positions={"A": 40})
    text = "symbol,quantity\nA,400\nB,100\nC,100\nD,100\nCash,0\n"
    made = ok(desk.send(f"portfolios/{portfolio['id']}/reconciliations", text))
    assert "differ as by a split" in refusal(desk.post(f"reconciliations/{made['id']}/apply"), 409)
    ok(desk.post(f"reconciliations/{made['id']}/apply", confirmed=True))
    for symbols in (["B", "C", "D"], ["A"]):
        ok(desk.upload(feed("raw", slice(100, 101))[symbols], portfolio["dataset_id"]))

    asked = refusal(split(desk, portfolio), 409)
    assert [each["id"] in asked for each in (portfolio, opened, plain)] == [True, True, False]
    assert "set confirmed" in refusal(split(desk, portfolio, new=5), 422)
    ok(split(desk, portfolio, quantities={portfolio["id"]: 400, opened["id"]: 160}))
    assert [desk.book(each)[1]["A"] for each in (portfolio, opened, plain)] == [400, 160, 20]


@on_sqlite
@pytest.mark.parametrize("style", ["raw", "adjusted"])
def test_a_split_that_comes_with_a_new_symbol_is_suspected_and_recorded_once(desk, portfolio, style):
    ok(desk.upload(feed(style, slice(95, None)).rename(columns={"A": "Z"}), portfolio["dataset_id"]))
    ok(act(desk, portfolio, "renames", symbol="A", to="Z"))
    assert "suspected split" in refusal(desk.decide(ok(desk.propose(portfolio)), override=True), 409)
    ok(split(desk, portfolio, symbol="Z"))
    ok(act(desk, portfolio, "renames", symbol="Z", to="Y"))
    refusal(split(desk, portfolio, symbol="Y"), 409)
    assert desk.book(portfolio)[1]["Y"] == 400


@on_sqlite
def test_restating_raw_closes_leaves_a_confirmed_split_mended_even_one_that_was_first_dismissed(desk, portfolio):
    ok(desk.upload(feed("raw", slice(100, None)), portfolio["dataset_id"]))
    ok(act(desk, portfolio, "splits/dismiss", symbol="A", day=DAY))
    ok(split(desk, portfolio))
    restated = feed("raw", slice(98, None))
    restated.iloc[2, 0] *= 1.01
    assert ok(desk.upload(restated, portfolio["dataset_id"], restate=True))["suspected_splits"] == []
    value = desk.get(f"portfolios/{portfolio['id']}/tracking")["value"]
    assert value[-1] == pytest.approx(TRUE.iloc[-1].sum() / TRUE.iloc[99].sum())


@on_sqlite
@pytest.mark.parametrize("reported_first", [True, False])
@pytest.mark.parametrize(("traded_on", "held"), [("2024-01-04", 220), ("2024-01-05", 210)])
def test_around_a_small_split_a_fills_date_says_which_shares_it_is_in(desk, reported_first, traded_on, held):
    portfolio = desk.open(table(A=[110, 110]), positions={"A": 100})
    proposal = desk.approved(portfolio)
    ok(desk.upload(table(start="2024-01-04", A=[110, 100]), portfolio["dataset_id"]))
    assert "set confirmed" in refusal(split(desk, portfolio, day="2024-01-05", new=10, old=11), 422)
    steps = [
        lambda: desk.fill(proposal, [fill("A", "buy", 100, 105) | {"traded_on": traded_on}]),
        lambda: split(desk, portfolio, day="2024-01-05", new=11, old=10),
    ]
    for step in steps if reported_first else steps[::-1]:
        ok(step())
    assert desk.book(portfolio)[1] == {"A": held}


def test_portfolios_that_are_opened_during_a_rename_get_one_name_or_the_other_and_no_error(desk, portfolio):
    def opened():
        return desk.propose(desk.open(dataset_id=portfolio["dataset_id"]))

    for old, new in ("AZ", "ZY", "YX"):
        for answer in at_once(opened, partial(act, desk, portfolio, "renames", symbol=old, to=new), opened, opened):
            ok(answer)
    assert {tuple(each["symbols"]) for each in desk.get("portfolios")["items"]} == {tuple("BCDX")}


@on_sqlite
def test_a_dismissed_split_was_a_real_loss_which_only_then_trips_the_breaker(desk, work):
    portfolio = desk.open(TRUE.iloc[:100], cash=0, positions={"A": 100})
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    approved = desk.approved(portfolio)
    ok(desk.upload(feed("raw", slice(100, None)), portfolio["dataset_id"]))
    assert ("may have split" in refusal(desk.orders(approved), 409), desk.get("trips")["items"]) == (True, [])
    ok(act(desk, portfolio, "splits/dismiss", symbol="A", day=DAY))
    refusal(act(desk, portfolio, "splits/dismiss", symbol="A", day=DAY), 409)
    assert (desk.book(portfolio)[1], desk.get("trips")["items"][0]["day"]) == ({"A": 100}, DAY)


@on_sqlite
def test_a_restatement_cannot_hide_a_split_and_a_small_one_is_recorded_unasked(desk, portfolio):
    restated = feed("adjusted", slice(100))
    restated.iloc[50, 0] *= 1.03
    assert "set restate" in refusal(desk.upload(restated, portfolio["dataset_id"]), 422)
    (suspected,) = ok(desk.upload(restated, portfolio["dataset_id"], restate=True))["suspected_splits"]
    ok(split(desk, portfolio, day=suspected["day"]))
    assert float(ok(desk.propose(portfolio))["value"]) == pytest.approx(100 * TRUE.iloc[99].sum())

    small = desk.open(table(A=[105, 105]), cash=0, positions={"A": 100})
    assert ok(desk.upload(table(start="2024-01-04", A=[100]), small["dataset_id"]))["suspected_splits"] == []
    ok(split(desk, small, day="2024-01-04", new=21, old=20))
    assert (desk.book(small)[1], desk.get(f"portfolios/{small['id']}/tracking")["value"]) == ({"A": 105}, [1, 1])


@pytest.mark.parametrize("arrived", [None, 100, 0], ids=["before any price", "after new prices", "after all history"])
def test_a_rename_carries_over_history_holdings_limits_costs_and_the_past(desk, work, arrived):
    limits = {"bounds": {"A": {"max": 0.1}}, "groups": {"G": {"symbols": ["A", "B"], "max": 0.3}}}
    limits |= {"restricted": ["A"], "lot_sizes": {"A": 5}}
    portfolio = desk.open(
        TRUE.iloc[:99], positions={"A": 1000}, mandate=PAPER | limits, terms={"overrides": {"A": {"cost_bps": 50}}}
    )
    dataset, prices = portfolio["dataset_id"], TRUE.rename(columns={"A": "Z"})
    ok(desk.upload(TRUE.iloc[99:100], dataset))
    job, past = work(portfolio, agent="equal-weight"), ok(desk.propose(portfolio))
    if arrived is not None:
        ok(desk.upload(prices.iloc[arrived:102], dataset))
    ok(act(desk, portfolio, "renames", symbol="A", to="Z"))
    assert ok(desk.upload(prices.iloc[98:], dataset))["assets"] == ["B", "C", "D", "Z"]

    proposal = ok(desk.propose(portfolio))
    (sale,) = (order for order in proposal["orders"] if order["symbol"] == "Z")
    assert (proposal["weights"]["Z"], proposal["weights"]["B"]) == pytest.approx((0.1, 0.2), abs=1e-6)
    assert (int(sale["quantity"]) % 5, proposal["mandate"]["restricted"]) == (0, ["Z"])
    assert float(sale["fee"]) == pytest.approx(0.005 * int(sale["quantity"]) * TRUE["A"].iloc[-1])
    tracked = desk.get(f"portfolios/{portfolio['id']}/tracking")
    twin = desk.open(TRUE.iloc[:99], **{key: portfolio[key] for key in ("positions", "mandate", "terms")})
    ok(desk.upload(TRUE.iloc[99:], twin["dataset_id"]))
    for line in ("value", "shadow"):
        assert tracked[line] == pytest.approx(desk.get(f"portfolios/{twin['id']}/tracking")[line])
    for each in (past, proposal):
        assert ok(desk.manager.post(f"/v1/proposals/{each['id']}/replay"))["matches"]
        assert desk.get(f"proposals/{each['id']}/risk")["why"]["explained"]
    ok(desk.judge(job["model_id"]))
    assert ok(desk.propose(portfolio))["source"] == "model"


@on_sqlite
def test_a_rename_onto_another_asset_is_refused_and_open_orders_are_filled_under_either_name(desk):
    portfolio = desk.open(TRUE)
    assert "different closes" in refusal(act(desk, portfolio, "renames", symbol="A", to="B"), 422)
    assert "no prices for Q" in refusal(act(desk, portfolio, "renames", symbol="Q", to="Z"), 422)
    proposal, price = desk.approved(portfolio), TRUE["A"].iloc[-1]
    ok(act(desk, portfolio, "renames", symbol="A", to="Z"))
    assert "A was renamed" in refusal(desk.orders(proposal), 409)
    ok(desk.fill(proposal, [fill("A", "buy", 1, price), fill("Z", "buy", 2, price)]))
    assert desk.book(portfolio)[1] == {"Z": 3}


@on_sqlite
def test_delistings_pay_the_stated_price_and_never_block_the_rest(desk):
    prices = table(A=[100] * 4, B=[50] * 4, C=[10] * 4, D=[10] * 4)
    portfolio = desk.open(prices, cash=0, positions={"A": 10, "B": 20, "C": 100}, mandate=PAPER | {"min_weight": 0.1})
    ok(desk.upload(table(start="2024-01-08", C=[10], D=[10]), portfolio["dataset_id"]))
    assert "far from the last close" in refusal(act(desk, portfolio, "delistings", symbol="A", price=0), 422)
    ok(act(desk, portfolio, "delistings", symbol="A", price=0, confirmed=True))
    ok(act(desk, portfolio, "delistings", symbol="B", price="55.5"))
    assert desk.book(portfolio) == (1110, {"C": 100})
    ok(desk.upload(table(start="2024-01-09", A=[100], C=[10], D=[10]), portfolio["dataset_id"]))
    assert {order["symbol"] for order in ok(desk.decide(ok(desk.propose(portfolio)), override=True))["orders"]} == {
        "C",
        "D",
    }
    assert ok(desk.propose(desk.open(dataset_id=portfolio["dataset_id"])))["weights"]["A"] == 0
    np.testing.assert_allclose(desk.get(f"portfolios/{portfolio['id']}/tracking")["value"], [1, 1, 2110 / 3000])
