"""Who had a hand in a proposal, and so cannot approve it."""

from collections.abc import Iterator
from itertools import pairwise

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.auth.service import require_second_person
from trimtab.auth.tables import User
from trimtab.db import fetch
from trimtab.errors import ForbiddenError
from trimtab.portfolios.tables import MandateVersion, Portfolio
from trimtab.proposals.schemas import Content
from trimtab.proposals.tables import APPROVED, Proposal


def require_independent(session: Session, officer: User, proposal: Proposal, content: Content) -> None:
    for name, why in _involved(session, proposal, content):
        try:
            require_second_person(session, officer, name)
        except ForbiddenError as refusal:
            raise ForbiddenError(f"{why}, and {refusal}" if why else str(refusal)) from None


def lineage(session: Session, proposal: Proposal) -> list[Proposal]:
    """It, and then each that it amends, back to the first."""
    found = [proposal]
    while found[-1].amends:
        found.append(fetch(session, Proposal, found[-1].amends))
    return found


def _involved(session: Session, proposal: Proposal, content: Content) -> Iterator[tuple[str, str | None]]:
    chain = lineage(session, proposal)
    for each in chain:
        part = {"request": "requested the original", "amendment": "amended it"}.get(each.trigger, "set its schedule")
        yield each.requested_by, None if proposal.trigger == "request" else f"{each.requested_by} {part}"
    if proposal.endorsed_by:
        yield proposal.endorsed_by, f"it needs two officers, of whom {proposal.endorsed_by} was the first"
    if proposal.mandate_version == 1:
        return

    def approved_under(rules: MandateVersion, by_another: bool) -> bool:
        since = select(Proposal.id).filter_by(portfolio_id=proposal.portfolio_id).where(APPROVED)
        since = since.where(Proposal.mandate_version >= rules.version)
        return bool(
            session.scalar((since.where(Proposal.decided_by != rules.created_by) if by_another else since).limit(1))
        )

    ratified = fetch(session, Portfolio, proposal.portfolio_id).ratified_version
    versions = select(MandateVersion).filter_by(portfolio_id=proposal.portfolio_id).order_by(MandateVersion.version)
    for before, rules in pairwise(session.scalars(versions).all()):
        author = rules.created_by
        # Limits steer a proposal, and a schedule makes one unasked: together they would let one person trade alone.
        if chain[-1].trigger != "request" and not approved_under(rules, by_another=False):
            yield (
                author,
                f"{author} changed the mandate that shaped it, which no manager has requested a proposal under",
            )
        was, now = (content.is_above(each.mandate.two_officers_above) for each in (before, rules))
        needs_one = not content.is_above(content.mandate.two_officers_above)
        in_force = ratified is not None and before.version >= ratified
        if was and not now and needs_one and in_force and not approved_under(rules, by_another=True):
            yield author, f"{author} lifted the rule by which it would need two officers"
