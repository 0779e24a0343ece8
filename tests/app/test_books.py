"""Cash events, reserves, outside positions, reconciliation, and fills that come late or in a file."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from tests.desk import PAPER, at_once, ok, refusal
from tests.markets import random_walks, table

on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

FLAT = table(A=[100] * 3, B=[50] * 3)
HELD = {"A": 50, "B": 100}
HOUSE = {"quantity": 2, "price": 5000, "date": "2023-12-29"}


def change(desk, portfolio, what, **fields):
    return desk.post(f"portfolios/{portfolio['id']}/{what}", **fields)


def trades(proposal):
    return [(order["side"], int(order["quantity"]), order["symbol"]) for order in proposal["orders"]]


def reconcile(desk, portfolio, text, **form):
    return desk.send(f"portfolios/{portfolio['id']}/reconciliations", text, **form)


def apply(desk, made, **fields):
    return desk.post(f"reconciliations/{made['id']}/apply", **fields)


def test_cash_events_are_versions_that_lapse_a_proposal_and_are_no_return(desk):
    portfolio = desk.open(FLAT, cash=100, positions=HELD)
    pending = ok(desk.propose(portfolio))
    events = {"income": "12.34", "fee": "0.35", "deposit": 9000, "withdrawal": "111.99"}
    for answer in at_once(
        *(lambda k=k, a=a: change(desk, portfolio, "cash", kind=k, amount=a, confirmed=True) for k, a in events.items())
    ):
        ok(answer)
    assert (desk.book(portfolio)[0], desk.state(pending)) == (9000, "lapsed")
    assert {each["event"] for each in desk.get(f"portfolios/{portfolio['id']}/holdings")["items"]} == {
        "opening",
        *events,
    }
    assert "set confirmed" in refusal(change(desk, portfolio, "cash", kind="withdrawal", amount=9001), 422)
    refusal(change(desk, portfolio, "cash", kind="fee", amount=-5), 422)
    ok(desk.upload(table(start="2024-01-05", A=[100], B=[50]), portfolio["dataset_id"]))
    assert desk.get(f"portfolios/{portfolio['id']}/tracking")["value"] == [1, 1]


@on_sqlite
def test_a_reserve_is_raised_once_past_the_turnover_cap_and_the_band(desk, set_time):
    set_time(datetime(2024, 1, 4, 22, tzinfo=UTC))
    limits = {"max_turnover": 0.05, "no_trade_band": 0.05}
    portfolio = desk.open(FLAT, cash=0, positions=HELD, mandate=PAPER | limits, terms={"cost_bps": 0})
    assert "leave nothing" in refusal(change(desk, portfolio, "reserves", amount=10_000, due="2024-02-01"), 422)
    (reserve,) = ok(change(desk, portfolio, "reserves", amount=4000, due="2024-02-01", start="2024-01-10"))["reserves"]
    assert ok(desk.propose(portfolio))["orders"] == []

    set_time(timedelta(days=6))
    proposal = ok(desk.decide(ok(desk.propose(portfolio)), override=True))
    assert (trades(proposal), proposal["value"]) == ([("sell", 20, "A"), ("sell", 40, "B")], "6000")
    ok(desk.fill(proposal))
    assert ok(desk.propose(portfolio))["orders"] == []
    assert "give reserve_id" in refusal(change(desk, portfolio, "cash", kind="withdrawal", amount=3900), 422)
    paid = ok(change(desk, portfolio, "cash", kind="withdrawal", amount=3900, reserve_id=reserve["id"]))
    assert (paid["cash"], paid["reserves"][0]["amount"], ok(desk.propose(portfolio))["orders"]) == ("100", "100", [])
    assert ok(change(desk, portfolio, f"reserves/{reserve['id']}/release"))["reserves"] == []
    ok(change(desk, portfolio, "reserves", amount=150, due="2024-02-01"))
    assert trades(ok(desk.propose(portfolio))) in ([("sell", 1, "A")], [("sell", 1, "B")])


@on_sqlite
def test_a_reserve_that_cannot_be_raised_is_a_warning(desk):
    portfolio = desk.open(FLAT, cash=0, positions=HELD, mandate=PAPER | {"do_not_sell": ["A"]}, terms={"cost_bps": 0})
    ok(change(desk, portfolio, "reserves", amount=6000, due="2024-02-01"))
    assert "short by 1,000.00" in refusal(desk.decide(ok(desk.propose(portfolio))), 409)


@on_sqlite
def test_an_outside_position_fills_its_limits_and_is_never_traded(desk, work):
    prices = random_walks(300, 2)
    prices = 100 * prices / prices.iloc[-1]
    limits = {"groups": {"Property": {"symbols": ["A", "AHOUSE"], "max": 0.6}}}
    portfolio = desk.open(prices, cash=10_000, outside={"AHOUSE": HOUSE}, mandate=PAPER | limits, terms={"cost_bps": 0})
    ok(desk.judge(work(portfolio, options={"updates": 2}, start=str(prices.index[280].date()))["model_id"]))
    proposal = ok(desk.propose(portfolio))
    assert (proposal["source"], proposal["value"], proposal["weights"]["AHOUSE"]) == ("model", "20000", 0.5)
    assert trades(proposal) == [("buy", 20, "A"), ("buy", 80, "B")]
    assert all(check["passed"] for check in proposal["checks"])
    risk = desk.get(f"proposals/{proposal['id']}/risk")
    assert (risk["proposed"]["proxied"]["symbols"], risk["why"]["explained"]) == (["AHOUSE"], True)
    assert ok(desk.manager.post(f"/v1/proposals/{proposal['id']}/replay"))["matches"]

    assert "cannot be outside" in refusal(change(desk, portfolio, "outside", positions={"A": HOUSE}), 422)
    assert "future" in refusal(change(desk, portfolio, "outside", positions={"X": HOUSE | {"date": "2199-01-01"}}), 422)
    ok(change(desk, portfolio, "outside", positions={"AHOUSE": None}))
    assert trades(ok(desk.propose(portfolio))) == [("buy", 50, "A"), ("buy", 50, "B")]


def test_a_reconciliation_shows_its_differences_and_changes_nothing_until_applied(desk, set_time):
    set_time(datetime(2024, 1, 4, 22, tzinfo=UTC))
    portfolio = desk.open(FLAT, cash=1000, positions=HELD, mandate=PAPER | {"max_reconciliation_age_days": 2})
    assert "never been reconciled" in refusal(desk.decide(ok(desk.propose(portfolio))), 409)
    text = 'Positions\nSymbol,Qty,Market Value\na,50,"$5,000.00"\nGOLD,4,$800\nCash,--,"$1,012.50"\n'
    stale, made = (ok(reconcile(desk, portfolio, text)) for _ in range(2))
    assert [tuple(each.values()) for each in made["findings"]["differences"]] == [
        (None, "1000", "1012.5"),
        ("B", "100", "0"),
        ("GOLD", "0", "4"),
    ]
    assert desk.book(portfolio) == (1000, HELD)
    assert "kept outside and never traded: GOLD" in refusal(apply(desk, made), 409)
    ok(apply(desk, made, confirmed=True))
    for again, cause in ((made, "already applied"), (stale, "books have changed")):
        assert cause in refusal(apply(desk, again, confirmed=True), 409)
    assert desk.book(portfolio) == (Decimal("1012.5"), {"A": 50})
    assert desk.get(f"portfolios/{portfolio['id']}")["outside"]["GOLD"]["price"] == "200"

    set_time(timedelta(days=4))
    proposal = ok(desk.propose(portfolio))
    assert (proposal["reconciled_on"], all(check["passed"] for check in proposal["checks"])) == ("2024-01-04", True)
    set_time(timedelta(hours=3))
    assert "reconciled: 3. The limit is 2" in refusal(desk.decide(proposal), 409)


@on_sqlite
def test_a_reconciliation_cannot_count_fills_twice_or_quietly_undo_them(desk):
    portfolio = desk.open(FLAT, cash=2010)
    proposal, text = desk.approved(portfolio), "symbol,quantity\nA,10\nB,20\ncash,8\n"
    assert "is open" in refusal(apply(desk, ok(reconcile(desk, portfolio, text))), 409)
    ok(desk.decide(proposal, "cancel"))
    assert "may undo" in refusal(apply(desk, ok(reconcile(desk, portfolio, text, as_of="2024-01-04"))), 409)
    ok(apply(desk, ok(reconcile(desk, portfolio, text))))
    assert "reconciled since" in refusal(desk.fill(proposal), 422)


@on_sqlite
def test_a_brokers_file_opens_a_portfolio_and_a_table_sets_its_groups(desk):
    dataset = ok(desk.upload(FLAT))["id"]
    read = ok(desk.send(f"datasets/{dataset}/statements", "symbol,shares,value\nA,3,300\nX,2,50\nUSD,,99.5\n"))
    portfolio = desk.open(dataset_id=dataset, **{key: read[key] for key in ("cash", "positions", "outside")})
    assert ok(desk.propose(portfolio))["value"] == "449.5"
    path, text = f"portfolios/{portfolio['id']}/mandate/groups", "symbol,sector,max\nA,Tech,30%\nX,Tech,\n"
    refusal(desk.send(path, text, reason="Test."), 403)
    groups = ok(desk.send(path, text, desk.officer, reason="Test."))["mandate"]["groups"]
    assert groups == {"Tech": {"symbols": ["A", "X"], "min": 0, "max": 0.3}}


def test_a_late_fill_is_booked_and_flagged_and_no_other_orders_repeat_it(desk):
    portfolio = desk.open(FLAT, cash=2010)
    cancelled = ok(desk.decide(desk.approved(portfolio), "cancel"))
    pending, late = ok(desk.propose(portfolio)), {"symbol": "A", "side": "buy", "quantity": 4, "price": "100.5"}
    seen = ok(desk.fill(cancelled, [late]))
    assert (seen["state"], seen["fills"][0]["late"], desk.state(pending)) == ("cancelled", True, "lapsed")
    assert (seen["slippage"], seen["slippage_bps"], desk.actions(seen)[-1]) == ("2", 50, "fills.late")
    approved = desk.approved(portfolio)
    ok(desk.fill(cancelled, [late]))
    assert ("late fills" in refusal(desk.orders(approved), 409), desk.book(portfolio)) == (True, (1206, {"A": 8}))
    assert "more than the 2 unfilled" in refusal(desk.fill(cancelled, [late]), 422)


@on_sqlite
def test_orders_are_held_back_when_a_withdrawal_has_taken_their_cash(desk):
    portfolio = desk.open(FLAT, cash=2010)
    proposal = desk.approved(portfolio)
    ok(change(desk, portfolio, "cash", kind="withdrawal", amount=5))
    assert desk.orders(proposal).status_code == 200
    ok(change(desk, portfolio, "cash", kind="withdrawal", amount=5))
    assert "paid out or reserved" in refusal(desk.orders(proposal), 409)


@on_sqlite
def test_a_file_of_fills_that_is_sent_again_or_has_grown_counts_each_row_once(desk):
    portfolio = desk.open(FLAT, cash=2010)
    path = f"proposals/{desk.approved(portfolio)['id']}/fills/file"
    text = "Action,Symbol,Quantity,Price,Commission\nBuy,A,2,$99.50,$1\nBuy,A,2,$99.50,$1\n"
    for sent in (text, text, text + "Buy,b,20,50,\n"):
        seen = ok(desk.send(path, sent))
    assert (desk.book(portfolio), seen["slippage"]) == ((610, {"A": 4, "B": 20}), "-2")
    assert "price" in refusal(desk.send(path, text + "Buy,A,1,-5,\n"), 422)
    ok(desk.fill(seen, [], final=True))
    ok(
        desk.send(
            f"proposals/{ok(desk.decide(ok(desk.propose(portfolio)), override=True))['id']}/fills/file",
            text + "Buy,A,1,100,\n",
        )
    )
    assert desk.book(portfolio) == (510, {"A": 5, "B": 20})


@on_sqlite
def test_tracking_is_the_same_whether_fills_or_later_prices_come_first(desk):
    prices, values = random_walks(30), []
    for fills_first in (True, False):
        portfolio = desk.open(prices.iloc[:20], positions={"A": 1000})
        proposal = ok(desk.decide(ok(desk.propose(portfolio)), override=True))
        steps = [lambda p=proposal: desk.fill(p), lambda p=portfolio: desk.upload(prices, p["dataset_id"])]
        for step in steps if fills_first else steps[::-1]:
            ok(step())
        values.append(desk.get(f"portfolios/{portfolio['id']}/tracking")["value"])
    np.testing.assert_allclose(*values)
    cash, held = desk.book(portfolio)
    worth = float(cash) + sum(float(quantity) * prices[symbol].iloc[-1] for symbol, quantity in held.items())
    assert values[1][-1] == pytest.approx(worth / (100_000 + 1000 * prices["A"].iloc[19]))
