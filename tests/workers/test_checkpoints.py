from datetime import timedelta

import pytest
import torch
from sqlalchemy import select

from tests.desk import ok, refusal
from tests.markets import random_walks, trending
from trimtab.jobs import service as jobs
from trimtab.jobs.tables import Job, SavedFit
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.catalog import policy_class
from trimtab_workers import checkpoints
from trimtab_workers.runner import run_job

on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
QUICK = {"options": {"updates": 5}}


class Killed(BaseException):
    pass


@pytest.fixture
def attempt(database, config, monkeypatch):
    """Run a job, which is cut off as it begins one fit more than `most`. Gives the rows of each fit that it made."""

    def run(job, most=99):
        agent, made = policy_class(job["request"].get("agent", "direct")), []
        fit = agent.fit

        def counted(panel, *rest):
            if len(made) == most:
                raise Killed
            made.append(len(panel))
            return fit(panel, *rest)

        with monkeypatch.context() as patch:
            patch.setattr(agent, "fit", counted)
            try:
                run_job(database, config, job["id"])
            except Killed:
                with database.read() as session:
                    worker = session.get(Job, job["id"]).worker
                jobs.release(database, worker, "shut down")
        return made

    return run


def saved(database):
    with database.read() as session:
        return session.scalars(select(SavedFit)).all()


def outcome(desk, job):
    model = desk.get(f"jobs/{job['id']}")["model_id"]
    return desk.get(f"models/{model}")["digest"], desk.get(f"models/{model}/curves")


@pytest.mark.parametrize("recipe", [QUICK, {"agent": "regime", "options": {"doubt": 0}}])
def test_training_that_is_cut_off_after_every_fit_repeats_none_and_gives_the_same_model(
    desk, database, attempt, recipe
):
    portfolio = desk.open(trending(600))
    unbroken, broken = (ok(desk.submit(portfolio, **recipe)) for _ in range(2))
    fits = attempt(unbroken)
    assert len(fits) > jobs.MOST_ATTEMPTS
    assert [attempt(broken, 1) for _ in fits] == [[rows] for rows in fits]
    assert (outcome(desk, broken), saved(database)) == (outcome(desk, unbroken), [])
    started = [event["data"]["saved_fits"] for event in desk.events(broken) if event["action"] == "job.started"]
    assert started == list(range(len(fits)))


@on_sqlite
@pytest.mark.parametrize("harm", ["weights", "manifest", "another release"])
def test_a_checkpoint_that_cannot_be_trusted_is_fitted_again(desk, database, attempt, monkeypatch, harm):
    job = ok(desk.submit(desk.open(random_walks(300)), **QUICK))
    first = attempt(job, 1)
    with database.write() as session:
        row = session.scalar(select(SavedFit))
        if harm == "weights":
            row.weights = row.weights[:-1] + bytes([row.weights[-1] ^ 1])
        elif harm == "manifest":
            row.manifest = row.manifest.replace('"selection_trust": 0.0', '"selection_trust": 1.0')
        else:
            monkeypatch.setattr(checkpoints, "code_version", lambda: "2")
    assert attempt(job, 1) == first
    assert attempt(job, 1) > first


@on_sqlite
def test_backtests_sweeps_and_cards_resume_too(desk, attempt):
    portfolio = desk.open(random_walks(300))
    sweep = ok(desk.submit(portfolio, kind="sweep", options={"updates": [5]}))
    job = desk.get("jobs", parent_id=sweep["id"])["items"][0]
    for kind in ("backtest", "sweep", "card"):
        assert job["kind"] == kind
        assert attempt(job, 1) < attempt(job, 1)
        if kind != "card":
            attempt(job)
            job = sweep if kind == "backtest" else desk.get("jobs", parent_id=sweep["id"])["items"][0]


def test_a_stale_worker_saves_no_checkpoint(desk, database, attempt, monkeypatch):
    job, claim = ok(desk.submit(desk.open(random_walks(220)), **QUICK)), jobs.claim

    def overtaken(*arguments):
        first = claim(*arguments)
        jobs.release(database, arguments[-1], "died")
        assert claim(database, job["id"], timedelta(hours=1)).attempt == 2
        return first

    monkeypatch.setattr(jobs, "claim", overtaken)
    monkeypatch.setattr(jobs, "renew", lambda *_: True)
    assert attempt(job)
    assert (saved(database), desk.get("models")["items"]) == ([], [])


@on_sqlite
@pytest.mark.parametrize("allocate", [lambda: bytearray(2**60), lambda: torch.empty(2**58)])
def test_a_job_that_is_refused_memory_fails_once_and_says_so(desk, work, monkeypatch, allocate):
    monkeypatch.setattr(EqualWeight, "fit", lambda *_: allocate())
    job = work(desk.open(), agent="equal-weight")
    assert (job["state"], job["attempt"], job["error"][:21]) == ("failed", 1, "it ran out of memory:")


@on_sqlite
def test_a_job_that_would_cost_too_much_is_refused_and_the_largest_sweep_of_defaults_is_not(desk):
    prices = random_walks(1000, assets=500).rename(columns=lambda letter: f"S{ord(letter)}")
    portfolio, most = desk.open(prices), {"options": {"updates": 100_000}}
    # 500 assets x (1,000 rows + 100 x 100,000 updates x 6 fits)
    for kind in ("train", "backtest"):
        assert "cost 30,000 million" in refusal(desk.submit(portfolio, kind=kind, **most), 422)
    sweep = {"kind": "sweep", "seeds": list(range(200))}
    assert "first 7 of its 200" in refusal(desk.submit(portfolio, **sweep, options={"updates": [10_000]}), 422)
    assert desk.get("jobs")["items"] == []
    ok(desk.submit(portfolio, **sweep, agents=["ppo"]))
