"""Faults that the seeded run does not make: slowness that is no freeze, a read-only database, and a job's limits."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, Thread

import psutil
import pytest
from sqlalchemy import event, text

from tests.desk import ok, refusal
from tests.markets import random_walks
from tests.servers import wait_for
from tests.stack import Stack
from trimtab import pulse, sweeper
from trimtab.audit import service as audit
from trimtab.datasets import service as datasets
from trimtab.db import Database, take_turn
from trimtab_workers import endings
from trimtab_workers.embedded import supervised

on_postgres = pytest.mark.parametrize("store", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
LONG = {"options": {"updates": 50_000}}


@on_postgres
def test_a_slow_holder_keeps_its_lock_and_whoever_waits_for_it_goes_on_waiting(config, database):
    other, waited = Database(config.database()), []

    def wait():
        with other.write() as session:
            take_turn(session, "slow")
            waited.append(True)

    with database.write() as session:
        take_turn(session, "slow")
        (waiter := Thread(target=wait)).start()
        time.sleep(pulse.PATIENCE + 2)
        audit.record(session, "system:test", "test.slow", "nothing")
        assert not waited
    waiter.join()
    other.engine.dispose()
    assert waited


@on_postgres
def test_new_prices_wait_only_for_the_decisions_that_came_before_them(desk, database):
    prices = random_walks(30)
    dataset = ok(desk.upload(prices.iloc[:-1]))["id"]

    def waiting(count):
        with database.read() as session:
            return session.scalar(text(WAITING)) == count

    def latest():
        with database.write() as session:
            return datasets.hold_latest(session, dataset)

    with ThreadPoolExecutor() as pool, database.write() as session:
        datasets.hold_latest(session, dataset)
        upload = pool.submit(desk.upload, prices, dataset)
        wait_for(lambda: waiting(1), "upload in the queue")
        later = pool.submit(latest)
        wait_for(lambda: later.done() or waiting(2), "second reader")
    assert (upload.result().status_code, later.result()) == (201, 2)


@on_sqlite
def test_memory_does_not_grow_with_each_days_prices(store, monkeypatch, request):
    monkeypatch.setattr(sweeper, "chores", lambda *_: {})
    desk = request.getfixturevalue("desk")
    prices = random_walks(30)
    portfolio = desk.open(prices.iloc[:24])
    for rows in range(25, 31):
        ok(desk.upload(prices.iloc[:rows], portfolio["dataset_id"]))
        ok(desk.propose(portfolio))
    assert {number for dataset, number, _ in list(datasets._PANELS) if dataset == portfolio["dataset_id"]} == {6, 7}


@on_postgres
@pytest.mark.parametrize("action", ["", "/cancel"])
def test_an_outage_while_an_answer_is_put_together_is_no_fault_of_the_request(desk, database, action):
    job = ok(desk.submit(desk.open(), agent="equal-weight"))

    @event.listens_for(database.engine, "before_cursor_execute", retval=True)
    def cut_off(_, __, statement, parameters, *___):
        late = statement.startswith("SELECT jobs.result")
        return ("SELECT pg_terminate_backend(pg_backend_pid())", {}) if late else (statement, parameters)

    answer = desk.manager.request("POST" if action else "GET", f"/v1/jobs/{job['id']}{action}")
    assert refusal(answer, 503) == "the database is unavailable: try again"


@on_postgres
def test_a_read_only_database_is_not_ready(desk, database):
    ok(desk.nobody.get("/readyz"))
    with database.write() as session:
        session.execute(text(f"ALTER DATABASE {database.engine.url.database} SET default_transaction_read_only = on"))
    database.engine.dispose()
    assert "read-only" in refusal(desk.nobody.get("/readyz"), 503)
    refusal(desk.upload(random_walks(10)), 503)


@on_sqlite
def test_a_chore_that_fails_and_one_that_hangs_hold_up_no_other(monkeypatch, config, database):
    done, over = [], Event()
    monkeypatch.setattr(sweeper, "SECONDS_BETWEEN", 0.01)
    monkeypatch.setattr(sweeper, "catch_up_all", lambda _: done.append("failed") or 1 / 0)
    monkeypatch.setattr(sweeper, "lapse_outdated", lambda _: over.wait())
    monkeypatch.setattr(sweeper, "propose_due", lambda *_: done.append("proposed"))
    with sweeper.sweeping(database, config, None):
        wait_for(lambda: min(done.count("failed"), done.count("proposed")) > 2, "rounds")
        over.set()


def requeued(desk, job):
    return [each["data"]["worker_ending"] for each in desk.events(job) if each["action"] == "job.requeued"]


def runner_of(rows):
    return int(rows[0]["worker"].rpartition("/")[2])


@pytest.fixture
def kernel(tmp_path):
    """Stands in for the file where Linux counts the processes that it has killed for want of memory."""
    (counts := tmp_path / "vmstat").write_text("pgfault 9\noom_kill 4\n")
    return counts


@contextmanager
def embedded(config, kernel, monkeypatch):
    monkeypatch.setenv("TRIMTAB_DATABASE_URL", config.database_url.get_secret_value())
    monkeypatch.setattr(endings, "KERNEL_COUNTS", kernel)
    with supervised(["gpu"]):
        yield


@on_sqlite
def test_an_embedded_worker_hands_its_job_back_and_reports_a_kill_for_memory(
    desk, config, database, kernel, monkeypatch
):
    job = ok(desk.submit(desk.open(random_walks(220)), **LONG))
    with embedded(config, kernel, monkeypatch):
        desk.wait(job, "running")
    job = desk.get(f"jobs/{job['id']}")
    assert (job["state"], job["handed_back"], requeued(desk, job)) == ("queued", 1, ["shut down"])

    with embedded(config, kernel, monkeypatch):
        desk.wait(job, "running")
        kernel.write_text("oom_kill 5\n")
        with database.read() as session:
            pid = runner_of(session.execute(text("SELECT worker FROM jobs")).mappings().all())
        next(child for child in psutil.Process().children() if child.pid == pid).kill()
        job = desk.wait(job)
    assert (job["attempt"], job["error"]) == (2, "it ran out of memory: the operating system ended its process")


def test_a_celery_worker_hands_its_job_back_and_fails_jobs_at_their_limits(tmp_path, kernel):
    main = (
        "import pathlib, trimtab.cli.main, trimtab_workers.endings as endings;"
        f"endings.KERNEL_COUNTS = pathlib.Path('{kernel}'); trimtab.cli.main.app()"
    )
    with Stack(tmp_path, replicas=1, workers=0) as stack:
        desk = stack.desks[0]
        portfolio = desk.open(random_walks(220))
        job = ok(desk.submit(portfolio, **LONG))
        with stack.worker("first") as worker:
            desk.wait(job, "running")
            assert worker.end(signal.SIGTERM) == 0
        job = desk.get(f"jobs/{job['id']}")
        assert (job["state"], job["handed_back"], requeued(desk, job)) == ("queued", 1, ["shut down"])

        stack.environment["TRIMTAB_JOB_TIMEOUT_SECONDS"] = "4"
        with stack.worker("second", [sys.executable, "-c", main, "worker"]) as worker:
            desk.wait(job, "running")
            kernel.write_text("oom_kill 5\n")
            worker.runner.kill()
            job = desk.wait(job)
            assert (job["attempt"], job["error"]) == (2, "it ran out of memory: the operating system ended its process")
            job = desk.wait(ok(desk.submit(portfolio, **LONG)))
            assert (job["attempt"], job["error"]) == (1, "it ran for more than 4 seconds")

        stack.environment["TRIMTAB_JOB_MEMORY_MEGABYTES"] = "100"
        with stack.worker("third"):
            job = desk.wait(ok(desk.submit(portfolio, **LONG)))
        assert (job["attempt"], job["error"][:21]) == (1, "it ran out of memory:")
        assert job["error"].endswith("a job may have 100")


@on_sqlite
def test_work_that_hangs_the_whole_interpreter_ends_its_process(desk, store):
    job = ok(desk.submit(desk.open(), agent="equal-weight"))
    hang = f"""
import ctypes
from trimtab_workers import runner
runner._work = lambda *_: ctypes.PyDLL(None).sleep(600)
settings = runner.Settings(database_url="{store[0]}", job_timeout_seconds=1, lease_seconds=1)
runner.run_in_own_process(runner.Database(settings.database()), settings, "{job["id"]}")
"""
    done = subprocess.run([sys.executable, "-c", hang], capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Timeout" in done.stderr) == (1, True)
