"""Hands approved orders out. Every format leaves by this one path."""

from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.breakers import watching
from trimtab.datasets import service as datasets
from trimtab.db import Database
from trimtab.errors import ConflictError
from trimtab.halts import service as halts
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.schemas import Event
from trimtab.portfolios.tables import Holdings, Portfolio
from trimtab.proposals import lifecycle, service
from trimtab.proposals.order_files import WRITERS, Batch, Format, Line, Routing
from trimtab.proposals.schemas import ProposalView
from trimtab.proposals.tables import Proposal
from trimtab_models.market.book import Order
from trimtab_models.prices.actions import Action, Dismissal, Suspicion, unsettled


def release_orders(
    database: Database, *, actor: str, proposal_id: str, format: Format = "csv", routing: Routing | None = None
) -> bytes:
    """The unfilled rest of each order, while the proposal is approved, unexpired and not halted."""
    with audit.attempt(database, actor, "orders.refused", proposal_id, format=format) as session:
        portfolio, proposal = lifecycle.lock(session, proposal_id)
        if proposal.state != "approved":
            raise ConflictError(f"proposal {proposal.id} is {proposal.state}: only approved orders are released")
        if proposal.expires_at <= clock.now():
            raise ConflictError(f"proposal {proposal.id} has expired: report any fills as final, or have it cancelled")
        halts.require_trading(session, proposal.portfolio_id)
        watching.follow_now(session, portfolio)
        if proposal.source == "model" and (trip := watching.trip_in_force(session, portfolio.id)):
            raise ConflictError(f"a breaker has tripped, so the model's orders wait for its reset. {trip.detail}")
        seen = service.view(session, proposal)
        if why := _why_missized(session, portfolio, proposal, seen):
            raise ConflictError(
                f"its orders no longer fit, since {why}: report any fills as final, or have it cancelled"
            )
        lines = [
            Line(order.id, order.symbol, order.side, rest, order.price, seen.portfolio_id, seen.paper)
            for order in seen.orders
            if (rest := seen.unfilled[order.symbol])
        ]
        batch = Batch(lines, clock.now(), proposal.released_at is not None, routing or Routing())
        # Before the commit: a file that cannot be written is no release.
        file = WRITERS[format](batch)
        proposal.released_at = proposal.released_at or batch.time
        facts = {"orders": [line.in_words() for line in lines], **(dict(batch.routing) if format == "fix" else {})}
        audit.record(session, actor, "orders.released", proposal.id, format=format, **facts)
    return file


def actions_since(session: Session, portfolio: Portfolio, proposal: Proposal) -> list[Action]:
    actions = datasets.actions_of(session, datasets.latest(session, portfolio.dataset_id))
    return [action for action in actions if action.version > proposal.dataset_version]


def changes_since(session: Session, proposal: Proposal, event: Event) -> bool:
    later = select(Holdings.version).filter_by(portfolio_id=proposal.portfolio_id, event=event)
    return session.scalar(later.where(Holdings.version > proposal.holdings_version).limit(1)) is not None


def _why_missized(session: Session, portfolio: Portfolio, proposal: Proposal, seen: ProposalView) -> str | None:
    """An approved proposal never lapses, but what has happened since can make its open orders wrong."""
    since = actions_since(session, portfolio, proposal)
    for action in (*unsettled(since), *(each for each in since if not isinstance(each, Suspicion | Dismissal))):
        if seen.unfilled.get(action.symbol):
            return f"{action.symbol} {'may have split' if isinstance(action, Suspicion) else f'was {action.kind}'}"
    if changes_since(session, proposal, "late_fills"):
        return "late fills of an earlier proposal were booked"
    rest = [each.model_copy(update={"quantity": left}) for each in seen.orders if (left := seen.unfilled[each.symbol])]
    holdings, filled = portfolios.holdings_of(session, portfolio), (Order.model_validate(dict(x)) for x in seen.fills)
    free = replace(holdings.book, cash=holdings.cash - holdings.reserved_on(clock.now().date()))
    taken = free.cash < seen.book.after(filled).cash
    if taken and any(order.side == "buy" for order in rest) and free.after(rest).cash < 0:
        return "the cash that they need has been paid out or reserved"
    return None
