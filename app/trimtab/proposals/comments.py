"""Comments on a proposal. They are kept in the log alone, so none can be changed or withdrawn."""

from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.audit.schemas import EventView
from trimtab.audit.search import matching
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role
from trimtab.auth.tables import User
from trimtab.db import fetch
from trimtab.proposals.independence import lineage
from trimtab.proposals.schemas import Comment
from trimtab.proposals.tables import Proposal

ACTION = "proposal.commented"


def add(session: Session, *, user: User, proposal_id: str, text: str) -> Comment:
    require_role(user, Role.MANAGER, Role.RISK_OFFICER)
    audit.record(session, user.name, ACTION, fetch(session, Proposal, proposal_id).id, text=text)
    return Comment(author=user.name, time=clock.now(), text=text)


def on(session: Session, proposal_id: str) -> list[Comment]:
    """Oldest first, with those on the proposals that it amends."""
    chain = lineage(session, fetch(session, Proposal, proposal_id))
    rows = (row for each in chain for row in session.scalars(matching(each.id, ACTION)))
    events = map(EventView.of, sorted(rows, key=lambda row: row.seq))
    return [Comment(author=event.actor, time=event.time, text=event.data["text"]) for event in events]
