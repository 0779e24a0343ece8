"""Books what the broker did."""

from decimal import Decimal

from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.errors import ConflictError
from trimtab.portfolios import service as portfolios
from trimtab.proposals import lifecycle, service
from trimtab.proposals.schemas import FillReport, FillView, NewFill, ProposalView
from trimtab.proposals.tables import Fill
from trimtab_models.errors import InputError
from trimtab_models.market.book import Book, Order
from trimtab_models.market.money import plain


def report_fills(session: Session, *, actor: str, proposal_id: str, report: FillReport) -> ProposalView:
    """Book all of a report or none. A fill is a fact, so it is booked even if it overdraws the cash."""
    portfolio, proposal = lifecycle.lock(session, proposal_id)
    if proposal.state != "approved":
        raise ConflictError(f"proposal {proposal.id} is {proposal.state}: only an approved one takes fills")
    seen = service.view(session, proposal)
    fills = _not_yet_booked(report.fills, seen.fills)
    unfilled = _unfilled_after(fills, seen, report.confirmed)
    if fills:
        now = clock.now()
        for fill in fills:
            session.add(
                Fill(id=clock.new_id("fill"), proposal_id=proposal.id, reported_by=actor, reported_at=now, **dict(fill))
            )
        proposal.released_at = proposal.released_at or now
        holdings = portfolios.holdings_of(session, portfolio)
        book = Book(holdings.cash, holdings.positions, {}).after(map(_as_trade, fills))
        audit.record(session, actor, "fills.booked", proposal.id, fills=fills, overdrawn=book.cash < 0)
        reason = f"Fills of {proposal.id}."
        portfolios.change_holdings(
            session, portfolio, actor=actor, cash=book.cash, positions=book.positions, reason=reason
        )
    if report.final or not unfilled:
        lifecycle.move(session, proposal, "filled", actor, unfilled=unfilled)
    return service.view(session, proposal)


def _as_trade(fill: NewFill | FillView) -> Order:
    return Order.model_validate(fill, from_attributes=True)


def _not_yet_booked(fills: list[NewFill], booked: list[FillView]) -> list[NewFill]:
    known = {fill.execution_id: _as_trade(fill) for fill in booked}
    new = []
    for fill in fills:
        if fill.execution_id is None or fill.execution_id not in known:
            known[fill.execution_id] = _as_trade(fill)
            new.append(fill)
        elif known[fill.execution_id] != _as_trade(fill):
            raise InputError(f"execution {fill.execution_id} was reported before, with other figures")
    return new


def _unfilled_after(fills: list[NewFill], proposal: ProposalView, confirmed: bool) -> dict[str, str]:
    """The quantities that these fills leave open. Refuses what was not ordered."""
    orders, rest = {(order.symbol, order.side): order for order in proposal.orders}, dict(proposal.unfilled)
    for fill in fills:
        if (order := orders.get((fill.symbol, fill.side))) is None:
            raise InputError(f"there was no order to {fill.side} {fill.symbol}")
        if fill.quantity > rest[fill.symbol]:
            raise InputError(
                f"{fill.symbol}: {plain(fill.quantity)} is more than the {plain(rest[fill.symbol])} unfilled"
            )
        if not confirmed and (doubt := _doubt(fill, order, proposal.value)):
            raise InputError(f"{fill.symbol}: {doubt}: correct it, or set confirmed")
        rest[fill.symbol] -= fill.quantity
    return {symbol: plain(quantity) for symbol, quantity in rest.items() if quantity}


def _doubt(fill: NewFill, order: Order, portfolio_value: Decimal) -> str | None:
    """What looks like a slip of the keyboard. A booked fill cannot be undone."""
    if not order.price / 2 <= fill.price <= order.price * 2:
        return f"the price {plain(fill.price)} is far from the order's {plain(order.price)}"
    if fill.fee > max(fill.quantity * fill.price / 10, portfolio_value / 1000):
        return f"the fee {plain(fill.fee)} is over a tenth of the fill's value"
    return None
