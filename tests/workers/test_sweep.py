import pytest

from tests.desk import ok, refusal
from tests.markets import random_walks
from trimtab.jobs import service as jobs
from trimtab_models.agents.classical import MinVariance
from trimtab_workers.runner import run_job

GRID = {
    "kind": "sweep",
    "agents": ["regime", "inverse-volatility", "min-variance"],
    "options": {"doubt": [0, 1], "years": [0.5]},
    "seeds": [4, 5],
}


@pytest.fixture
def sweep(desk):
    return ok(desk.submit(desk.open(random_walks(500)), **GRID))


def trials_of(desk, sweep):
    return desk.get("jobs", parent_id=sweep["id"])["items"][::-1]


def test_a_sweep_waits_for_its_trials_and_registers_the_best_alone(desk, database, config, sweep, monkeypatch):
    monkeypatch.setattr(MinVariance, "weights", lambda *_: [][0])
    trials = trials_of(desk, sweep)
    assert [tuple(each["request"][key] for key in ("agent", "seed", "options")) for each in trials] == [
        *(("regime", seed, {"doubt": doubt}) for seed in (4, 5) for doubt in (0, 1)),
        ("inverse-volatility", 4, {"years": 0.5}),
        ("min-variance", 4, {"years": 0.5}),
    ]
    for trial in trials[:-1]:
        run_job(database, config, trial["id"])
        run_job(database, config, sweep["id"])
    assert sweep["id"] not in [job.id for job in jobs.sweep(database)]
    waiting = desk.get(f"jobs/{sweep['id']}")
    assert (waiting["state"], waiting["progress"]) == ("queued", pytest.approx(5 / 7))

    for expected in (trials[-1], sweep):
        assert jobs.oldest_queued(database, ["cpu", "gpu"]) == expected["id"]
        run_job(database, config, expected["id"])
    result, (model,) = desk.wait(sweep)["result"], desk.get("models")["items"]
    *ranked, failed = result["ranking"]
    tested = [desk.get(f"jobs/{each['job_id']}")["result"] for each in ranked]
    sharpes = [each["metrics"]["sharpe"] for each in tested]
    assert (sharpes, len({each["start"] for each in tested})) == (sorted(sharpes, reverse=True), 1)
    assert (failed["state"], "IndexError" in failed["error"]) == ("failed", True)
    assert (model["agent"], result["metrics"]) == (ranked[0]["agent"], tested[0]["metrics"])
    assert (result["luck"]["trials"], result["luck"]["overfitting"]["trials"]) == (6, 5)
    assert trials_of(desk, sweep)[-1]["kind"] == "card"


def test_cancelling_a_sweep_cancels_the_trials_that_have_not_ended(desk, database, config, sweep):
    run_job(database, config, trials_of(desk, sweep)[0]["id"])
    ok(desk.manager.post(f"/v1/jobs/{sweep['id']}/cancel"))
    assert [each["state"] for each in trials_of(desk, sweep)] == ["succeeded"] + ["cancelled"] * 5


def test_a_sweep_with_no_result_fails(desk, database, config, sweep):
    for trial in trials_of(desk, sweep):
        ok(desk.manager.post(f"/v1/jobs/{trial['id']}/cancel"))
    run_job(database, config, sweep["id"])
    assert (desk.wait(sweep)["error"], desk.get("models")["items"]) == ("no trial succeeded: cancelled", [])


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_sweep_that_cannot_work_queues_nothing(desk):
    portfolio = desk.open()
    for fields, cause in [
        ({"options": {"encoder": ["mlp"]}}, "none of these agents takes the option encoder"),
        ({"options": {"years": [1, 99]}}, "inverse-volatility: option years"),
        ({"options": {"years": []}}, "at least 1"),
        ({"agents": ["buy-and-hold"], "options": {}}, "cannot serve"),
        ({"seeds": list(range(100))}, "this one has 202"),
    ]:
        assert cause in refusal(desk.submit(portfolio, **GRID | fields), 422)
    assert desk.get("jobs")["items"] == []
