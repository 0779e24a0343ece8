"""Runs one job, for Celery and the embedded worker alike."""

import faulthandler
import logging
import os
import time
from datetime import timedelta
from threading import Event, Thread

import psutil
import torch
from sqlalchemy.exc import SQLAlchemyError
from structlog.contextvars import bound_contextvars

from trimtab.db import Database, fetch
from trimtab.errors import UnavailableError
from trimtab.job_kinds.catalog import REQUESTS
from trimtab.jobs import service as jobs
from trimtab.jobs.tables import Job
from trimtab.portfolios import service as portfolios
from trimtab.problems import DATABASE_DOWN
from trimtab.settings import Settings
from trimtab_models.errors import InputError
from trimtab_models.progress import Progress, silent
from trimtab_workers.checkpoints import Checkpoints
from trimtab_workers.endings import worker_name

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The job is no longer this worker's to run."""


class Heartbeat(Thread):
    """Renews the lease, stores progress, and stops work that was cancelled or has run out of time or memory."""

    def __init__(self, database: Database, claim: jobs.Claim, settings: Settings, watcher: Progress) -> None:
        super().__init__(name="heartbeat", daemon=True)
        self.database, self.claim, self.settings, self.watcher = database, claim, settings, watcher
        self.done, self.stopped, self.finished = 0.0, False, Event()

    def progress(self, done: float) -> None:
        if self.stopped:
            raise StoppedError
        self.done = done
        self.watcher(done)

    def run(self) -> None:
        timeout, most = self.settings.job_timeout_seconds, self.settings.job_memory_megabytes
        lease, deadline = self.claim.lease.total_seconds(), time.monotonic() + timeout
        while not self.stopped and not self.finished.wait(min(1.0, lease / 5)):
            try:
                if time.monotonic() > deadline:
                    jobs.fail(self.database, self.claim, f"it ran for more than {timeout:g} seconds")
                elif (used := psutil.Process().memory_info().rss / 1e6) > most:
                    cause = f"{jobs.OUT_OF_MEMORY}: it took {used:,.0f} MB, and a job may have {most:,.0f}"
                    jobs.fail(self.database, self.claim, cause)
                    # Only ending the process is sure to give the memory back.
                    os._exit(1)
                self.stopped = not jobs.renew(self.database, self.claim, self.done)
            except (SQLAlchemyError, UnavailableError) as error:
                log.warning("the lease of job %s was not renewed: %s", self.claim.job_id, error)
        if not self.finished.wait(lease):
            # Hung work never asks whether to stop. Whatever started this process starts another.
            log.error("job %s does not stop, so this worker ends", self.claim.job_id)
            os._exit(1)


def run_in_own_process(database: Database, settings: Settings, job_id: str) -> None:
    """Work that hangs while it holds the interpreter stops the heartbeat too. This timer does without either."""
    faulthandler.dump_traceback_later(settings.job_timeout_seconds + 2 * settings.lease_seconds, exit=True, file=2)
    try:
        with bound_contextvars(job_id=job_id):
            run_job(database, settings, job_id)
    finally:
        faulthandler.cancel_dump_traceback_later()


def run_job(database: Database, settings: Settings, job_id: str, watcher: Progress = silent) -> None:
    """Claim the job, if it is still waiting, and take it to its end."""
    claim = jobs.claim(database, job_id, timedelta(seconds=settings.lease_seconds), worker_name(os.getpid()))
    if claim is None:
        return
    log.info("job %s is taken", job_id)
    heartbeat = Heartbeat(database, claim, settings, watcher)
    heartbeat.start()
    try:
        _work(database, claim, heartbeat.progress)
    except StoppedError:
        log.info("job %s was stopped", job_id)
    except (*DATABASE_DOWN, UnavailableError):
        log.exception("job %s lost the database, and is retried when its lease ends", job_id)
    except InputError as error:
        jobs.fail(database, claim, str(error))
    except Exception as error:
        log.exception("job %s failed", job_id)
        jobs.fail(
            database, claim, f"{jobs.OUT_OF_MEMORY}: {error!r:.500}" if _lacks_memory(error) else f"{error!r:.500}"
        )
    finally:
        heartbeat.finished.set()
        heartbeat.join()


def _lacks_memory(error: Exception) -> bool:
    """On a CPU, torch has no class for it."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def _work(database: Database, claim: jobs.Claim, progress: Progress) -> None:
    with database.read() as session:
        queued = fetch(session, Job, claim.job_id)
    store = REQUESTS.validate_python(queued.request).run(database, queued, progress, Checkpoints(database, claim).fit)
    with database.write() as session:
        portfolios.lock(session, queued.portfolio_id)
        if job := jobs.still_claimed(session, claim):
            result = store(session, job)
            job.result, job.progress = result.model_dump(mode="json") if result else None, 1
            jobs.move(session, job, "succeeded", jobs.WORKER)
