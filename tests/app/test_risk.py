from threading import Event

import pytest
from sqlalchemy import update

from tests.desk import PAPER, at_once, ok
from tests.markets import random_walks
from tests.servers import wait_for
from trimtab.proposals import risk
from trimtab.registry.tables import Model
from trimtab_models.agents.classical import InverseVolatility

PRICES = random_walks(320)
on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture
def proposal(desk, work):
    portfolio = desk.open(PRICES.iloc[:300], mandate=PAPER | {"restricted": ["D"], "do_not_sell": ["A"]})
    model_id = work(portfolio, agent="inverse-volatility", start=str(PRICES.index[280].date()))["model_id"]
    ok(desk.judge(model_id, override=True))
    return ok(desk.propose(portfolio)) | {"dataset_id": portfolio["dataset_id"]}


def view(desk, proposal):
    return ok(desk.viewer.get(f"/v1/proposals/{proposal['id']}/risk"))


def test_a_past_proposal_is_seen_as_it_was_made(desk, proposal):
    ok(desk.fill(ok(desk.decide(proposal))))
    ok(desk.upload(PRICES.iloc[300:] * [0.7, 1, 1, 1], proposal["dataset_id"]))
    change = {"mandate": {"max_weight": 0.2}, "reason": "Tighter."}
    ok(desk.officer.post(f"/v1/portfolios/{proposal['portfolio_id']}/mandate", json=change))
    ok(desk.judge(proposal["model_id"], "retire"))

    found = view(desk, proposal)
    returns = PRICES.iloc[:300].pct_change().iloc[-252:] @ list(proposal["resulting_weights"].values())
    assert (found["current"]["volatility"], found["proposed"]["volatility"]) == pytest.approx(
        (0, returns.std() * 252**0.5)
    )
    assert (found["cost"], found["window"]["last"]) == (proposal["cost"], proposal["as_of"])
    assert {limit["field"]: limit["bound"] for limit in found["limits"]} == {"restricted": True, "do_not_sell": False}
    assert "one over its volatility" in found["why"]["summary"]
    assert {trade["symbol"] for trade in found["why"]["trades"]} == {"A", "B", "C"}


@on_sqlite
def test_it_is_worked_out_once_on_first_view_and_blocks_no_writer(desk, database, monkeypatch):
    calls, measure = [], risk.measure

    def watched(*arguments):
        calls.append(database.engine.pool.checkedout())
        return measure(*arguments)

    monkeypatch.setattr(risk, "measure", watched)
    first, second = (ok(desk.propose(desk.open())) for _ in range(2))
    assert calls == []
    assert view(desk, first)["why"]["summary"].startswith("This is a fallback. Nothing learned played a part.")
    assert calls == [0]
    at_once(*[lambda: view(desk, first), lambda: view(desk, second)] * 2)
    assert len(calls) == 2


@on_sqlite
@pytest.mark.parametrize("damage", [{"weights": b"junk"}, {"manifest": "{}"}, None])
def test_a_model_that_no_longer_works_cannot_explain_but_the_risk_stands(desk, proposal, database, monkeypatch, damage):
    monkeypatch.setattr(InverseVolatility, "act", lambda *_: 1 / 0)
    if damage:
        with database.write() as session:
            session.execute(update(Model).values(**damage))
    found = view(desk, proposal)
    assert (found["why"]["explained"], found["why"]["trades"]) == (False, [])
    assert ("damaged" if damage else "ZeroDivisionError") in found["why"]["summary"]
    assert found["proposed"]["volatility"] > 0.1
    assert [limit["bound"] for limit in found["limits"]] == [None, None]


@on_sqlite
@pytest.mark.parametrize("config", [{"model_timeout_seconds": 1}], indirect=True)
def test_a_hung_model_is_asked_once_and_shown_if_it_ever_answers(desk, proposal, monkeypatch):
    release, asked, act = Event(), [], InverseVolatility.act
    monkeypatch.setattr(InverseVolatility, "act", lambda *x: (asked.append(1), release.wait(30), act(*x))[-1])
    for _ in range(3):
        assert "no answer within 1 seconds" in view(desk, proposal)["why"]["summary"]
    assert len(asked) == 1
    release.set()
    wait_for(lambda: view(desk, proposal)["why"]["explained"], "the explanation")
