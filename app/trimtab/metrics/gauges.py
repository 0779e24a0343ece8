"""The desk's state, read from the database at each scrape, so that every replica gives the same."""

from collections.abc import Iterator
from datetime import datetime
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import func, select
from sqlalchemy.orm import Session, aliased

from trimtab import clock
from trimtab.audit.patrol import ChainHealth, Patrol
from trimtab.audit.tables import Event
from trimtab.db import Database
from trimtab.halts.service import in_force
from trimtab.jobs.schemas import JobState, Queue
from trimtab.jobs.tables import Job
from trimtab.notifications import outbox
from trimtab.proposals.schemas import FallbackCause
from trimtab.proposals.tables import Proposal


class Gauges:
    """One for the life of the process, since its patrol goes on from where it stopped."""

    def __init__(self, database: Database) -> None:
        self.database, self.patrol = database, Patrol(database)

    def collect(self) -> list[Metric]:
        chain = list(_chain(self.patrol.look()))
        with self.database.read() as session:
            return [*_jobs(session), *_proposals(session), *_notifications(session), *chain, _backup(session)]


def _jobs(session: Session) -> Iterator[Metric]:
    counts = dict(session.execute(select(Job.state, func.count()).group_by(Job.state)).all())
    jobs = GaugeMetricFamily("trimtab_jobs", "Jobs in each state.", labels=["state"])
    for state in get_args(JobState):
        jobs.add_metric([state], counts.get(state, 0))
    yield jobs

    child = aliased(Job)
    waits_for_children = select(child).where(child.parent_id == Job.id, child.state.in_(("queued", "running"))).exists()
    ready = select(Job.queue, func.min(Job.created_at)).where(Job.state == "queued", ~waits_for_children)
    oldest = dict(session.execute(ready.group_by(Job.queue)).all())
    ages = GaugeMetricFamily(
        "trimtab_queue_age_seconds", "Age of the oldest job that awaits a worker.", labels=["queue"]
    )
    for queue in get_args(Queue):
        ages.add_metric([queue], _age(oldest.get(queue)))
    yield ages


def _proposals(session: Session) -> Iterator[Metric]:
    waiting = select(func.count(), func.min(Proposal.created_at)).where(Proposal.state == "pending")
    count, oldest = session.execute(waiting).one()
    yield GaugeMetricFamily("trimtab_pending_proposals", "Proposals that await a decision.", count)
    yield GaugeMetricFamily("trimtab_pending_age_seconds", "Age of the oldest of them.", _age(oldest))

    causes = select(Proposal.fallback_cause, func.count()).filter_by(source="fallback", amends=None)
    fallbacks = CounterMetricFamily("trimtab_fallbacks", "Proposals that fell back to equal weight.", labels=["cause"])
    counts = dict(session.execute(causes.group_by(Proposal.fallback_cause)).all())
    # From zero, so that `increase` sees the first of each cause.
    for cause in get_args(FallbackCause):
        fallbacks.add_metric([cause], counts.get(cause, 0))
    yield fallbacks

    halts = session.execute(select(func.count()).select_from(in_force().subquery())).scalar_one()
    yield GaugeMetricFamily("trimtab_halts", "Halts in force.", halts)


def _notifications(session: Session) -> Iterator[Metric]:
    undelivered = GaugeMetricFamily("trimtab_undelivered", "Notifications not delivered.", labels=["state"])
    undelivered.add_metric(["waiting"], outbox.count(session, "waiting"))
    undelivered.add_metric(["failed"], outbox.count(session, "failed"))
    yield undelivered
    age = outbox.oldest_undelivered_seconds(session)
    yield GaugeMetricFamily("trimtab_undelivered_age_seconds", "Age of the oldest that is still to be sent.", age)


def _chain(health: ChainHealth) -> Iterator[Metric]:
    yield GaugeMetricFamily("trimtab_log_entries", "Entries in the audit log.", health.size)
    yield GaugeMetricFamily("trimtab_log_guarded", "1 while the database keeps it append-only.", health.guarded)
    yield GaugeMetricFamily("trimtab_log_bad_entry", "The first bad entry found, or 0.", health.first_bad_entry or 0)
    yield _moment("trimtab_log_verified", "When the last complete check of it began, or 0.", health.verified_at)


def _backup(session: Session) -> Metric:
    latest = session.scalar(select(func.max(Event.time)).where(Event.action == "log.backed_up"))
    return _moment("trimtab_backup", "When `trimtab backup` last ran, or 0.", latest)


def _moment(name: str, meaning: str, time: datetime | None) -> Metric:
    return GaugeMetricFamily(f"{name}_timestamp_seconds", meaning, time.timestamp() if time else 0)


def _age(since: datetime | None) -> float:
    return max(0, (clock.now() - since).total_seconds()) if since else 0
