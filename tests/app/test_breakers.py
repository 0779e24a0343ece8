from functools import partial
from threading import Event, Thread

import pandas as pd
import pytest
from skfolio.datasets import load_sp500_dataset
from sqlalchemy import update

from tests.desk import at_once, ok, refusal
from tests.markets import table
from tests.servers import wait_for
from trimtab.breakers import watching
from trimtab.breakers.tables import Watch
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import DatasetVersion


@pytest.fixture
def portfolio(desk, work):
    """It holds half in each of two assets, and a model serves it."""
    portfolio = desk.open(table(A=[100] * 4, B=[100] * 4), cash=0, positions={"A": 50, "B": 50})
    portfolio["model_id"] = work(portfolio, agent="equal-weight")["model_id"]
    ok(desk.judge(portfolio["model_id"]))
    return portfolio


def arrive(desk, portfolio, a, b=None):
    """The next closes of A, and of B, which by default are the same."""
    day = pd.Timestamp(desk.get(f"datasets/{portfolio['dataset_id']}")["last"]) + pd.offsets.BDay()
    return ok(desk.upload(table(start=day, A=a, B=b or a), portfolio["dataset_id"]))


def breakers(desk, portfolio):
    return ok(desk.viewer.get(f"/v1/portfolios/{portfolio['id']}/breakers"))


def limit(desk, portfolio, by=None, **limits):
    return (by or desk.officer).post(f"/v1/portfolios/{portfolio['id']}/breakers", json={"reason": "Agreed."} | limits)


def reset(desk, trip, by=None):
    return (by or desk.officer).post(f"/v1/trips/{trip['id']}/reset", json={"reason": "Reviewed."})


def cause(desk, portfolio):
    return ok(desk.propose(portfolio))["fallback_cause"]


def test_replaying_spring_2020_trips_a_breaker_and_the_log_tells_the_story(desk, work):
    prices = load_sp500_dataset().loc["2016":"2020-04-09"]
    portfolio = desk.open(prices.loc[:"2020-01-31"], cash=1_000_000)
    ok(desk.judge(work(portfolio, options={"updates": 2})["model_id"]))
    ok(desk.fill(first := desk.approved(portfolio)))

    # Each day brings closes and a proposal. Those of Mondays are filled, and the rest are left pending.
    worth, proposals = {}, {}
    for day, closes in prices.loc["2020-02":].iterrows():
        book = desk.get(f"portfolios/{portfolio['id']}")
        worth[day] = float(book["cash"]) + sum(float(held) * closes[name] for name, held in book["positions"].items())
        ok(desk.upload(prices.loc[[day]], portfolio["dataset_id"]))
        proposals[day] = ok(desk.propose(portfolio))
        if day.weekday() == 0 and (approved := ok(desk.decide(proposals[day], override=True)))["orders"]:
            ok(desk.fill(approved))
    drawdown = 1 - pd.Series(worth) / pd.Series(worth).cummax()
    crash = (drawdown > 0.2).idxmax()
    assert "2020-03-01" < str(crash.date()) <= "2020-03-23"
    assert [each["fallback_cause"] for each in proposals.values()] == [
        "breaker_tripped" if day >= crash else None for day in proposals
    ]
    assert list(proposals[crash]["weights"].values()) == pytest.approx([0.05] * 20)
    ok(reset(desk, breakers(desk, portfolio)["trip"]))
    last = ok(desk.propose(portfolio))
    assert last["source"] == "model"

    log = desk.get("audit", limit=1000)["items"]
    (trip_at,), (reset_at,) = (
        [at for at, event in enumerate(log) if event["action"] == action]
        for action in ("breaker.tripped", "breaker.reset")
    )
    story = log[trip_at - 1 : trip_at + 4] + log[reset_at:]
    assert [(event["action"], event["subject"], event["data"].get("reason")) for event in story] == [
        ("dataset.appended", portfolio["dataset_id"], None),
        ("breaker.tripped", portfolio["id"], None),
        ("proposal.lapsed", proposals[crash - pd.offsets.BDay()]["id"], "A breaker tripped."),
        ("proposal.created", proposals[crash]["id"], None),
        ("proposal.fallback", proposals[crash]["id"], None),
        ("breaker.reset", portfolio["id"], "Reviewed."),
        ("proposal.lapsed", proposals[prices.index[-1]]["id"], "The breaker was reset."),
        ("proposal.created", last["id"], None),
    ]
    facts = log[trip_at]["data"]
    assert (facts["breaker"], facts["day"], facts["limit"]) == ("drawdown", str(crash.date()), 0.2)
    assert facts["drawdown"] == pytest.approx(drawdown[crash], abs=1e-9)
    for proposal, asked in ((first, True), (proposals[crash], False), (last, True)):
        replay = ok(desk.viewer.post(f"/v1/proposals/{proposal['id']}/replay"))
        assert replay == {"matches": True, "model_asked": asked, "differences": []}


