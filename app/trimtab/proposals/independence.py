"""Who had a hand in a proposal, and so cannot approve it."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.auth.service import hands, require_second_person
from trimtab.auth.tables import User
from trimtab.db import fetch
from trimtab.errors import ForbiddenError
from trimtab.portfolios.tables import MandateVersion
from trimtab.proposals.schemas import Content
from trimtab.proposals.tables import APPROVED, Proposal


def require_independent(session: Session, officer: User, proposal: Proposal, content: Content) -> None:
    for name, as_officer, why in _involved(session, proposal, content):
        try:
            require_second_person(session, officer, name, as_officer)
        except ForbiddenError as refusal:
            raise ForbiddenError(f"{why}, and {refusal}" if why else str(refusal)) from None


def lineage(session: Session, proposal: Proposal) -> list[Proposal]:
    """It, and then each that it amends, back to the first."""
    found = [proposal]
    while found[-1].amends:
        found.append(fetch(session, Proposal, found[-1].amends))
    return found


def _involved(
    session: Session, proposal: Proposal, content: Content
) -> Iterator[tuple[str, datetime | None, str | None]]:
    """Who, when if they acted as an officer (and so perhaps as a deputy), and what they did."""
    chain = lineage(session, proposal)
    for each in chain:
        part = {"request": "requested the original", "amendment": "amended it"}.get(each.trigger, "set its schedule")
        as_officer = each.created_at if each.trigger == "amendment" else None
        yield each.requested_by, as_officer, None if proposal.trigger == "request" else f"{each.requested_by} {part}"
    if proposal.endorsed_by:
        first = proposal.endorsed_by
        yield first, proposal.endorsed_at, f"it needs two officers, of whom {first} was the first"
    if proposal.mandate_version == 1:
        return

    def approved_under(rules: MandateVersion, by_another: bool) -> bool:
        since = select(Proposal.decided_by, Proposal.decided_at).filter_by(portfolio_id=proposal.portfolio_id)
        since = since.where(APPROVED, Proposal.mandate_version >= rules.version)
        if not by_another:
            return session.execute(since.limit(1)).first() is not None
        authors = hands(session, rules.created_by, rules.created_at)
        return any(name and authors.isdisjoint(hands(session, name, at)) for name, at in session.execute(since).all())

    versions = select(MandateVersion).filter_by(portfolio_id=proposal.portfolio_id).order_by(MandateVersion.version)
    for before, rules in pairwise(session.scalars(versions).all()):
        author = rules.created_by
        # Limits steer a proposal, and a schedule makes one unasked: together they would let one person trade alone.
        if chain[-1].trigger != "request" and not approved_under(rules, by_another=False):
            yield (
                author,
                rules.created_at,
                f"{author} changed the mandate that shaped it, which no manager has requested a proposal under",
            )
        was, now = (content.is_above(each.mandate.two_officers_above) for each in (before, rules))
        needs_one = not content.is_above(content.mandate.two_officers_above)
        if was and not now and needs_one and not approved_under(rules, by_another=True):
            yield author, rules.created_at, f"{author} lifted the rule by which it would need two officers"
