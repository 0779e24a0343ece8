"""Cards, the count of trials, comparisons, models put forward, and retraining."""

import numpy as np
import pytest
from sqlalchemy import update

from tests.desk import PAPER, at_once, ok, refusal
from tests.markets import random_walks, table
from trimtab.job_kinds.retraining import retrain_due
from trimtab.registry.tables import Model, StoredCard
from trimtab_workers.runner import run_job

QUICK = {"updates": 2}
on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def children(desk, job):
    return desk.get("jobs", parent_id=job["id"])["items"][::-1]


def test_training_starts_a_card_that_is_served_once_made_and_named_in_the_approval(desk, work, database, config):
    prices = random_walks(60)
    portfolio = desk.open(prices.iloc[:-1])
    job = work(portfolio, agent="equal-weight")
    path, (child,) = f"/v1/models/{job['model_id']}/card", children(desk, job)
    assert f"{child['id']} is queued" in refusal(desk.viewer.get(path), 409)
    again = {"kind": "card", "model_id": job["model_id"]}
    assert "already has" in refusal(desk.submit(portfolio, **again), 409)
    assert "belongs to" in refusal(desk.submit(desk.open(), **again), 422)

    ok(desk.manager.post(f"/v1/jobs/{child['id']}/cancel"))
    ok(desk.upload(prices, portfolio["dataset_id"]))
    assert work(portfolio, **again)["state"] == "succeeded"
    card = ok(desk.viewer.get(path))
    assert card["strategies"]["equal-weight"]["metrics"] == job["result"]["metrics"]
    assert card["curves"]["dates"][-1] == "2024-06-27"
    assert "In brief" in desk.viewer.get(f"{path}.html").text

    ok(desk.judge(job["model_id"]))
    _, made, approved = desk.events({"id": job["model_id"]})
    assert (made["action"], approved["data"]["card_digest"]) == ("model.card_made", made["data"]["digest"])
    with database.write() as session:
        session.execute(update(StoredCard).values(content="{}"))
    assert "damaged" in refusal(desk.viewer.get(path), 409)


def test_every_trial_on_the_dataset_counts_against_a_verdict_also_later_and_cancelled_ones(desk, work):
    # The calm asset leads by a t statistic of about 2.6: enough for one trial, and not for four.
    swings = np.random.default_rng(0).standard_normal((2, 1000))
    swings = (swings - swings[:, 401:].mean(1, keepdims=True)) / swings[:, 401:].std(1, keepdims=True)
    calm, wild = 0.002 * swings[0] + 0.0005, 0.02 * swings[1] + 0.0005 - 2.65 * 0.02 / 600**0.5
    prices = table(start="2019-01-01", A=100 * np.cumprod(1 + calm), B=100 * np.cumprod(1 + wild))
    portfolio = desk.open(prices, terms={"cost_bps": 0})
    model = work(portfolio, agent="inverse-volatility")["model_id"]

    def judged():
        found = desk.get(f"models/{model}")
        assert found["verdict"] == found["evidence"]["verdict"] == desk.get("models")["items"][-1]["verdict"]
        return found["verdict"], found["evidence"]["luck"]["trials"]

    work(desk.open(prices), agent="equal-weight", kind="backtest")
    assert judged() == ("beats_baseline", 1)
    ok(desk.upload(table(start="2023-01-02", A=[prices["A"].iloc[-1]]), portfolio["dataset_id"]))
    neighbour = desk.open(dataset_id=portfolio["dataset_id"])
    for _ in range(3):
        ok(desk.manager.post(f"/v1/jobs/{ok(desk.submit(neighbour))['id']}/cancel"))
    assert judged() == ("no_evidence", 4)
    assert "how many trials" in desk.get(f"models/{model}")["evidence"]["summary"]
    ok(desk.judge(model))
    assert desk.events({"id": model})[-1]["data"]["verdict"] == "no_evidence"


@on_sqlite
def test_models_are_compared_over_the_dates_that_they_share(desk, work):
    prices, free = random_walks(600, 2), {"cost_bps": 0, "delay": 0}
    first, second = (
        work(desk.open(prices[[symbol]], terms=free), agent="equal-weight", start=str(prices.index[row].date()))
        for symbol, row in (("A", 100), ("B", 300))
    )
    ids = [first["model_id"], second["model_id"]]
    found, returns = desk.get("comparison", model_id=ids), prices.iloc[300:].pct_change()
    sharpes = (returns.mean() / returns.std() * 252**0.5).tolist()
    assert (found["start"], len(found["notes"])) == (str(prices.index[300].date()), 2)
    assert [found["standings"][key]["metrics"]["sharpe"] for key in ids] == pytest.approx(sharpes)
    assert found["standings"][ids[1]]["over_first"]["estimate"] == pytest.approx(sharpes[1] - sharpes[0])
    assert "2 to 8" in refusal(desk.viewer.get("/v1/comparison", params={"model_id": ids[:1] * 2}), 422)
    apart = work(desk.open(random_walks(50, end="2010-01-01")), agent="equal-weight")["model_id"]
    assert "different dates" in refusal(desk.viewer.get("/v1/comparison", params={"model_id": [ids[0], apart]}), 422)