def test_a_dip_inside_one_upload_trips_once_however_many_race_to_see_it(desk, portfolio, database):
    arrive(desk, portfolio, [110, 89, 87, 80, 110])
    racers = [partial(cause, desk, portfolio), partial(watching.catch_up_all, database)] * 3
    assert at_once(*racers)[::2] == ["breaker_tripped"] * 3
    (trip,) = desk.get("trips", in_force=True)["items"]
    assert (trip["day"], trip["drawdown"]) == ("2024-01-10", pytest.approx(1 - 87 / 110))
    assert desk.actions(portfolio).count("breaker.tripped") == 1
    assert sorted(answer.status_code for answer in at_once(*[partial(reset, desk, trip)] * 2)) == [200, 409]


def test_a_request_that_meets_an_upload_on_its_way_in_sees_the_trip(desk, portfolio, monkeypatch):
    view, storing, go_on, causes = datasets.view, Event(), Event(), []
    monkeypatch.setattr(datasets, "view", lambda *args: (storing.set(), go_on.wait(), view(*args))[-1])
    upload = Thread(target=desk.upload, args=[table(start="2024-01-08", A=[70], B=[70]), portfolio["dataset_id"]])
    request = Thread(target=lambda: causes.append(cause(desk, portfolio)))
    upload.start()
    storing.wait()
    request.start()
    request.join(0.3)
    go_on.set()
    upload.join()
    request.join()
    assert causes == ["breaker_tripped"]


def test_the_sweeper_trips_it_unasked_though_another_portfolios_prices_are_damaged(desk, database, request):
    damaged = arrive(desk, desk.open(table(A=[1], B=[1])), [1])["id"]
    with database.write() as session:
        session.execute(update(DatasetVersion).filter_by(dataset_id=damaged).values(digest="damaged"))
        session.execute(update(Watch).values(dataset_version=1))
    portfolio = request.getfixturevalue("portfolio")
    arrive(desk, portfolio, [70])
    wait_for(lambda: "breaker.tripped" in desk.actions(portfolio), "a trip")


def test_missing_a_rally_trips_on_lag(desk, work):
    portfolio = desk.open(table(A=[100] * 4, B=[100] * 4), terms={"cost_bps": 0, "delay": 0})
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    arrive(desk, portfolio, [95, 105, 106])
    trip = breakers(desk, portfolio)["trip"]
    assert (trip["breaker"], trip["day"], trip["drawdown"]) == ("lag", "2024-01-10", 0)
    assert trip["lag"] == pytest.approx(1 - 95 / 106)


def test_only_an_officers_reset_ends_a_trip_and_it_restarts_the_peaks(desk, portfolio, work):
    arrive(desk, portfolio, [75])
    trip = breakers(desk, portfolio)["trip"]
    for client in (desk.manager, desk.admin):
        refusal(reset(desk, trip, by=client), 403)
    refusal(desk.officer.post(f"/v1/trips/{trip['id']}/reset", json={"reason": " "}), 422)
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    ok(limit(desk, portfolio, max_drawdown=0.3))
    assert cause(desk, portfolio) == "breaker_tripped"
    assert ok(reset(desk, trip))["reset_by"] == "officer"
    arrive(desk, portfolio, [60])
    assert cause(desk, portfolio) is None
    arrive(desk, portfolio, [52])
    refusal(reset(desk, trip), 409)
    assert cause(desk, portfolio) == "breaker_tripped"
    told = [action.removeprefix("breaker.") for action in desk.actions(portfolio)[1:]]
    assert told[:5] == ["tripped", "refused", "refused", "limits_changed", "reset"]
    assert sorted(told[5:]) == ["refused", "tripped"]


