from datetime import timedelta

import pytest

from tests.browser import sign_in
from tests.desk import PAPER, at_once, ok, refusal
from tests.markets import table
from trimtab.db import Database
from trimtab.proposals.lifecycle import lapse_outdated
from trimtab.schedules.running import propose_due

EVEN = {"A": 250, "B": 250, "C": 250, "D": 250}


class Scheduled:
    """A portfolio of four assets at 100, whose closes end on Thursday 4 January 2024."""

    def __init__(self, desk, database, config, positions=None, by=None, mandate=None, **schedule):
        self.desk, self.database, self.config = desk, database, config
        book = {"cash": 0, "positions": positions} if positions else {}
        prices = table(**{symbol: [100] * 3 for symbol in EVEN})
        self.portfolio = desk.open(prices, terms={"cost_bps": 0}, mandate=mandate or PAPER, **book)
        self.path = f"portfolios/{self.portfolio['id']}/schedule"
        ok(desk.post(self.path, by, **schedule))

    def close(self, day, missing="", **prices):
        row = {symbol: [prices.get(symbol, 100)] for symbol in EVEN if symbol not in missing}
        ok(self.desk.upload(table(start=f"2024-{day}", **row), self.portfolio["dataset_id"]))
        return self.look()

    def look(self):
        """Every proposal, oldest first, as its closes and state."""
        lapse_outdated(self.database)
        propose_due(self.database, self.config)
        self.made = self.desk.get("proposals", portfolio_id=self.portfolio["id"])["items"][::-1]
        return [(each["as_of"][5:], each["state"]) for each in self.made]

    def reject(self):
        ok(self.desk.decide(self.made[-1], "reject"))

    @property
    def status(self):
        return self.desk.get(self.path)["status"]


@pytest.fixture
def scheduled(desk, database, config):
    return lambda *book, **fields: Scheduled(desk, database, config, *book, **fields)


def test_a_weekly_schedule_proposes_once_a_week_and_again_when_prices_lapse_it(desk, scheduled):
    weekly = scheduled(rebalance="weekly")
    assert weekly.look() == weekly.look() == [("01-04", "pending")]
    assert (weekly.made[0]["trigger"], weekly.made[0]["requested_by"]) == ("schedule", "manager")
    assert desk.events(weekly.made[0])[0]["actor"] == "system:trimtab"
    assert ok(desk.officer.post(f"/v1/proposals/{weekly.made[0]['id']}/replay"))["matches"]
    weekly.reject()
    assert weekly.close("01-05") == [("01-04", "rejected")]
    assert weekly.close("01-08")[1:] == [("01-08", "pending")]
    assert weekly.close("01-09")[1:] == [("01-08", "lapsed"), ("01-09", "pending")]
    ok(desk.post(weekly.path))
    assert weekly.close("01-10")[1:] == [("01-08", "lapsed"), ("01-09", "lapsed")]


def test_replicas_that_race_make_one_proposal(scheduled, config):
    daily, replicas = scheduled(rebalance="daily"), [Database(config.database()) for _ in range(4)]
    at_once(*(lambda each=each: propose_due(each, config) for each in replicas))
    assert daily.look() == [("01-04", "pending")]
    for each in replicas:
        each.engine.dispose()


def test_it_waits_for_a_full_row_and_for_an_hour_if_one_price_stays_missing(desk, scheduled, set_time):
    daily = scheduled(rebalance="daily")
    daily.look(), daily.reject()
    assert daily.close("01-05", missing="CD")[1:] == []
    assert "lack C, D" in daily.status
    assert daily.close("01-05", missing="AB")[1:] == [("01-05", "pending")]
    daily.reject()
    assert daily.close("01-08", missing="D")[2:] == []
    set_time(timedelta(minutes=61))
    assert daily.look()[2:] == [("01-08", "pending")]
    daily.reject()
    daily.close("01-09", missing="BCD")
    set_time(timedelta(minutes=61))
    assert daily.look()[3:] == []
    assert desk.actions(daily.portfolio).count("schedule.failed") == 1


def test_nothing_to_trade_is_logged_and_does_not_queue(desk, scheduled):
    weekly = scheduled(EVEN, rebalance="weekly")
    assert weekly.look() == weekly.close("01-05", A=110) == []
    assert desk.actions(weekly.portfolio).count("schedule.nothing_to_trade") == 1
    assert weekly.close("01-08", A=110) == [("01-08", "pending")]


def test_a_band_proposes_on_drift_that_a_turnover_cap_would_hide(scheduled):
    banded = scheduled(EVEN, drift_band=0.03, mandate=PAPER | {"max_turnover": 0.01})
    assert banded.close("01-05", A=116) == []
    assert "2.88%" in banded.status  # 116 / 416 - 1 / 4
    assert banded.close("01-08", A=117) == [("01-08", "pending")]
    assert banded.made[0]["trigger"] == "drift"
    banded.reject()
    assert banded.look() == [("01-08", "rejected")]


def test_it_waits_out_a_halt_and_open_orders_and_does_not_repeat_what_expired(desk, scheduled, set_time):
    daily = scheduled(rebalance="daily")
    daily.look()
    halt = ok(desk.post("halts"))
    assert daily.look() == [("01-04", "lapsed")]
    ok(desk.post(f"halts/{halt['id']}/resume", desk.officer))
    assert daily.look() == [("01-04", "lapsed"), ("01-04", "pending")]
    approved = ok(desk.decide(daily.made[-1]))
    assert daily.close("01-05", A=110)[1:] == [("01-04", "approved")]
    ok(desk.fill(approved))
    assert daily.look()[1:] == [("01-04", "filled"), ("01-05", "pending")]
    set_time(timedelta(days=4))
    assert daily.look()[2:] == [("01-05", "lapsed")]


def test_old_prices_queue_nothing(scheduled):
    live = scheduled(rebalance="daily", mandate={"max_price_age_days": 2})
    assert (live.look(), "older than the mandate allows" in live.status) == ([], True)


def test_nobody_approves_what_their_own_schedule_or_limits_made(desk, scheduled):
    own = scheduled(rebalance="daily", by=desk.both)
    refusal(desk.post(own.path, desk.officer, rebalance="daily"), 403)
    own.look()
    assert "both set its schedule" in refusal(desk.decide(own.made[0], by=desk.both), 403)
    ok(desk.post(f"portfolios/{own.portfolio['id']}/mandate", desk.officer, mandate={"bounds": {"A": {"min": 0.9}}}))
    assert own.look() == [("01-04", "lapsed"), ("01-04", "pending")]
    assert "officer changed the mandate" in refusal(desk.decide(own.made[1]), 403)
    ok(desk.decide(ok(desk.decide(own.made[1], by=desk.second)), "cancel"))
    own.close("01-05")
    ok(desk.decide(own.made[-1]))


def test_a_schedule_whose_owner_has_left_fails_once_and_aloud(desk, scheduled):
    daily = scheduled(rebalance="daily", by=desk.both)
    daily.look(), daily.reject()
    ok(desk.admin.post("/v1/users/both/disable"))
    assert daily.close("01-05")[1:] == daily.look()[1:] == []
    assert "no longer a manager" in daily.status
    assert "no longer a manager" in sign_in(desk, "viewer")[0].get("/").text
    assert desk.actions(daily.portfolio).count("schedule.failed") == 1
