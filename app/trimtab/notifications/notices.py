"""Which of the log's entries are announced, and what is said of each."""

from sqlalchemy.orm import Session

from trimtab.audit.schemas import EventView
from trimtab.audit.tables import Event
from trimtab.db import fetch
from trimtab.halts.tables import Halt
from trimtab.notifications.schemas import EventKind, Facts, Notice, ProposalFacts
from trimtab.notifications.tables import Delivery
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals.lifecycle import content_of
from trimtab.proposals.tables import Proposal
from trimtab.settings import Settings

ANNOUNCED: dict[str, tuple[EventKind, str]] = {
    "proposal.created": ("pending", "A proposal awaits approval"),
    "proposal.endorsed": ("pending", "A proposal awaits a second officer"),
    "proposal.overdue": ("overdue", "A proposal is overdue"),
    "proposal.approved": ("approved", "A proposal was approved"),
    "proposal.fallback": ("fallback", "A proposal fell back to equal weight"),
    "halt.started": ("halt", "Trading was halted"),
}


def notice_of(session: Session, settings: Settings, delivery: Delivery) -> Notice:
    """It says what was so at the event, however late it leaves."""
    if delivery.seq is None:
        return Notice(type="test", timestamp=delivery.created_at, data=Facts(summary="This is a test"))
    event = EventView.of(session.get_one(Event, delivery.seq))
    kind, headline = ANNOUNCED[event.action]
    reason = event.data.get("reason") or event.data.get("detail")
    facts = Facts(summary=headline, seq=event.seq, action=event.action, actor=event.actor, reason=reason)
    if kind == "halt":
        halt = fetch(session, Halt, event.data["halt_id"])
        facts.halt_id, facts.portfolio_id, page = halt.id, halt.portfolio_id, "halts"
    else:
        proposal = fetch(session, Proposal, event.subject)
        content = content_of(proposal)
        figures = {"digest": proposal.digest, "orders": len(content.orders), "traded": content.traded}
        facts.proposal = ProposalFacts.model_validate(dict(content) | figures)
        facts.portfolio_id, page = proposal.portfolio_id, f"proposals/{proposal.id}"
    facts.portfolio_name = facts.portfolio_id and fetch(session, Portfolio, facts.portfolio_id).name
    paper = " (paper)" if facts.proposal and facts.proposal.paper else ""
    facts.summary = f"{headline}{paper}: {facts.portfolio_name or 'all portfolios'}"
    facts.url = settings.public_url and f"{settings.public_url.rstrip('/')}/{page}"
    return Notice(type=kind, timestamp=event.time, data=facts)
