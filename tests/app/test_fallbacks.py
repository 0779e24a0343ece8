"""Every model fault gives a logged equal-weight proposal that obeys the mandate and needs approval."""

from decimal import Decimal
from functools import cache
from threading import Event

import numpy as np
import pytest
from sqlalchemy import update

from tests.desk import PAPER, ok, refusal
from tests.markets import trending
from trimtab.portfolios.tables import Holdings
from trimtab.registry.tables import Model
from trimtab_models.agents.direct import Direct
from trimtab_models.agents.policy import Training
from trimtab_models.evidence.backtest import backtest
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

PRICES = trending(1500, assets=6)
MANDATE = PAPER | {"max_weight": 0.4, "min_cash": 0.1, "lot_size": "0.00000001"}
FIT = Direct.fit


@cache
def trained():
    return FIT(Panel.from_frames(PRICES), Training(mandate=Mandate(**MANDATE)))


@pytest.fixture
def portfolio(desk, work, monkeypatch):
    """Served by a real agent, trained once for all these tests. The last row of prices is yet to come."""
    monkeypatch.setattr(Direct, "fit", lambda *_: trained())
    portfolio = desk.open(PRICES.iloc[:-1], mandate=MANDATE)
    model_id = work(portfolio, start=str(PRICES.index[-20].date()))["model_id"]
    ok(desk.judge(model_id))
    return portfolio | {"model_id": model_id}


def assert_falls_back(desk, portfolio, cause, assets="ABCDEF"):
    proposal = ok(desk.propose(portfolio))
    assert (proposal["source"], proposal["fallback_cause"], proposal["state"]) == ("fallback", cause, "pending")
    assert [proposal["weights"][symbol] for symbol in assets] == pytest.approx(
        [min(0.4, 0.9 / len(assets))] * len(assets)
    )
    logged = desk.events(proposal)[-1]
    assert (logged["action"], logged["data"]["cause"]) == ("proposal.fallback", cause)
    refusal(desk.orders(proposal), 409)
    return proposal


def test_a_live_target_equals_the_backtests_for_the_same_date_and_holdings(desk, portfolio):
    panel, mandate = Panel.from_frames(PRICES), Mandate(**MANDATE)
    weights = backtest(panel, trained(), Terms(cost_bps=10, delay=0, rebalance="daily"), mandate, start=1498).weights
    first = ok(desk.propose(portfolio))
    assert (first["source"], first["model_id"]) == ("model", portfolio["model_id"])
    assert first["weights"] == pytest.approx(weights.iloc[0].to_dict(), abs=1e-12)
    assert weights.iloc[0].max() > 0.25

    ok(desk.fill(ok(desk.decide(first))))
    ok(desk.upload(PRICES.iloc[-1:], portfolio["dataset_id"]))
    assert ok(desk.propose(portfolio))["weights"] == pytest.approx(weights.iloc[1].to_dict(), abs=1e-8)


def test_no_model(desk, portfolio):
    ok(desk.judge(portfolio["model_id"], "retire"))
    assert_falls_back(desk, portfolio, "no_approved_model")


@pytest.mark.parametrize("damage", [{"weights": b"junk"}, {"manifest": "{}"}])
def test_a_damaged_model_even_after_it_has_served(desk, portfolio, database, damage):
    assert ok(desk.propose(portfolio))["source"] == "model"
    with database.write() as session:
        session.execute(update(Model).values(**damage))
    assert "damaged" in assert_falls_back(desk, portfolio, "model_unloadable")["fallback_detail"]
    ok(desk.judge(portfolio["model_id"], "retire"))


def test_missing_inputs(desk, portfolio):
    ok(desk.upload(PRICES.iloc[-1:, :2], portfolio["dataset_id"]))
    proposal = assert_falls_back(desk, portfolio, "missing_inputs", assets="AB")
    assert "price_coverage" in refusal(desk.decide(proposal), 409)


def test_one_asset_without_a_price_is_no_fault(desk, portfolio):
    ok(desk.upload(PRICES.iloc[-1:, 1:], portfolio["dataset_id"]))
    proposal = ok(desk.propose(portfolio))
    assert (proposal["source"], proposal["left_out"], proposal["weights"]["A"]) == ("model", ["A"], 0)
    ok(desk.decide(proposal))


def test_inputs_far_outside_training(desk, portfolio):
    ok(desk.upload(PRICES.iloc[-1:] * [1, 1.5, 1, 1, 1, 1], portfolio["dataset_id"]))
    assert assert_falls_back(desk, portfolio, "inputs_out_of_range")["fallback_detail"].endswith(": B.")


def test_an_exception(desk, portfolio, monkeypatch):
    monkeypatch.setattr(Direct, "act", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in assert_falls_back(desk, portfolio, "model_error")["fallback_detail"]


@pytest.mark.parametrize("config", [{"model_timeout_seconds": 0.05}], indirect=True)
def test_a_time_out(desk, portfolio, monkeypatch):
    release = Event()
    monkeypatch.setattr(Direct, "act", lambda *_: release.wait())
    assert_falls_back(desk, portfolio, "model_timeout")
    release.set()


def test_invalid_output(desk, portfolio, monkeypatch):
    for wish in ([np.nan] * 6, [np.inf, 0, 0, 0, 0, 0], [-0.1, 0.5, 0, 0, 0, 0], [0.5] * 6, [0.5, 0.5]):
        monkeypatch.setattr(Direct, "act", lambda _, __, holdings, wish=wish: holdings.new_tensor(wish))
        assert_falls_back(desk, portfolio, "invalid_output")


def test_a_replay_matches_after_everything_has_moved_on_and_names_what_no_longer_does(
    desk, portfolio, database, monkeypatch
):
    def replayed(proposal):
        answer = ok(desk.viewer.post(f"/v1/proposals/{proposal['id']}/replay"))
        return answer["matches"], answer["model_asked"], {each["field"] for each in answer["differences"]}

    with monkeypatch.context() as patch:
        patch.setattr(Direct, "act", lambda *_: 1 / 0)
        crashed = ok(desk.propose(portfolio))
    ok(desk.fill(first := desk.approved(portfolio)))
    ok(desk.upload(PRICES.iloc[-1:], portfolio["dataset_id"]))
    change = {"mandate": {"max_weight": 0.2}, "reason": "Tighter."}
    ok(desk.officer.post(f"/v1/portfolios/{portfolio['id']}/mandate", json=change))
    ok(desk.judge(portfolio["model_id"], "retire"))
    assert [replayed(first), replayed(crashed)] == [(True, True, set()), (True, False, set())]

    with database.write() as session:
        session.execute(update(Holdings).filter_by(version=1).values(cash=Decimal(99_000)))
    assert replayed(first)[2] >= {"cash", "value", "orders"}
    assert [event["data"]["matches"] for event in desk.events(first)[-2:]] == [True, False]
