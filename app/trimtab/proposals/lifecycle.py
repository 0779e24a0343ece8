"""A proposal's states, and its lapse when something that it names is no longer current."""

from hashlib import sha256

from sqlalchemy import ColumnElement, Select, case, func, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.breakers import watching
from trimtab.breakers.tables import Trip
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import Dataset
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.halts import service as halts
from trimtab.halts.tables import Halt
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals.schemas import Content
from trimtab.proposals.tables import MOVES, Proposal
from trimtab.registry.tables import Appointment
from trimtab.states import require_move

EXPIRED = "It expired."


def lock(session: Session, proposal_id: str) -> tuple[Portfolio, Proposal]:
    """The proposal as it now is. Neither it nor anything that it names can change until the commit."""
    portfolio = portfolios.lock(session, fetch(session, Proposal, proposal_id).portfolio_id)
    datasets.hold_latest(session, portfolio.dataset_id)
    return portfolio, fetch(session, Proposal, proposal_id, lock=True)


def digest_of(content_json: str) -> str:
    return sha256(content_json.encode()).hexdigest()


def content_of(proposal: Proposal) -> Content:
    if digest_of(proposal.content) != proposal.digest:
        raise ConflictError(f"the stored proposal {proposal.id} is damaged: it does not match its digest")
    return Content.model_validate_json(proposal.content)


def move(session: Session, proposal: Proposal, to: str, actor: str, **data: object) -> None:
    require_move(MOVES, f"proposal {proposal.id}", proposal.state, to)
    proposal.state = to
    audit.record(session, actor, f"proposal.{to}", proposal.id, digest=proposal.digest, **data)


def lapse(session: Session, proposal: Proposal, why: str) -> None:
    move(session, proposal, "lapsed", audit.SYSTEM, reason=why)
    proposal.reason, proposal.decided_at = why, clock.now()


def why_outdated(session: Session, proposal: Proposal) -> str | None:
    found = session.execute(_outdated().where(Proposal.id == proposal.id)).first()
    return found[1] if found else None


def lapse_outdated(database: Database) -> None:
    """Record the lapses that have come about. Call it before showing any proposal's state."""
    with database.read() as session:
        outdated = session.scalars(_outdated()).all()
    if outdated:
        # New prices may trip a breaker, which is then the reason to give.
        watching.catch_up_all(database)
    for proposal_id in outdated:
        with database.write() as session:
            _, proposal = lock(session, proposal_id)
            if why := why_outdated(session, proposal):
                lapse(session, proposal, why)


def _outdated() -> Select[str, str]:
    """Each pending proposal that must lapse, and why. Versions only rise, so none becomes current again."""
    appointments = select(func.count()).where(Appointment.portfolio_id == Proposal.portfolio_id).scalar_subquery()
    halted = select(Halt).where(Halt.number > Proposal.last_halt, halts.covers(Proposal.portfolio_id)).exists()
    trips = select(Trip).where(Trip.portfolio_id == Proposal.portfolio_id)
    tripped = trips.where(Trip.number > Proposal.last_trip).exists()
    reset = (Proposal.fallback_cause == "breaker_tripped") & ~trips.where(Trip.reset_at.is_(None)).exists()
    why: ColumnElement[str] = case(
        (halted, "Trading was halted."),
        (tripped, "A breaker tripped."),
        (reset, "The breaker was reset."),
        (Proposal.dataset_version != Dataset.version, "New prices or signals arrived."),
        (Proposal.holdings_version != Portfolio.holdings_version, "The holdings changed."),
        (Proposal.mandate_version != Portfolio.mandate_version, "The mandate changed."),
        (Proposal.appointment != appointments, "The serving model changed."),
        (Proposal.expires_at <= clock.now(), EXPIRED),
    )
    joined = select(Proposal.id, why).join_from(Proposal, Portfolio).join(Dataset)
    return joined.where(Proposal.state == "pending", why.is_not(None))
