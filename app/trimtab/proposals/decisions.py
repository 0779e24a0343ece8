"""A risk officer's decisions on a proposal. Each is logged, and so is each refusal."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import approval_stands, require_role, require_second_person
from trimtab.auth.tables import User
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.halts import service as halts
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import lifecycle, service
from trimtab.proposals.drafting import Origin, current_sources, work_out
from trimtab.proposals.independence import require_independent
from trimtab.proposals.schemas import Amendment, Approval, Cancellation, ProposalView
from trimtab.proposals.tables import Proposal
from trimtab.settings import Settings
from trimtab_models.errors import InputError
from trimtab_models.market.checks import Check


def approve(database: Database, *, user: User, proposal_id: str, approval: Approval) -> ProposalView:
    """Approve exactly what was seen, after checking it again. The first of two officers leaves it pending."""
    with _decision(database, user, proposal_id, "approve", approval.reason) as (session, proposal):
        content = lifecycle.content_of(proposal)
        if proposal.state == "pending":
            require_independent(session, user, proposal, content)
        else:
            require_second_person(session, user, proposal.requested_by)
        halts.require_trading(session, proposal.portfolio_id)
        _require_pending(session, proposal)
        _require_seen(proposal, approval.digest)
        checks = service.check_today(content)
        if failed := _failures([*content.checks, *checks]):
            raise ConflictError(failed)
        if content.warnings and not approval.override:
            raise ConflictError(f"approving it needs override. {' '.join(content.warnings)}")
        facts = {"checks": checks, "override": bool(content.warnings), "warnings": content.warnings}
        first, at = proposal.endorsed_by, proposal.endorsed_at
        endorsed = first and at and approval_stands(session, first, at)
        if content.is_above(content.mandate.two_officers_above) and not endorsed:
            proposal.endorsed_by, proposal.endorsed_at, proposal.endorsement = user.name, clock.now(), approval.reason
            facts |= {"digest": proposal.digest, "reason": approval.reason, "deputy_of": user.deputy_of}
            audit.record(session, user.name, "proposal.endorsed", proposal.id, **facts)
            return service.view(session, proposal)
        portfolio = fetch(session, Portfolio, proposal.portfolio_id)
        proposal.ratified = portfolio.ratified_by is None
        facts |= {"endorsed_by": proposal.endorsed_by, "ratifies_mandate": proposal.ratified}
        _decide(session, proposal, "approved", user, approval.reason, **facts)
        if proposal.ratified:
            portfolios.ratify(session, portfolio, user.name, proposal.id)
        if not content.orders:
            lifecycle.move(session, proposal, "filled", user.name, unfilled={})
        return service.view(session, proposal)


def amend(database: Database, settings: Settings, *, user: User, proposal_id: str, change: Amendment) -> ProposalView:
    """Replace a pending proposal by one with some of the officer's own weights. If that is refused, it stands."""
    with _decision(database, user, proposal_id, "amend", change.reason) as (session, proposal):
        portfolio = fetch(session, Portfolio, proposal.portfolio_id)
        sources = current_sources(session, portfolio)
        _require_pending(session, proposal)
        _require_seen(proposal, change.digest)
        base = lifecycle.content_of(proposal)
        weights = base.amended_weights | change.weights
        origin = Origin.new(user.name, "amendment")._replace(amends=base, weights=weights, reason=change.reason)
        content = work_out(session, settings, sources, origin)
        if failed := _failures(content.checks):
            raise InputError(f"the amendment could not be approved. {failed}")
        facts = {"reason": change.reason, "weights": change.weights, "amendment_id": content.id}
        audit.record(
            session,
            user.name,
            "proposal.amended",
            proposal.id,
            deputy_of=user.deputy_of,
            digest=proposal.digest,
            **facts,
        )
        return service.submit(session, portfolio, content, proposal)


def reject(database: Database, *, user: User, proposal_id: str, reason: str) -> ProposalView:
    with _decision(database, user, proposal_id, "reject", reason) as (session, proposal):
        _require_pending(session, proposal)
        _decide(session, proposal, "rejected", user, reason)
        return service.view(session, proposal)


def cancel(database: Database, *, user: User, proposal_id: str, cancellation: Cancellation) -> ProposalView:
    """Withdraw the unfilled rest of an approved proposal."""
    with _decision(database, user, proposal_id, "cancel", cancellation.reason) as (session, proposal):
        lifecycle.move(session, proposal, "cancelled", user.name, deputy_of=user.deputy_of, **dict(cancellation))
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


def _require_seen(proposal: Proposal, digest: str) -> None:
    if digest != proposal.digest:
        raise ConflictError("the digest is not this proposal's: look at it again before you decide")


def _failures(checks: list[Check]) -> str:
    failed = {check.name: check.detail for check in checks if not check.passed}
    return " ".join(f"It fails the check {name}. {detail}" for name, detail in failed.items())


def _decide(session: Session, proposal: Proposal, to: str, user: User, reason: str, **data: object) -> None:
    lifecycle.move(session, proposal, to, user.name, reason=reason, deputy_of=user.deputy_of, **data)
    proposal.decided_by, proposal.decided_at, proposal.reason = user.name, clock.now(), reason