def test_only_an_officer_changes_limits_and_a_tighter_one_trips_at_once(desk, portfolio):
    refusal(limit(desk, portfolio, by=desk.manager, max_drawdown=None), 403)
    for wrong in ({}, {"max_lag": 0}, {"max_drawdown": 20}):
        refusal(limit(desk, portfolio, **wrong), 422)
    assert ok(limit(desk, portfolio, max_drawdown=None))["max_lag"] == 0.1
    logged = desk.events(portfolio)[-1]["data"]
    assert logged == {"before": {"max_drawdown": 0.2}, "limits": {"max_drawdown": None}, "reason": "Agreed."}
    arrive(desk, portfolio, [70])
    pending = ok(desk.propose(portfolio))
    assert pending["source"] == "model"
    ok(reset(desk, ok(limit(desk, portfolio, max_drawdown=0.25))["trip"]))
    assert "A breaker tripped" in refusal(desk.decide(pending), 409)


def test_switching_off_comes_too_late_for_prices_that_have_arrived(desk, portfolio):
    arrive(desk, portfolio, [70])
    assert ok(limit(desk, portfolio, max_drawdown=None))["trip"]["limit"] == 0.2


def test_a_fall_while_no_model_served_is_not_held_against_the_next(desk, portfolio, work):
    ok(desk.judge(portfolio["model_id"], "retire"))
    arrive(desk, portfolio, [70])
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    arrive(desk, portfolio, [63])
    seen = breakers(desk, portfolio)
    assert (seen["trip"], seen["peaks_from"], seen["drawdown"]) == (None, "2024-01-08", pytest.approx(0.1))


def test_a_row_is_judged_once_most_of_it_has_arrived(desk, work):
    portfolio = desk.open(table(A=[100] * 4, B=[100] * 4, C=[100] * 4), cash=0, positions={"A": 10})
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    ok(desk.upload(table(start="2024-01-08", A=[70]), portfolio["dataset_id"]))
    assert breakers(desk, portfolio)["trip"] is None
    ok(desk.upload(table(start="2024-01-08", B=[70], C=[70]), portfolio["dataset_id"]))
    assert breakers(desk, portfolio)["trip"]["day"] == "2024-01-08"


def test_an_approved_proposal_outlives_a_trip(desk, portfolio):
    arrive(desk, portfolio, [110], [90])
    approved = desk.approved(portfolio)
    arrive(desk, portfolio, [80], [70])
    assert breakers(desk, portfolio)["trip"]
    assert (desk.state(approved), desk.orders(approved).status_code) == ("approved", 409)


def test_earlier_history_does_not_judge_an_old_dip_against_a_later_limit(desk, work):
    prices = table(A=[100] * 8 + [85, 100])
    portfolio = desk.open(prices.iloc[2:8], cash=0, positions={"A": 10})
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    ok(desk.upload(prices.iloc[8:], portfolio["dataset_id"]))
    ok(desk.post(f"portfolios/{portfolio['id']}/breakers", desk.officer, max_drawdown=0.1))
    ok(desk.upload(prices, portfolio["dataset_id"]))
    assert desk.get("trips")["items"] == []


def test_a_row_that_has_only_begun_to_arrive_does_not_start_the_peaks(desk, work):
    prices = table(**{symbol: [100] * 6 + [70] for symbol in "ABCD"})
    portfolio = desk.open(prices.iloc[:6], cash=0, positions=dict.fromkeys("ABCD", 10))
    model = work(portfolio, agent="equal-weight")["model_id"]
    ok(desk.upload(prices[["A"]], portfolio["dataset_id"]))
    ok(desk.judge(model))
    for suspected in desk.get(f"datasets/{portfolio['dataset_id']}")["suspected_splits"]:
        ok(desk.post(f"datasets/{portfolio['dataset_id']}/splits/dismiss", symbol="A", day=suspected["day"]))
    ok(desk.upload(prices, portfolio["dataset_id"]))
    assert desk.get("trips")["items"][0]["drawdown"] == pytest.approx(0.3)
