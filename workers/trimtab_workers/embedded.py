"""The front end without a broker: child processes that poll the job table.

Celery's own database and file transports lose the running task when a worker dies.
"""

import logging
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from sqlalchemy.exc import SQLAlchemyError

from trimtab import logs
from trimtab.db import Database
from trimtab.errors import UnavailableError
from trimtab.jobs import service as jobs
from trimtab.settings import Settings
from trimtab_workers import endings
from trimtab_workers.runner import run_in_own_process

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25


@contextmanager
def supervised(queues: list[str]) -> Iterator[None]:
    """Keep workers alive for the length of the block. Cards take minutes, so they have one of their own."""
    stop, database = Event(), Database(Settings().database())

    def supervise(queues: list[str]) -> None:
        while not stop.is_set():
            # -P keeps modules in the current folder from shadowing the installed ones.
            command = [sys.executable, "-P", "-m", __name__, *queues]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr, start_new_session=True) as child:
                # Freeing the memory of a large process takes seconds, so the kernel counts it well before it is gone.
                kills = deque([endings.memory_kills()], maxlen=int(30 / POLL_SECONDS))
                while child.poll() is None and not stop.wait(POLL_SECONDS):
                    kills.append(endings.memory_kills())
                child.kill()
            died = endings.death(killed=child.returncode == -signal.SIGKILL, memory_kills_before=kills[0])
            # A service manager may signal every process at once.
            asked = stop.is_set() or child.returncode == -signal.SIGTERM
            endings.report(database, child.pid, "shut down" if asked else died)
            if not stop.wait(1):
                log.warning("the worker ended with code %s, and is started again", child.returncode)

    groups = ([queue for queue in queues if (queue == "card") == cards] for cards in (False, True))
    threads = [Thread(target=supervise, args=(group,), name="supervisor", daemon=True) for group in groups if group]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        database.engine.dispose()


def _end_with_parent() -> None:
    """The parent holds the other end of standard input, which closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _poll(queues: list[str]) -> None:
    settings = Settings()
    database = Database(settings.database())
    while True:
        try:
            while job_id := jobs.oldest_queued(database, queues):
                run_in_own_process(database, settings, job_id)
        except (SQLAlchemyError, UnavailableError) as error:
            log.warning("the worker cannot use the database: %s", error)
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    logs.configure(Settings())
    Thread(target=_end_with_parent, daemon=True).start()
    _poll(sys.argv[1:])
