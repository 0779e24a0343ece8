"""What waits for somebody."""

from typing import Any

from sqlalchemy import select

from trimtab.breakers import watching
from trimtab.dashboard.names import portfolios_by_id
from trimtab.dashboard.screens import Context, Visit, screen
from trimtab.datasets.service import suspected_splits
from trimtab.datasets.tables import Dataset
from trimtab.jobs.tables import MOVES, Job
from trimtab.proposals.lifecycle import lapse_outdated
from trimtab.proposals.tables import Proposal
from trimtab.registry.tables import Model
from trimtab.schedules.tables import FAILED, Schedule


@screen("/", "queue.html")
def queue(visit: Visit) -> Context:
    watching.catch_up_all(visit.database)
    lapse_outdated(visit.database)
    session = visit.session

    def in_state(table: type[Proposal | Model], state: str) -> list[Any]:
        return list(session.scalars(select(table).filter_by(state=state).order_by(table.id)))

    return {
        "models": in_state(Model, "pending"),
        "pending": in_state(Proposal, "pending"),
        "approved": in_state(Proposal, "approved"),
        "jobs": session.scalars(select(Job).where(Job.state.in_(MOVES)).order_by(Job.id).limit(10)).all(),
        "portfolios": portfolios_by_id(session),
        "has_prices": session.scalar(select(Dataset.id).limit(1)) is not None,
        "failed": session.scalars(select(Schedule).where(Schedule.status.startswith(FAILED))).all(),
        "splits": suspected_splits(session),
        "trips": session.scalars(watching.in_force()).all(),
    }