def test_a_model_put_forward_has_the_same_weights_and_its_own_test_and_approval(desk, work):
    prices = random_walks(420)
    source = work(desk.open(prices.iloc[:400]), by=desk.both, options=QUICK, start=str(prices.index[280].date()))
    target = desk.open(prices, mandate=PAPER | {"max_weight": 0.2})
    job = work(target, kind="adopt", model_id=source["model_id"])
    original, model = (desk.get(f"models/{each['model_id']}") for each in (source, job))
    assert (model["digest"], model["origin_id"], model["state"]) == (original["digest"], original["id"], "pending")
    evidence = model["evidence"]
    assert evidence["refits"] == [str(prices.index[row].date()) for row in (280, 351, 399)]
    assert (evidence["start"], evidence["end"], evidence["in_sample"]) == (evidence["refits"][0], "2024-06-28", False)
    assert (evidence["luck"]["trials"], children(desk, job)[0]["kind"]) == (2, "card")

    refusal(desk.judge(model["id"], by=desk.both), 403)
    ok(desk.judge(model["id"], override=True))
    assert desk.get(f"models/{original['id']}")["state"] == "pending"
    proposal = ok(desk.propose(target))
    assert (proposal["model_id"], max(proposal["weights"].values())) == (model["id"], pytest.approx(0.2))


@on_sqlite
def test_a_model_is_not_put_forward_where_it_cannot_be_tested(desk, work, database):
    prices = random_walks(400)
    model = work(desk.open(prices), options=QUICK, start=str(prices.index[340].date()))["model_id"]
    for others, fields, cause in [
        (prices.iloc[:300], {}, "no earlier date"),
        (prices, {"start": str(prices.index[300].date())}, "no earlier date"),
        (prices.iloc[::5], {}, "rows a year"),
    ]:
        assert cause in refusal(desk.submit(desk.open(others), kind="adopt", model_id=model, **fields), 422)
    home = {"id": desk.get(f"models/{model}")["portfolio_id"]}
    assert "already has these weights" in refusal(desk.submit(home, kind="adopt", model_id=model), 409)
    copy = work(desk.open(prices), kind="adopt", model_id=model)["model_id"]
    with database.write() as session:
        session.execute(update(Model).filter_by(id=model).values(tested_verdict="worse"))
    assert "override" in refusal(desk.judge(copy), 409)
    ok(desk.judge(model, "reject"))
    assert "rejected" in refusal(desk.submit(desk.open(prices), kind="adopt", model_id=copy), 409)
    assert "rejected" in refusal(desk.submit(desk.open(prices), kind="adopt", model_id=model), 409)


@on_sqlite
@pytest.mark.parametrize("agent", ["regime", "inverse-volatility"])
def test_a_model_put_forward_for_other_assets_gets_its_own_card(desk, work, database, config, agent):
    source = work(desk.open(random_walks(300)), agent=agent)
    job = work(desk.open(random_walks(420, 2, seed=1)), kind="adopt", model_id=source["model_id"])
    run_job(database, config, children(desk, job)[0]["id"])
    card = desk.get(f"models/{job['model_id']}/card")
    assert (card["strategies"][agent]["metrics"], len(card["holdings"]["assets"])) == (job["result"]["metrics"], 2)


def test_a_serving_model_gets_one_challenger_when_history_has_grown_by_a_quarter(desk, work, database, config):
    prices = random_walks(440)
    portfolio, opted_out = desk.open(prices.iloc[:300]), desk.open(prices.iloc[:300])
    job = work(portfolio, by=desk.both, agent="regime", seed=3, options={"doubt": 2})
    other, unapproved = work(opted_out, agent="regime", retrain=False), work(portfolio, agent="regime")
    for each in (job, other):
        ok(desk.judge(each["model_id"], override=True))
    ok(desk.upload(prices, opted_out["dataset_id"]))

    def challengers(rows):
        ok(desk.upload(prices.iloc[:rows], portfolio["dataset_id"]))
        at_once(*[lambda: retrain_due(database)] * 3)
        return [
            child for each in (job, other, unapproved) for child in children(desk, each) if child["kind"] == "train"
        ]

    assert challengers(372) == []
    (lost,) = challengers(378)
    ok(desk.manager.post(f"/v1/jobs/{lost['id']}/cancel"))
    assert len(challengers(390)) == 1
    _, started = challengers(402)
    assert len(challengers(430)) == 2
    run_job(database, config, started["id"])
    model = desk.get(f"models/{desk.wait(started)['model_id']}")
    assert (model["state"], model["challenges"], model["requested_by"]) == ("pending", job["model_id"], "both")
    assert (model["policy"]["seed"], model["policy"]["config"]["options"]["doubt"]) == (3, 2)
    assert model["policy"]["trained_through"] == str(prices.index[401].date())
    assert len(challengers(440)) == 2
    assert desk.actions({"id": job["model_id"]})[-1] == "model.retraining"
