import csv
import io
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import text, update
from sqlalchemy.exc import IntegrityError

from tests.desk import PAPER, at_once, ok, refusal
from tests.markets import random_walks, table
from trimtab.datasets.tables import DatasetVersion
from trimtab.proposals.tables import Proposal

FRIDAY_EVENING = datetime(2024, 6, 28, 22, tzinfo=UTC)


def trades(proposal):
    return [(order["side"], order["quantity"], order["symbol"]) for order in proposal["orders"]]


def test_a_rebalance_goes_from_proposal_to_holdings(desk):
    portfolio = desk.open(table(A=[90, 100], B=[31, 30]), cash=0, positions={"A": 10}, terms={"cost_bps": 100})
    proposal = ok(desk.propose(portfolio))
    assert trades(proposal) == [("sell", "5", "A"), ("buy", "16", "B")]
    assert (proposal["weights"], proposal["current_weights"]) == ({"A": 0.5, "B": 0.5}, {"A": 1, "B": 0})
    assert (proposal["value"], proposal["cost"]) == ("1000", "9.8")
    refusal(desk.orders(proposal), 409)

    assert ok(desk.decide(proposal, override=True))["state"] == "approved"
    released = list(csv.DictReader(io.StringIO(desk.orders(proposal).text)))
    assert [(row["order_id"], row["side"], row["quantity"], row["paper"]) for row in released] == [
        (f"{proposal['id']}-1", "sell", "5", "true"),
        (f"{proposal['id']}-2", "buy", "16", "true"),
    ]
    assert ok(desk.fill(proposal))["state"] == "filled"
    book = desk.get(f"portfolios/{portfolio['id']}")
    assert (book["cash"], book["positions"]) == ("10.2", {"A": "5", "B": "16"})
    assert desk.actions(proposal) == [
        "proposal.created",
        "proposal.fallback",
        "orders.refused",
        "proposal.approved",
        "orders.released",
        "fills.booked",
        "proposal.filled",
    ]
    assert desk.events(proposal)[0]["data"]["content"]["orders"] == proposal["orders"]


def test_only_another_risk_officer_approves_and_refusals_are_logged(desk):
    proposal = ok(desk.propose(desk.open(), by=desk.both))
    for name in ("manager", "viewer", "admin"):
        assert "risk_officer" in refusal(desk.decide(proposal, by=getattr(desk, name)), 403)
    assert "own request" in refusal(desk.decide(proposal, by=desk.both), 403)
    assert "digest" in refusal(desk.decide(proposal, digest="0" * 64), 409)
    assert "reason" in refusal(desk.decide(proposal, reason=" "), 422)
    refused = [event["actor"] for event in desk.events(proposal) if event["action"] == "proposal.refused"]
    assert (refused, desk.state(proposal)) == (["manager", "viewer", "admin", "both", "officer"], "pending")


def test_exactly_one_decision_wins_a_race(desk):
    portfolio = desk.open()
    for _ in range(5):
        proposal = ok(desk.propose(portfolio))
        calls = [lambda action=action, p=proposal: desk.decide(p, action) for action in ["approve", "reject"] * 4]
        answers = at_once(*calls)
        assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7
        assert [answer.json()["state"] for answer in answers if answer.is_success] == [desk.state(proposal)]
        desk.decide(proposal, "cancel")


def test_racing_requests_leave_one_pending_proposal(desk):
    portfolio = desk.open()
    assert len({ok(answer)["id"] for answer in at_once(*[lambda: desk.propose(portfolio, key="same")] * 6)}) == 1
    assert len({ok(answer)["id"] for answer in at_once(*[lambda: desk.propose(portfolio)] * 6)}) == 6
    assert sorted(item["state"] for item in desk.get("proposals")["items"]) == ["lapsed"] * 6 + ["pending"]


def test_the_database_itself_refuses_a_second_open_proposal(desk, database):
    portfolio = desk.open()
    first, _ = ok(desk.propose(portfolio)), ok(desk.propose(portfolio))
    with pytest.raises(IntegrityError), database.write() as session:
        session.get(Proposal, first["id"]).state = "approved"


