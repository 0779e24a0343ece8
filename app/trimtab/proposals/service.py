"""Makes proposals, and shows them."""

from datetime import datetime, timedelta
from decimal import Decimal

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.datasets import service as datasets
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import lifecycle
from trimtab.proposals.schemas import Content, FillView, NumberedOrder, ProposalSummary, ProposalView
from trimtab.proposals.tables import MOVES, Fill, Proposal
from trimtab.proposals.targets import ModelFaultError, Question, equal_weight_target, model_target
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.settings import Settings
from trimtab_models.market.book import Book, latest_quotes
from trimtab_models.market.checks import Case, Check, run_checks
from trimtab_models.market.orders import size_orders

FALLBACK_SELLS_AT_MOST = 0.25


def propose(session: Session, settings: Settings, *, actor: str, portfolio_id: str) -> ProposalView:
    """Propose a rebalance from the current holdings. It supersedes a pending proposal."""
    portfolio = portfolios.lock(session, portfolio_id)
    earlier = session.scalar(select(Proposal).where(Proposal.portfolio_id == portfolio.id, Proposal.state.in_(MOVES)))
    if earlier and earlier.state == "approved":
        raise ConflictError(f"proposal {earlier.id} is approved and open: report its fills, or have it cancelled")
    content = _draft(session, settings, actor, portfolio)
    if earlier:
        lifecycle.lapse(session, earlier, lifecycle.why_outdated(session, earlier) or f"Superseded by {content.id}.")
        session.flush()
    text = content.model_dump_json()
    header = {name: value for name, value in content if name in Proposal.__table__.columns}
    proposal = Proposal(content=text, digest=lifecycle.digest_of(text), state="pending", **header)
    session.add(proposal)
    audit.record(session, actor, "proposal.created", proposal.id, digest=proposal.digest, content=content)
    if content.fallback_cause:
        fault = {"cause": content.fallback_cause, "detail": content.fallback_detail, "model_id": content.model_id}
        audit.record(session, actor, "proposal.fallback", proposal.id, **fault)
    return _view(proposal, content, [])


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
    return _view(proposal, content, [FillView.model_validate(fill) for fill in fills])


def check_today(content: Content) -> list[Check]:
    today = clock.now().date()
    return run_checks(Case(content.book, content.orders, content.mandate, today, content.weekends_trade))


def _view(proposal: Proposal, content: Content, fills: list[FillView]) -> ProposalView:
    unfilled = {order.symbol: order.quantity for order in content.orders}
    for fill in fills:
        unfilled[fill.symbol] -= fill.quantity
    fields = dict(ProposalSummary.model_validate(proposal)) | dict(content)
    return ProposalView(fills=fills, unfilled=unfilled, **fields)


def _draft(session: Session, settings: Settings, actor: str, portfolio: Portfolio) -> Content:
    prices = datasets.hold_latest(session, portfolio.dataset_id)
    panel = datasets.panel_of(session, prices, portfolio.symbols)
    holdings, mandate = portfolios.holdings_of(session, portfolio), portfolios.mandate_of(session, portfolio)
    book = Book(holdings.cash, holdings.positions, latest_quotes(panel))
    if book.value <= 0:
        raise ConflictError(f"the portfolio is worth {book.value:,.2f}, so there is nothing to rebalance")
    appointment = registry.appointment(session, portfolio.id)
    model = session.get(Model, appointment.model_id) if appointment and appointment.model_id else None

    question = Question(panel, prices.digest, book, mandate)
    equal = equal_weight_target(question)
    try:
        target, cause, detail = model_target(model, question, settings.model_timeout_seconds), None, None
    except ModelFaultError as fault:
        target, cause, detail = equal, fault.cause, str(fault)

    proposal_id, now, weekends_trade = clock.new_id("prop"), clock.now(), panel.periods_per_year == 365
    orders = size_orders(book, target.weights, mandate, portfolio.terms)
    sold = sum(order.quantity * order.price for order in orders if order.side == "sell")
    sold_share = float(sold / (book.value - book.cash)) if sold else 0.0
    return Content(
        id=proposal_id,
        portfolio_id=portfolio.id,
        source="fallback" if cause else "model",
        fallback_cause=cause,
        fallback_detail=detail,
        paper=mandate.paper,
        dataset_version=prices.version,
        dataset_digest=prices.digest,
        holdings_version=holdings.version,
        mandate_version=portfolio.mandate_version,
        appointment=appointment.number if appointment else 0,
        model_id=model.id if model else None,
        model_digest=model.digest if model else None,
        requested_by=actor,
        created_at=now,
        expires_at=_expiry(now, settings.proposal_hours, weekends_trade),
        as_of=book.as_of,
        weekends_trade=weekends_trade,
        mandate=mandate,
        terms=portfolio.terms,
        cash=book.cash,
        positions=holdings.positions,
        quotes=dict(book.quotes),
        value=book.value,
        weights=target.weights,
        current_weights=book.weights,
        equal_weights=equal.weights,
        resulting_weights=book.after(orders).weights,
        left_out=target.left_out,
        orders=[NumberedOrder(id=f"{proposal_id}-{number}", **dict(order)) for number, order in enumerate(orders, 1)],
        cost=sum((order.fee for order in orders), Decimal(0)),
        sold_share=sold_share,
        needs_override=cause is not None and sold_share > FALLBACK_SELLS_AT_MOST,
        checks=run_checks(Case(book, orders, mandate, now.date(), weekends_trade)),
    )


def _expiry(now: datetime, hours: float, weekends_trade: bool) -> datetime:
    """A proposal of a day or more that would end on a closed weekend lasts until that time on Monday."""
    end = now + timedelta(hours=hours)
    return end + timedelta(days=7 - end.weekday()) if hours >= 24 and end.weekday() > 4 and not weekends_trade else end
