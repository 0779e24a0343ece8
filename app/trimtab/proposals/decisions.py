"""A risk officer's decisions on a proposal. Each is logged, and so is each refusal."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role, require_second_person
from trimtab.auth.tables import User
from trimtab.db import Database
from trimtab.errors import ConflictError
from trimtab.halts import service as halts
from trimtab.proposals import lifecycle, service
from trimtab.proposals.schemas import Approval, Cancellation, ProposalView
from trimtab.proposals.tables import Proposal


def approve(database: Database, *, user: User, proposal_id: str, approval: Approval) -> ProposalView:
    """Approve exactly what was seen, after checking it again."""
    with _decision(database, user, proposal_id, "approve", approval.reason) as (session, proposal):
        require_second_person(session, user, proposal.requested_by)
        halts.require_trading(session, proposal.portfolio_id)
        _require_pending(session, proposal)
        if approval.digest != proposal.digest:
            raise ConflictError("the digest is not this proposal's: look at it again before you approve")
        content = lifecycle.content_of(proposal)
        checks = service.check_today(content)
        if failed := {check.name: check.detail for check in (*content.checks, *checks) if not check.passed}:
            raise ConflictError(" ".join(f"It fails the check {name}. {detail}" for name, detail in failed.items()))
        if content.warnings and not approval.override:
            raise ConflictError(f"approving it needs override. {' '.join(content.warnings)}")
        overridden = {"override": bool(content.warnings), "warnings": content.warnings}
        _decide(session, proposal, "approved", user, approval.reason, checks=checks, **overridden)
        if not content.orders:
            lifecycle.move(session, proposal, "filled", user.name, unfilled={})
        return service.view(session, proposal)


def reject(database: Database, *, user: User, proposal_id: str, reason: str) -> ProposalView:
    with _decision(database, user, proposal_id, "reject", reason) as (session, proposal):
        _require_pending(session, proposal)
        _decide(session, proposal, "rejected", user, reason)
        return service.view(session, proposal)


def cancel(database: Database, *, user: User, proposal_id: str, cancellation: Cancellation) -> ProposalView:
    """Withdraw the unfilled rest of an approved proposal."""
    with _decision(database, user, proposal_id, "cancel", cancellation.reason) as (session, proposal):
        lifecycle.move(session, proposal, "cancelled", user.name, **dict(cancellation))
        if proposal.released_at and not cancellation.broker_confirmed:
            raise ConflictError("its orders have been released: have the broker pull them, then set broker_confirmed")
        return service.view(session, proposal)


@contextmanager
def _decision(
    database: Database, user: User, proposal_id: str, tried: str, reason: str
) -> Iterator[tuple[Session, Proposal]]:
    lifecycle.lapse_outdated(database)
    with audit.attempt(database, user.name, "proposal.refused", proposal_id, tried=tried, reason=reason) as session:
        _, proposal = lifecycle.lock(session, proposal_id)
        require_role(user, Role.RISK_OFFICER)
        yield session, proposal


def _require_pending(session: Session, proposal: Proposal) -> None:
    if why := proposal.reason if proposal.state == "lapsed" else lifecycle.why_outdated(session, proposal):
        raise ConflictError(f"proposal {proposal.id} has lapsed. {why}")
    if proposal.state != "pending":
        raise ConflictError(f"proposal {proposal.id} is already {proposal.state}")


def _decide(session: Session, proposal: Proposal, to: str, user: User, reason: str, **data: object) -> None:
    lifecycle.move(session, proposal, to, user.name, reason=reason, **data)
    proposal.decided_by, proposal.decided_at, proposal.reason = user.name, clock.now(), reason
