"""A job's life: queued, claimed under a lease, and ended exactly once."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.db import Database, fetch, shared_time
from trimtab.jobs.schemas import Queue
from trimtab.jobs.tables import MOVES, Job
from trimtab.portfolios.tables import Portfolio
from trimtab.states import require_move

MOST_ATTEMPTS = 3
REPUBLISH_AFTER = timedelta(seconds=30)
WORKER = "system:worker"


@dataclass(frozen=True)
class Claim:
    """A worker's right to one attempt at a job."""

    job_id: str
    attempt: int
    lease: timedelta


def enqueue(
    session: Session, *, actor: str, portfolio: Portfolio, dataset_version: int, request: dict[str, Any], queue: Queue
) -> Job:
    """Queue a job on the prices and the mandate as they are now."""
    job = Job(
        id=clock.new_id("job"),
        kind=request["kind"],
        request=request,
        portfolio_id=portfolio.id,
        dataset_version=dataset_version,
        mandate_version=portfolio.mandate_version,
        queue=queue,
        state="queued",
        progress=0,
        attempt=0,
        due_at=shared_time(session) + REPUBLISH_AFTER,
        requested_by=actor,
        created_at=clock.now(),
    )
    session.add(job)
    session.flush()
    versions = {"dataset_version": job.dataset_version, "mandate_version": job.mandate_version}
    audit.record(session, actor, "job.submitted", job.id, **request, **versions)
    return job


def cancel(session: Session, *, actor: str, job_id: str) -> Job:
    """End a job now. Its worker stops when it next renews its lease, and any result is refused."""
    job = fetch(session, Job, job_id, lock=True)
    move(session, job, "cancelled", actor)
    return job


def oldest_queued(database: Database, queues: list[str]) -> str | None:
    with database.read() as session:
        return session.scalar(
            select(Job.id).where(Job.state == "queued", Job.queue.in_(queues)).order_by(Job.id).limit(1)
        )


def claim(database: Database, job_id: str, lease: timedelta) -> Claim | None:
    """None when the job is not waiting, as after a duplicate message."""
    with database.write() as session:
        job = session.scalar(select(Job).filter_by(id=job_id, state="queued").with_for_update())
        if job is None:
            return None
        job.attempt, job.progress, job.due_at = job.attempt + 1, 0, shared_time(session) + lease
        move(session, job, "running", WORKER)
        return Claim(job.id, job.attempt, lease)


def renew(database: Database, claim: Claim, progress: float) -> bool:
    """Extend the lease. False when the job was cancelled, or given to another worker."""
    with database.write() as session:
        if job := still_claimed(session, claim):
            job.progress, job.due_at = progress, shared_time(session) + claim.lease
        return job is not None


def still_claimed(session: Session, claim: Claim) -> Job | None:
    """The job, locked, if this claim still holds."""
    return session.scalar(
        select(Job).filter_by(id=claim.job_id, attempt=claim.attempt, state="running").with_for_update()
    )


def fail(database: Database, claim: Claim, error: str) -> None:
    with database.write() as session:
        if job := still_claimed(session, claim):
            job.error = error
            move(session, job, "failed", WORKER)


def sweep(database: Database) -> list[Job]:
    """Take back jobs whose lease has ended, and give the queued ones that should be published again."""
    with database.read() as session:
        due = select(Job).where(Job.state.in_(MOVES), Job.due_at < shared_time(session))
        if session.scalar(due.limit(1)) is None:
            return []
    with database.write() as session:
        jobs = session.scalars(due.with_for_update(skip_locked=True)).all()
        for job in jobs:
            job.due_at = shared_time(session) + REPUBLISH_AFTER
            if job.state == "running" and job.attempt < MOST_ATTEMPTS:
                move(session, job, "queued", audit.SYSTEM)
            elif job.state == "running":
                job.error = f"its worker died or stopped answering on each of {MOST_ATTEMPTS} attempts"
                move(session, job, "failed", audit.SYSTEM)
        return [job for job in jobs if job.state == "queued"]


def move(session: Session, job: Job, to: str, actor: str) -> None:
    require_move(MOVES, f"job {job.id}", job.state, to)
    job.state = to
    if to not in MOVES:
        job.finished_at = clock.now()
    action = {"running": "started", "queued": "requeued"}.get(to, to)
    audit.record(session, actor, f"job.{action}", job.id, attempt=job.attempt, error=job.error, model_id=job.model_id)