@pytest.mark.parametrize("change", ["prices", "mandate", "model", "time", "proposal"])
def test_a_pending_proposal_lapses_when_what_it_names_changes(desk, work, set_time, change):
    prices = random_walks()
    portfolio = desk.open(prices.iloc[:-1])
    proposal = ok(desk.propose(portfolio))
    mandate = {"mandate": PAPER | {"max_weight": 0.2}, "reason": "Tighter."}
    act, why = {
        "prices": (lambda: ok(desk.upload(prices.iloc[-1:], portfolio["dataset_id"])), "New prices"),
        "mandate": (
            lambda: ok(desk.officer.post(f"/v1/portfolios/{portfolio['id']}/mandate", json=mandate)),
            "mandate",
        ),
        "model": (lambda: ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"])), "model changed"),
        "time": (lambda: set_time(timedelta(days=4)), "expired"),
        "proposal": (lambda: ok(desk.propose(portfolio)), "Superseded"),
    }[change]
    act()
    assert why in refusal(desk.decide(proposal), 409)
    assert (desk.state(proposal), desk.actions(proposal).count("proposal.lapsed")) == ("lapsed", 1)


def test_an_approved_proposal_never_lapses_but_its_orders_expire(desk, set_time):
    set_time(FRIDAY_EVENING)
    prices = random_walks()
    portfolio = desk.open(prices.iloc[:-1])
    proposal = desk.approved(portfolio)
    ok(desk.upload(prices.iloc[-1:], portfolio["dataset_id"]))
    set_time(timedelta(hours=71))
    assert desk.orders(proposal).status_code == 200
    set_time(timedelta(hours=1))
    assert "expired" in refusal(desk.orders(proposal), 409)
    assert "approved and open" in refusal(desk.propose(portfolio), 409)
    assert ok(desk.fill(proposal))["state"] == "filled"


@pytest.mark.parametrize("config", [{"proposal_hours": 24 * 30}], indirect=True)
def test_checks_run_again_at_approval(desk, set_time):
    set_time(FRIDAY_EVENING)
    proposal = ok(desk.propose(desk.open(mandate={})))
    assert all(check["passed"] for check in proposal["checks"])
    set_time(timedelta(days=5))
    assert "price_age" in refusal(desk.decide(proposal, override=True), 409)
    assert [c["name"] for c in desk.get(f"proposals/{proposal['id']}")["checks"] if not c["passed"]] == ["price_age"]


def test_stale_prices_make_a_proposal_that_can_only_be_rejected(desk):
    proposal = ok(desk.propose(desk.open(mandate={})))
    assert not proposal["paper"]
    assert "price_age" in refusal(desk.decide(proposal), 409)
    assert ok(desk.decide(proposal, "reject"))["state"] == "rejected"


def test_a_fallback_that_turns_over_a_quarter_of_an_invested_book_needs_override(desk):
    prices = table(A=[100, 100], B=[100, 100])
    assert desk.approved(desk.open(prices, cash=0, positions={"A": 60, "B": 40}))["state"] == "approved"
    proposal = ok(desk.propose(desk.open(prices, cash=0, positions={"A": 80, "B": 20})))
    assert (
        "turns over 70%"
        in ok(desk.propose(desk.open(prices, cash=7000, positions={"A": 15, "B": 15}, terms={"cost_bps": 0})))[
            "warnings"
        ][0]
    )
    assert ok(desk.propose(desk.open(prices, cash=9000, positions={"A": 10})))["warnings"] == []
    assert "turns over 30%" in refusal(desk.decide(proposal), 409)
    ok(desk.decide(proposal, override=True))
    assert desk.events(proposal)[-1]["data"]["override"] is True


def test_orders_sized_on_a_suspect_price_need_override(desk):
    portfolio = desk.open(table(A=[120, 120, 1.2], B=[50, 50, 50]), cash=0, positions={"A": 10, "B": 1000})
    assert "A (-99% on 2024-01-04)" in refusal(desk.decide(ok(desk.propose(portfolio))), 409)


def test_a_split_since_the_holdings_were_recorded_keeps_its_warning(desk, work, set_time):
    set_time(datetime(2024, 1, 5, 22, tzinfo=UTC))
    portfolio = desk.open(table(A=[100] * 4, B=[50] * 4), cash=0, positions={"A": 10, "B": 20})
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    set_time(FRIDAY_EVENING)
    ok(desk.upload(table(start="2024-01-08", A=[25] * 30, B=[50] * 30), portfolio["dataset_id"]))
    proposal = ok(desk.propose(portfolio))
    assert (proposal["source"], "A (-75% on 2024-01-08)" in proposal["warnings"][0]) == ("model", True)
    refusal(desk.decide(proposal, override=True), 409)


def test_a_three_for_two_split_in_replayed_prices_keeps_its_warning_and_a_crash_has_none(desk):
    prices = random_walks(120)
    for factors, warned in (([2 / 3, 1, 1, 1], True), ([2 / 3] * 4, False)):
        portfolio = desk.open(prices.iloc[:100], positions={"A": 10})
        ok(desk.upload(prices.iloc[100:] * factors, portfolio["dataset_id"]))
        warnings = ok(desk.propose(portfolio))["warnings"]
        assert ["like a 3-for-2 split" in warning for warning in warnings] == [True] * warned


def test_catching_up_one_asset_at_a_time_cannot_put_everything_into_it(desk):
    prices = random_walks()
    portfolio = desk.open(prices.iloc[:-10])
    ok(desk.upload(prices[["A"]], portfolio["dataset_id"]))
    assert "1 of 4 assets" in refusal(desk.decide(ok(desk.propose(portfolio)), override=True), 409)


def test_with_nothing_to_trade_approval_fills_it(desk):
    proposal = desk.approved(desk.open(table(A=[100, 100], B=[50, 50]), cash=1, positions={"A": 10, "B": 20}))
    assert (proposal["orders"], proposal["state"]) == ([], "filled")


def test_an_unpriced_position_is_frozen_and_a_new_column_buys_nothing(desk):
    portfolio = desk.open(table(A=[100, 100], B=[50, 50], C=[10, 10]), cash=1002, positions={"C": 100})
    ok(desk.upload(table(start="2024-01-04", A=[100] * 10, B=[50] * 10, NEW=[1] * 10), portfolio["dataset_id"]))
    proposal = ok(desk.propose(portfolio))
    assert trades(proposal) == [("buy", "5", "A"), ("buy", "10", "B")]
    assert (proposal["left_out"], proposal["value"], list(proposal["weights"])) == (["C"], "2002", ["A", "B", "C"])


def test_cancelling_released_orders_needs_the_broker(desk):
    portfolio = desk.open()
    refusal(desk.decide(ok(desk.propose(portfolio)), "cancel"), 409)
    assert ok(desk.decide(desk.approved(portfolio), "cancel"))["state"] == "cancelled"
    proposal = desk.approved(portfolio)
    desk.orders(proposal)
    refusal(desk.decide(proposal, "cancel", by=desk.manager, broker_confirmed=True), 403)
    assert "broker_confirmed" in refusal(desk.decide(proposal, "cancel"), 409)
    assert "proposal.cancelled" not in desk.actions(proposal)
    ok(desk.decide(proposal, "cancel", broker_confirmed=True))
    refusal(desk.orders(proposal), 409)


def test_orders_altered_in_the_database_are_never_released(desk, database):
    proposal = desk.approved(desk.open())
    with database.write() as session:
        session.execute(text("UPDATE proposals SET content = replace(content, 'buy', 'sell')"))
    assert "damaged" in refusal(desk.orders(proposal), 409)


def test_a_symbol_stays_text_in_the_orders_file(desk):
    proposal = desk.approved(desk.open('date,"=A1,x"\n2024-01-02,0.00002\n', cash=1))
    (row,) = csv.DictReader(io.StringIO(desk.orders(proposal).text))
    assert (row["symbol"], row["price"], Decimal(row["quantity"])) == ("'=A1,x", "0.00002", 49950)


def test_a_replay_reads_the_stored_prices_and_not_a_cache(desk, database):
    proposal = ok(desk.propose(desk.open()))
    with database.write() as session:
        session.execute(update(DatasetVersion).values(chunk=b"junk"))
    assert "damaged" in refusal(desk.manager.post(f"/v1/proposals/{proposal['id']}/replay"), 503)
