"""Logs, once, that a proposal has waited too long."""

from datetime import timedelta

from sqlalchemy import select

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.audit.tables import Event
from trimtab.db import Database
from trimtab.proposals import lifecycle
from trimtab.proposals.tables import Proposal
from trimtab.settings import Settings

ACTION = "proposal.overdue"


def log_overdue(database: Database, settings: Settings) -> None:
    logged = select(Event.seq).where(Event.subject == Proposal.id, Event.action == ACTION).exists()
    made_before = clock.now() - timedelta(hours=settings.overdue_hours)
    overdue = select(Proposal.id).where(Proposal.state == "pending", Proposal.created_at <= made_before, ~logged)
    with database.read() as session:
        found = session.scalars(overdue).all()
    for proposal_id in found:
        with database.write() as session:
            _, proposal = lifecycle.lock(session, proposal_id)
            if session.scalar(overdue.filter_by(id=proposal_id)) and not lifecycle.why_outdated(session, proposal):
                audit.record(session, audit.SYSTEM, ACTION, proposal_id, hours=settings.overdue_hours)
