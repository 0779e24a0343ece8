import os
import time
from datetime import timedelta
from threading import Event, Thread

import pytest
from sqlalchemy import update

from tests.desk import ok, refusal
from tests.markets import random_walks
from tests.servers import wait_for
from trimtab import clock
from trimtab.jobs import service as jobs
from trimtab.jobs.tables import Job
from trimtab_models.agents.baselines import EqualWeight
from trimtab_workers.runner import run_job

LONG = timedelta(hours=1)


@pytest.fixture
def job(desk):
    return ok(desk.submit(desk.open(), agent="equal-weight"))


@pytest.fixture
def in_background(database, config, job, monkeypatch):
    """Start the job on a thread, with `fit` doing this first."""

    def start(work):
        monkeypatch.setattr(EqualWeight, "fit", lambda _, __, progress: work(progress) and EqualWeight())
        thread = Thread(target=run_job, args=(database, config, job["id"]), daemon=True)
        thread.start()
        return thread

    return start


def forever(progress):
    while True:
        progress(0.5)
        time.sleep(0.01)


def expire_leases(database):
    with database.write() as session:
        session.execute(update(Job).values(due_at=clock.now() - LONG))
    return jobs.sweep(database)


def test_a_duplicate_message_runs_nothing(desk, database, config, job):
    for _ in range(2):
        run_job(database, config, job["id"])
    assert desk.actions(job) == ["job.submitted", "job.started", "job.succeeded"]
    assert len(desk.get("models")["items"]) == 1


def test_a_backtest_runs_on_the_prices_that_it_was_given_and_registers_nothing(desk, database, config):
    prices = random_walks(50)
    portfolio = desk.open(prices.iloc[:-1])
    job = ok(desk.submit(portfolio, kind="backtest", agent="buy-and-hold"))
    ok(desk.upload(prices, portfolio["dataset_id"]))
    run_job(database, config, job["id"])
    job = desk.wait(job)
    assert (job["queue"], job["model_id"], job["result"]["end"]) == ("cpu", None, "2024-06-27")
    expected = (prices.iloc[-2] / prices.iloc[1]).mean() / 1.001
    assert job["result"]["curves"]["values"]["buy-and-hold"][-1] == pytest.approx(expected)


def test_jobs_that_cannot_work_are_refused_at_once(desk):
    portfolio = desk.open(random_walks(50))
    for fields, status, cause in [
        ({"kind": "dance"}, 422, "dance"),
        ({"agent": "oracle"}, 422, "choose from direct"),
        ({"agent": "buy-and-hold"}, 422, "cannot serve"),
        ({}, 422, "too few rows"),
        ({"kind": "backtest", "agent": "equal-weight", "start": "2030-01-01"}, 422, "after the last price"),
        ({"kind": "backtest", "model_id": "x"}, 404, "no model"),
        ({"portfolio_id": "x"}, 404, "no portfolio"),
    ]:
        assert cause in refusal(desk.submit(portfolio, **fields), status)
    assert desk.get("jobs")["items"] == []


def test_a_cancelled_job_never_starts(desk, database, config, job):
    assert ok(desk.manager.post(f"/v1/jobs/{job['id']}/cancel"))["state"] == "cancelled"
    run_job(database, config, job["id"])
    assert desk.actions(job) == ["job.submitted", "job.cancelled"]
    refusal(desk.manager.post(f"/v1/jobs/{job['id']}/cancel"), 409)


def test_a_running_job_shows_progress_and_stops_when_cancelled(desk, job, in_background):
    thread = in_background(forever)
    wait_for(lambda: 0 < desk.get(f"jobs/{job['id']}")["progress"] < 1, "progress")
    ok(desk.manager.post(f"/v1/jobs/{job['id']}/cancel"))
    wait_for(lambda: not thread.is_alive(), "stop")
    assert (desk.wait(job)["state"], desk.get("models")["items"]) == ("cancelled", [])


def test_an_error_fails_the_job_once_with_its_cause(desk, job, in_background):
    in_background(lambda _: 1 / 0).join()
    job = desk.wait(job)
    assert (job["state"], job["attempt"], "ZeroDivisionError" in job["error"]) == ("failed", 1, True)


@pytest.mark.parametrize("config", [{"job_timeout_seconds": 0.2, "lease_seconds": 1}], indirect=True)
def test_a_hung_job_fails_at_its_deadline_and_ends_its_process(desk, job, in_background, monkeypatch):
    ended = Event()
    monkeypatch.setattr(os, "_exit", lambda _: ended.set())
    thread = in_background(lambda _: ended.wait())
    assert desk.wait(job)["error"] == "it ran for more than 0.2 seconds"
    wait_for(lambda: not thread.is_alive(), "end of the process")
    assert desk.get("models")["items"] == []


def test_a_stale_workers_result_is_refused(desk, database, job, in_background, monkeypatch):
    monkeypatch.setattr(jobs, "renew", lambda *_: True)
    go_on = Event()
    thread = in_background(lambda _: go_on.wait())
    desk.wait(job, "running")
    expire_leases(database)
    desk.wait(job, "queued")
    assert jobs.claim(database, job["id"], LONG).attempt == 2
    go_on.set()
    thread.join()
    assert (desk.get(f"jobs/{job['id']}")["state"], desk.get("models")["items"]) == ("running", [])


def test_a_job_whose_workers_keep_dying_fails_after_three_attempts(desk, database, job):
    for attempt in (1, 2, 3):
        desk.wait(job, "queued")
        claim = jobs.claim(database, job["id"], LONG)
        assert (claim.attempt, jobs.sweep(database), jobs.renew(database, claim, 0.1)) == (attempt, [], True)
        expire_leases(database)
    assert "3 attempts" in desk.wait(job)["error"]
    assert not jobs.renew(database, claim, 0.2)
