import pytest
from sqlalchemy import update

from tests.desk import ok, refusal
from tests.markets import random_walks
from trimtab import clock
from trimtab.registry.tables import Model


@pytest.fixture
def portfolio(desk):
    return desk.open()


@pytest.fixture
def register(work, portfolio):
    return lambda **fields: work(portfolio, agent="equal-weight", **fields)["model_id"]


def test_a_trained_model_records_its_origin_and_evidence(desk, work):
    prices = random_walks(300)
    job = work(desk.open(prices), seed=7, start=str(prices.index[250].date()))
    model = desk.get(f"models/{job['model_id']}")
    assert (job["state"], job["progress"]) == ("succeeded", 1)
    assert (model["state"], model["version"], model["dataset_version"], model["requested_by"]) == (
        "pending",
        1,
        1,
        "manager",
    )
    policy, evidence = model["policy"], model["evidence"]
    assert (policy["agent"], policy["seed"], policy["trained_through"]) == ("direct", 7, "2024-06-28")
    assert policy["code_version"].startswith("0.")
    assert (evidence["in_sample"], evidence["refits"], model["verdict"]) == (False, [evidence["start"]], "no_evidence")
    assert "refitted on all the prices, up to 2024-06-28" in evidence["final_fit"]
    curves = desk.get(f"models/{model['id']}/curves")
    assert (len(curves["dates"]), list(curves["values"])) == (50, ["direct", "equal-weight", "buy-and-hold"])

    replay = work({"id": model["portfolio_id"]}, kind="backtest", model_id=model["id"])["result"]
    assert (replay["in_sample"], replay["verdict"]) == (True, None)


def test_only_another_officer_puts_a_model_into_service(desk, portfolio, register):
    model = register(by=desk.both)
    refusal(desk.judge(model, by=desk.both), 403)
    refusal(desk.judge(model, by=desk.admin), 403)
    assert ok(desk.propose(portfolio))["source"] == "fallback"
    assert ok(desk.judge(model))["state"] == "serving"
    assert ok(desk.propose(portfolio))["source"] == "model"
    refusal(desk.judge(model), 409)
    assert desk.actions({"id": model}) == [
        "model.registered",
        "model.refused",
        "model.refused",
        "model.approved",
        "model.refused",
    ]


def test_any_past_time_gives_the_model_its_approver_and_the_reason(desk, portfolio, register):
    first, second, times = register(), register(), [clock.now()]
    for model, action, by in [
        (first, "approve", None),
        (second, "approve", desk.both),
        (first, "rollback", None),
        (first, "retire", None),
    ]:
        ok(desk.judge(model, action, by, reason=f"Step {len(times)}."))
        times.append(clock.now())
    path = f"portfolios/{portfolio['id']}/model"
    refusal(desk.manager.get(f"/v1/{path}", params={"at": times[0].isoformat()}), 404)
    refusal(desk.manager.get(f"/v1/{path}", params={"at": "0001-01-01T00:00:00+14:00"}), 422)
    served = [desk.get(path, at=time.isoformat()) for time in times[1:]]
    assert [(s["model_version"], s["action"], s["decided_by"], s["reason"]) for s in served] == [
        (1, "approved", "officer", "Step 1."),
        (2, "approved", "both", "Step 2."),
        (1, "rolled_back", "officer", "Step 3."),
        (None, "retired", "officer", "Step 4."),
    ]
    assert desk.get(f"portfolios/{portfolio['id']}/appointments")["items"] == served[::-1]
    assert [model["state"] for model in desk.get("models")["items"]] == ["superseded", "retired"]


def test_a_rollback_cannot_stand_in_for_an_approval(desk, register):
    pending, rejected, retired = register(), register(), register()
    ok(desk.judge(rejected, "reject"))
    ok(desk.judge(retired))
    ok(desk.judge(retired, "retire"))
    for model, action in [(pending, "rollback"), (rejected, "rollback"), (retired, "rollback"), (rejected, "approve")]:
        refusal(desk.judge(model, action), 409)


def test_a_worse_model_needs_override_and_a_damaged_one_cannot_serve(desk, register, database):
    worse, damaged = register(), register()
    with database.write() as session:
        session.execute(update(Model).filter_by(id=worse).values(tested_verdict="worse"))
        session.execute(update(Model).filter_by(id=damaged).values(weights=b""))
    assert "override" in refusal(desk.judge(worse), 409)
    ok(desk.judge(worse, override=True))
    assert "damaged" in refusal(desk.judge(damaged, override=True), 409)
    assert desk.get(f"models/{worse}")["state"] == "serving"
