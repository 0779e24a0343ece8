"""Makes proposals, and shows them."""

from decimal import Decimal

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.breakers import watching
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.halts import service as halts
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import lifecycle
from trimtab.proposals.drafting import Origin, current_sources, work_out
from trimtab.proposals.schemas import Content, FillView, ProposalSummary, ProposalView
from trimtab.proposals.tables import MOVES, Fill, OrderLine, Proposal
from trimtab.settings import Settings
from trimtab_models.market.checks import Check, run_checks
from trimtab_models.prices.actions import LARGEST_REST


def propose(session: Session, settings: Settings, *, actor: str, portfolio_id: str) -> ProposalView:
    """Propose a rebalance from the current holdings. It supersedes a pending proposal."""
    portfolio = portfolios.lock(session, portfolio_id)
    if (earlier := open_one(session, portfolio.id)) and earlier.state == "approved":
        raise ConflictError(f"proposal {earlier.id} is approved and open: report its fills, or have it cancelled")
    content = work_out(session, settings, current_sources(session, portfolio), Origin.new(actor, "request"))
    return submit(session, portfolio, content, earlier)


def open_one(session: Session, portfolio_id: str) -> Proposal | None:
    return session.scalar(select(Proposal).where(Proposal.portfolio_id == portfolio_id, Proposal.state.in_(MOVES)))


def submit(session: Session, portfolio: Portfolio, content: Content, earlier: Proposal | None) -> ProposalView:
    """Put a draft in the queue of its locked portfolio, in place of the pending proposal if there is one."""
    halts.require_trading(session, portfolio.id)
    if earlier:
        how = f"Amended by {content.requested_by} as" if content.amends else "Superseded by"
        lifecycle.lapse(session, earlier, lifecycle.why_outdated(session, earlier) or f"{how} {content.id}.")
        session.flush()
    text = content.model_dump_json()
    header = {name: value for name, value in content if name in Proposal.__table__.columns}
    proposal = Proposal(
        content=text,
        digest=lifecycle.digest_of(text),
        state="pending",
        last_halt=halts.latest_number(session),
        last_trip=watching.latest_trip_number(session, portfolio.id),
        **header,
    )
    session.add(proposal)
    session.flush()
    if lines := [dict(order, proposal_id=proposal.id, folded=order.symbol.casefold()) for order in content.orders]:
        session.execute(insert(OrderLine), lines)
    actor = audit.SYSTEM if content.trigger in ("schedule", "drift") else content.requested_by
    audit.record(session, actor, "proposal.created", proposal.id, digest=proposal.digest, content=content)
    if content.fallback_cause and not content.amends:
        fault = {"cause": content.fallback_cause, "detail": content.fallback_detail, "model_id": content.model_id}
        audit.record(session, actor, "proposal.fallback", proposal.id, **fault)
    return _view(session, proposal, content, [])


def get(database: Database, proposal_id: str) -> ProposalView:
    lifecycle.lapse_outdated(database)
    with database.read() as session:
        return view(session, fetch(session, Proposal, proposal_id))


def view(session: Session, proposal: Proposal) -> ProposalView:
    """A pending proposal shows its checks as they stand today."""
    content = lifecycle.content_of(proposal)
    if proposal.state == "pending":
        content.checks = check_today(content)
    fills = session.scalars(select(Fill).filter_by(proposal_id=proposal.id).order_by(Fill.id))
    return _view(session, proposal, content, [FillView.model_validate(fill) for fill in fills])


def check_today(content: Content) -> list[Check]:
    return run_checks(content.case(clock.now().date()))


def _view(session: Session, proposal: Proposal, content: Content, fills: list[FillView]) -> ProposalView:
    unfilled, orders = {order.symbol: order.quantity for order in content.orders}, {o.symbol: o for o in content.orders}
    slippage = planned = Decimal(0)
    for fill in fills:
        unfilled[fill.symbol] -= fill.quantity
        if 1 / LARGEST_REST < fill.price / (price := orders[fill.symbol].price) < LARGEST_REST:
            fill.slippage = fill.quantity * (fill.price - price if fill.side == "buy" else price - fill.price)
            slippage, planned = slippage + fill.slippage, planned + fill.quantity * price
    fields = dict(ProposalSummary.model_validate(proposal)) | dict(content) | {"expires_at": proposal.expires_at}
    unratified = proposal.state == "pending" and not fetch(session, Portfolio, proposal.portfolio_id).ratified_by
    fields["ratifies_mandate"] = proposal.ratified or unratified
    fields["officers_needed"] = 1 + content.is_above(content.mandate.two_officers_above)
    bps = float(10_000 * slippage / planned) if planned else None
    return ProposalView(fills=fills, unfilled=unfilled, slippage=slippage, slippage_bps=bps, **fields)
