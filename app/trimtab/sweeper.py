"""The chores that nobody requests. Every API process runs them, and locks make each happen once."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from trimtab.breakers.watching import catch_up_all
from trimtab.db import Database
from trimtab.job_kinds.retraining import retrain_due
from trimtab.jobs import service as jobs
from trimtab.jobs.broker import Broker
from trimtab.proposals.lifecycle import lapse_outdated
from trimtab.schedules.running import propose_due
from trimtab.settings import Settings

log = logging.getLogger(__name__)

SECONDS_BETWEEN = 2


def sweep(database: Database, settings: Settings, broker: Broker) -> None:
    catch_up_all(database)
    lapse_outdated(database)
    for job in jobs.sweep(database):
        if not broker.publish(job.id, job.queue):
            break
    retrain_due(database)
    propose_due(database, settings)


@contextmanager
def sweeping(database: Database, settings: Settings, broker: Broker) -> Iterator[None]:
    stop = Event()

    def run() -> None:
        while not stop.wait(SECONDS_BETWEEN):
            try:
                sweep(database, settings, broker)
            except Exception:
                log.exception("the sweep failed, and will be tried again")

    thread = Thread(target=run, name="sweeper", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=10)
