"""Realised value, the shadow, the band, rejected proposals and the fallback rate."""

from datetime import timedelta
from importlib import import_module

import pytest
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from tests.desk import ok
from tests.markets import random_walks, table
from trimtab import sweeper
from trimtab.datasets.service import panel_of

FREE = {"cost_bps": 0}


@pytest.fixture(autouse=True)
def _no_sweeps(monkeypatch):
    """These tests choose when tracking happens."""
    monkeypatch.setattr(sweeper, "chores", lambda *_: {})


def tracking(desk, portfolio):
    return ok(desk.viewer.get(f"/v1/portfolios/{portfolio['id']}/tracking"))


def arrive(desk, portfolio, day, **closes):
    ok(desk.upload(table(start=f"2024-01-{day:02}", **closes), portfolio["dataset_id"]))


@pytest.mark.parametrize("eager", [True, False])
def test_each_date_has_the_holdings_of_its_day_however_late_it_is_marked(desk, set_time, eager):
    def then(day, **closes):
        arrive(desk, portfolio, day, **closes)
        if eager:
            tracking(desk, portfolio)
        else:
            # As on another replica, which puts the prices together from what is stored.
            panel_of.cache_clear()

    portfolio = desk.open(table(A=[100], B=[50]), cash=1000, terms=FREE)
    # The clock stands still, and so cannot be what orders fills and prices.
    set_time(timedelta(0))
    then(3, A=[100], B=[50])
    proposal = desk.approved(portfolio)
    then(4, A=[110])
    ok(desk.fill(proposal, [{"symbol": "A", "side": "buy", "quantity": 5, "price": 112, "fee": 3}]))
    ok(desk.fill(proposal, [{"symbol": "B", "side": "buy", "quantity": 4, "price": 52}], final=True))
    then(4, B=[52])
    then(8, A=[120, 90])
    then(8, B=[60, 55])
    then(5, A=[111], B=[50])

    seen, cash = tracking(desk, portfolio), 1000 - 5 * 112 - 3 - 4 * 52
    assert [day[-2:] for day in seen["dates"]] == ["02", "03", "04", "05", "08", "09"]
    worth = [
        1000,
        1000,
        cash + 5 * 110 + 4 * 52,
        cash + 5 * 111 + 4 * 50,
        cash + 5 * 120 + 4 * 60,
        cash + 5 * 90 + 4 * 55,
    ]
    assert seen["value"] == pytest.approx([each / 1000 for each in worth])
    # It buys on the 3rd, and its second fill is at the last close.
    assert seen["shadow"] == pytest.approx([1, 1, 1.07, 1.055, 1.2, 1])


def test_the_shadow_obeys_the_mandate_of_the_day(desk):
    portfolio = desk.open(table(A=[100], B=[50]), terms=FREE | {"rebalance": "daily", "delay": 0})
    arrive(desk, portfolio, 3, A=[110], B=[55])
    change = {"mandate": {"max_weight": 0.25}, "reason": "Tighter."}
    ok(desk.officer.post(f"/v1/portfolios/{portfolio['id']}/mandate", json=change))
    arrive(desk, portfolio, 4, A=[121, 133.1], B=[60.5, 66.55])
    assert tracking(desk, portfolio)["shadow"] == pytest.approx([1, 1.1, 1.21, 1.21 * 1.05])


def test_prices_of_other_assets_and_signals_mark_nothing(desk):
    portfolio = desk.open(table(A=[100], B=[50]), symbols=["A"])
    arrive(desk, portfolio, 3, B=[60])
    files = {"files": ("signals.csv", table(rate=[1, 2]).to_csv())}
    ok(desk.manager.post(f"/v1/datasets/{portfolio['dataset_id']}/signals", data={"lag_days": 1}, files=files))
    assert tracking(desk, portfolio)["dates"] == ["2024-01-02"]


def test_a_suspect_close_since_the_opening_is_named_beside_the_returns(desk):
    portfolio = desk.open(table(A=[100, 100], B=[5, 50]))
    assert tracking(desk, portfolio)["suspect_closes"] == []
    arrive(desk, portfolio, 4, A=[50], B=[50])
    assert tracking(desk, portfolio)["suspect_closes"] == ["A (-50% on 2024-01-04)"]


def test_a_rejected_proposal_is_followed_for_one_period_beside_what_was_held(desk):
    def outcome():
        (only,) = desk.get(f"portfolios/{portfolio['id']}/rejections")["items"]
        return only["end"], only["proposed_return"], only["held_return"]

    portfolio = desk.open(table(A=[100], B=[50]), cash=2, positions={"A": 10})
    proposal = ok(desk.decide(ok(desk.propose(portfolio)), "reject"))
    assert [(order["quantity"], order["fee"]) for order in proposal["orders"]] == [("5", "0.5"), ("10", "0.5")]
    assert outcome() == (None, None, None)
    arrive(desk, portfolio, 3, A=[100, 100, 100, 100, 90, 70], B=[50, 50, 50, 50, 60, 50])
    assert outcome() == ("2024-01-09", pytest.approx((1 + 450 + 600) / 1002 - 1), pytest.approx(902 / 1002 - 1))


def test_the_band_starts_where_the_model_began_to_serve_and_fallbacks_are_counted(desk, work):
    prices = random_walks(300)
    portfolio = desk.open(prices.iloc[:280], cash=0, positions={"A": 1000})
    ok(desk.propose(portfolio))
    ok(desk.upload(prices.iloc[280:290], portfolio["dataset_id"]))
    assert tracking(desk, portfolio)["band"] is None
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    ok(desk.upload(prices.iloc[290:], portfolio["dataset_id"]))
    for _ in range(3):
        ok(desk.propose(portfolio))

    seen = tracking(desk, portfolio)
    band, start = seen["band"], prices["A"].iloc[289] / prices["A"].iloc[279]
    assert band["dates"] == [str(day.date()) for day in prices.index[289:]]
    assert [band[edge][0] for edge in ("low", "median", "high")] == pytest.approx([start] * 3)
    # Equal weight in these four assets moves by 0.85% a day.
    assert (band["high"][-1] - band["low"][-1]) / start == pytest.approx(2 * 1.645 * 0.0085 * 10**0.5, rel=0.25)
    assert seen["fallbacks"] == {"proposals": 4, "rate": 0.25, "by_cause": {"no_approved_model": 1}}


def test_a_portfolio_from_before_there_was_tracking_is_tracked_from_the_upgrade(desk, database):
    portfolio = desk.open(table(A=[100], B=[50]), cash=1000, terms=FREE)
    ok(desk.fill(desk.approved(portfolio)))
    arrive(desk, portfolio, 3, A=[60], B=[30])
    with database.write() as session:
        for statement in (
            *(f"DROP TABLE {name}" for name in ("marks", "trips", "watches")),
            *(f"ALTER TABLE {name} DROP COLUMN dataset_version" for name in ("holdings", "mandates")),
            "ALTER TABLE proposals DROP COLUMN last_trip",
        ):
            session.connection().exec_driver_sql(statement)
        with Operations.context(MigrationContext.configure(session.connection())):
            import_module("trimtab_migrations.versions.0004_breakers").upgrade()
    arrive(desk, portfolio, 4, A=[66], B=[30])
    assert tracking(desk, portfolio)["value"] == pytest.approx([1, 1.05])
