"""A job's life: queued, claimed under a lease, and ended exactly once."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sqlalchemy import case, delete, func, select
from sqlalchemy.orm import Session, aliased

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.db import Database, fetch, shared_time
from trimtab.jobs.tables import MOVES, Job, SavedFit
from trimtab.portfolios.tables import Portfolio
from trimtab.states import require_move

MOST_ATTEMPTS = 3
WORKER = "system:worker"
OUT_OF_MEMORY = "it ran out of memory"

Ending = Literal["shut down", "died", "out of memory"]

Child = aliased(Job)
READY = (Job.state == "queued") & ~select(Child).where(Child.parent_id == Job.id, Child.state.in_(MOVES)).exists()


@dataclass(frozen=True)
class Claim:
    """A worker's right to one attempt at a job."""

    job_id: str
    attempt: int
    lease: timedelta


def enqueue(session: Session, job: Job) -> Job:
    """The sweeper publishes it, so no request ever waits on the broker."""
    job.id, job.kind, job.created_at = clock.new_id("job"), job.request["kind"], clock.now()
    job.state, job.progress, job.attempt = "queued", 0, 0
    job.due_at = shared_time(session)
    session.add(job)
    session.flush()
    facts = {"dataset_version": job.dataset_version, "mandate_version": job.mandate_version, "parent_id": job.parent_id}
    audit.record(session, job.requested_by, "job.submitted", job.id, **job.request, **facts)
    return job


def cancel(session: Session, *, actor: str, job_id: str) -> Job:
    """End a job and its children now. A worker stops when it next renews its lease, and any result is refused."""
    job = fetch(session, Job, job_id, lock=True)
    children = select(Job).where(Job.parent_id == job.id, Job.state.in_(MOVES)).order_by(Job.id).with_for_update()
    for each in (job, *session.scalars(children)):
        move(session, each, "cancelled", actor)
    return job


def count_trials(session: Session, *portfolio_ids: str) -> int:
    """On these portfolios' datasets, by any portfolio and in any version. Failed and cancelled ones count."""
    datasets = select(Portfolio.dataset_id).where(Portfolio.id.in_(portfolio_ids)).correlate(None)
    trials = (
        select(func.count()).select_from(Job).join(Portfolio).where(Job.is_trial, Portfolio.dataset_id.in_(datasets))
    )
    return session.execute(trials).scalar_one()


def oldest_queued(database: Database, queues: list[str]) -> str | None:
    query = select(Job.id).where(READY, Job.queue.in_(queues)).order_by(Job.id).limit(1)
    with database.read() as session:
        return session.scalar(query)


def claim(database: Database, job_id: str, lease: timedelta, worker: str | None = None) -> Claim | None:
    """None when the job is not waiting, as after a duplicate message."""
    with database.write() as session:
        job = session.scalar(select(Job).where(Job.id == job_id, READY).with_for_update())
        if job is None:
            return None
        job.attempt, job.worker, job.due_at = job.attempt + 1, worker, shared_time(session) + lease
        saved = session.scalar(select(func.count()).where(SavedFit.job_id == job.id))
        move(session, job, "running", WORKER, saved_fits=saved)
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


def release(database: Database, worker: str, ending: Ending) -> None:
    """Settle the job of a process that has ended, without waiting for its lease."""
    with database.write() as session:
        for job in session.scalars(select(Job).filter_by(worker=worker, state="running").with_for_update()).all():
            job.due_at = shared_time(session)
            _take_back(session, job, ending)


def sweep(database: Database, again_after: timedelta = timedelta(seconds=30)) -> list[Job]:
    """Take back jobs whose lease has ended, and give the queued ones that should be published."""
    with database.read() as session:
        due = select(Job).where(Job.state.in_(MOVES), Job.due_at < shared_time(session))
        if session.scalar(due.limit(1)) is None:
            return []
    with database.write() as session:
        jobs = []
        for job, ready in session.execute(
            due.add_columns(READY).order_by(Job.id).with_for_update(skip_locked=True)
        ).all():
            if job.state == "queued" and not ready:
                job.progress = _progress_of_children(session, job)
                continue
            jobs.append(job)
            job.due_at = shared_time(session) + again_after
            if job.state == "running":
                _take_back(session, job, "died")
        return [job for job in jobs if job.state == "queued"]


def _take_back(session: Session, job: Job, ending: Ending) -> None:
    job.handed_back += ending == "shut down"
    if ending == "out of memory":
        job.error = f"{OUT_OF_MEMORY}: the operating system ended its process"
    elif job.attempt - job.handed_back >= MOST_ATTEMPTS:
        job.error = f"its worker died or stopped answering on each of {MOST_ATTEMPTS} attempts"
    move(session, job, "failed" if job.error else "queued", audit.SYSTEM, worker_ending=ending)


def _progress_of_children(session: Session, job: Job) -> float:
    """The parent's own work counts as much as a child's."""
    done = func.sum(case((Job.state.in_(MOVES), Job.progress), else_=1))
    return float(session.execute(select(done / (func.count() + 1)).where(Job.parent_id == job.id)).scalar_one())


def move(session: Session, job: Job, to: str, actor: str, **data: object) -> None:
    require_move(MOVES, f"job {job.id}", job.state, to)
    job.state = to
    if to not in MOVES:
        job.finished_at = clock.now()
        session.execute(delete(SavedFit).filter_by(job_id=job.id))
    action = {"running": "started", "queued": "requeued"}.get(to, to)
    facts = {"attempt": job.attempt, "error": job.error, "model_id": job.model_id}
    audit.record(session, actor, f"job.{action}", job.id, **facts, **data)
