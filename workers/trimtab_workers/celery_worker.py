"""The production front end: a Celery worker that runs one job at a time."""

import os
import signal
from contextlib import suppress
from functools import cache
from typing import Any

from billiard.process import active_children
from celery import signals
from celery.worker import state
from celery.worker.request import Request

from trimtab import logs
from trimtab.db import Database
from trimtab.jobs.broker import TASK, celery_app
from trimtab.settings import Settings
from trimtab_workers import endings

app = celery_app(Settings().broker())


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
@signals.celeryd_after_setup.connect  # type: ignore[untyped-decorator]
def log_as_json(**_: object) -> None:
    logs.configure(Settings())
    # Celery sets this between the two signals. It would make the pool's child write lines in Celery's own form.
    os.environ.pop("_MP_FORK_LOGLEVEL_", None)


@cache
def _database() -> Database:
    return Database(Settings().database())


class Watched(Request):  # type: ignore[misc]
    """A task as the pool's parent sees it."""

    memory_kills = 0

    def on_accepted(self, pid: int, time_accepted: float) -> None:
        self.memory_kills = endings.memory_kills()
        super().on_accepted(pid, time_accepted)

    def on_failure(self, exc_info: Any, *args: Any, **kwargs: Any) -> None:
        super().on_failure(exc_info, *args, **kwargs)
        ending = endings.death(killed="SIGKILL" in str(exc_info.exception), memory_kills_before=self.memory_kills)
        endings.report(_database(), self.worker_pid, ending)


@signals.worker_shutting_down.connect  # type: ignore[untyped-decorator]
def hand_back(**_: object) -> None:
    """Celery would wait for the job, which may take hours. Another worker goes on from its last checkpoint."""
    for child in active_children() if state.reserved_requests else ():
        with suppress(ProcessLookupError):
            os.kill(child.pid, signal.SIGKILL)
        endings.report(_database(), child.pid, "shut down")


@app.task(name=TASK, Request=Watched)  # type: ignore[untyped-decorator]
def run(job_id: str) -> None:
    # Imported here so that only the pool's child, and not its parent, carries torch.
    from trimtab_workers.runner import run_in_own_process

    run_in_own_process(_database(), Settings(), job_id)


def work(queues: list[str]) -> None:
    """Run until told to stop. One process takes one GPU; start more workers for more."""
    options = [
        "--concurrency=1",
        f"--queues={','.join(queues)}",
        "--loglevel=info",
        "--without-mingle",
        "--without-gossip",
    ]
    app.worker_main(["--quiet", "worker", *options])
