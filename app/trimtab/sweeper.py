"""The chores that nobody requests. Every API process runs them, and locks make each happen once."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Thread

from trimtab.breakers.watching import catch_up_all
from trimtab.db import Database
from trimtab.job_kinds.retraining import retrain_due
from trimtab.jobs import service as jobs
from trimtab.jobs.broker import Broker
from trimtab.notifications.overdue import log_overdue
from trimtab.problems import DATABASE_DOWN
from trimtab.proposals.lifecycle import lapse_outdated
from trimtab.schedules.running import propose_due
from trimtab.settings import Settings

log = logging.getLogger(__name__)

SECONDS_BETWEEN = 2


def chores(database: Database, settings: Settings, broker: Broker) -> dict[str, Callable[[], None]]:
    def dispatch() -> None:
        for job in jobs.sweep(database, timedelta(seconds=settings.lease_seconds)):
            if not broker.publish(job.id, job.queue):
                break

    return {
        "tracking": lambda: catch_up_all(database),
        "lapses": lambda: lapse_outdated(database),
        "jobs": dispatch,
        "retraining": lambda: retrain_due(database),
        "schedules": lambda: propose_due(database, settings),
        "overdue": lambda: log_overdue(database, settings),
    }


@contextmanager
def sweeping(database: Database, settings: Settings, broker: Broker) -> Iterator[None]:
    """Each chore has a thread of its own, so one that fails or hangs holds up no other."""
    stop = Event()

    def repeat(name: str, chore: Callable[[], None]) -> None:
        while not stop.wait(SECONDS_BETWEEN):
            try:
                chore()
            except DATABASE_DOWN as error:
                log.warning("the sweep of %s waits for the database: %s", name, error)
            except Exception:
                log.exception("the sweep of %s failed, and will be tried again", name)

    due = chores(database, settings, broker).items()
    threads = [Thread(target=repeat, args=each, name=f"sweeper of {each[0]}", daemon=True) for each in due]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + 10
        for thread in threads:
            thread.join(deadline - time.monotonic())
