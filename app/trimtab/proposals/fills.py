"""Books what the broker did."""

from collections.abc import Iterator
from datetime import date, timedelta

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.breakers import watching
from trimtab.db import fetch
from trimtab.errors import ConflictError
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.schemas import Event
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import lifecycle, service
from trimtab.proposals.release import actions_since, changes_since
from trimtab.proposals.schemas import FillReport, FillView, NewFill, ProposalView
from trimtab.proposals.tables import Fill, Proposal
from trimtab.uploads import Upload
from trimtab_models.errors import InputError, describe_invalid, some
from trimtab_models.market.book import Trade
from trimtab_models.market.executions import read_executions
from trimtab_models.market.money import plain
from trimtab_models.market.statements import Spellings
from trimtab_models.prices.actions import Action, Rename, Split, new_names


def report_fills(session: Session, *, actor: str, proposal_id: str, report: FillReport) -> ProposalView:
    """Book all of a report or none. A fill is a fact, so it is booked even if it overdraws the cash, or comes late."""
    portfolio, proposal = lifecycle.lock(session, proposal_id)
    if not (late := proposal.state == "cancelled") and proposal.state != "approved":
        raise ConflictError(f"proposal {proposal.id} is {proposal.state}: only an approved one takes fills")
    seen, since = service.view(session, proposal), actions_since(session, portfolio, proposal)
    ordered_as = {
        new: old for old, new in new_names(since).items() if old in seen.unfilled and new not in seen.unfilled
    }
    fills = [fill.model_copy(update={"symbol": ordered_as.get(fill.symbol, fill.symbol)}) for fill in report.fills]
    fills = _not_yet_booked(_not_booked_elsewhere(session, portfolio, fills), seen.fills)
    unfilled = _unfilled_after(fills, seen)
    if fills:
        doubts = list(_doubts(fills, seen))
        if late and changes_since(session, proposal, "reconciliation"):
            doubts.append("the books have been reconciled since, and may hold these fills")
        # One flag overrules them all, so all are named.
        if doubts and not report.confirmed:
            raise InputError(f"{'; '.join(doubts)}: correct it, or set confirmed")
        _book(session, actor, portfolio, proposal, fills, since, seen.as_of)
    if not late and (report.final or not unfilled):
        lifecycle.move(session, proposal, "filled", actor, unfilled=unfilled)
    return service.view(session, proposal)


def report_of(session: Session, proposal_id: str, upload: Upload, account: str | None, **flags: bool) -> FillReport:
    """From a broker's file of executions."""
    proposal = fetch(session, Proposal, proposal_id)
    renames = new_names(actions_since(session, fetch(session, Portfolio, proposal.portfolio_id), proposal))
    spellings = Spellings([*lifecycle.content_of(proposal).quotes, *renames.values()])
    fills = [each._asdict() for each in read_executions(upload.only_file, spellings, upload.hints, account)]
    try:
        return FillReport.model_validate({"fills": fills, **flags})
    except ValidationError as error:
        raise InputError(f"{upload.only_file.name}: {describe_invalid(error.errors())}") from None


def _book(
    session: Session,
    actor: str,
    portfolio: Portfolio,
    proposal: Proposal,
    fills: list[NewFill],
    since: list[Action],
    as_of: date,
) -> None:
    now, late, before = clock.now(), proposal.state == "cancelled", portfolios.holdings_of(session, portfolio).book
    for fill in fills:
        facts = {"proposal_id": proposal.id, "late": late, "reported_by": actor, "reported_at": now}
        session.add(Fill(id=clock.new_id("fill"), **facts, **fill.model_dump(exclude={"traded_on"})))
    proposal.released_at = proposal.released_at or now
    days = [fill.traded_on or as_of + timedelta(days=1) for fill in fills]
    if min(days) < as_of:
        raise InputError(f"traded_on is {min(days)}, which is before the closes of {as_of} that sized the orders")
    days = [max(day, as_of + timedelta(days=1)) for day in days]
    trades = [
        _carried_through(since, _as_trade(fill).model_copy(update={"day": day}))
        for fill, day in zip(fills, days, strict=True)
    ]
    watching.follow_now(session, portfolio)
    cash, positions = before.after(map(_as_trade, fills)).cash, before.after(trades).positions
    if short := [symbol for symbol, quantity in positions.items() if quantity < 0]:
        raise InputError(f"the books no longer hold so much {some(short)}: reconcile them with the broker's")
    audit.record(session, actor, "fills.late" if late else "fills.booked", proposal.id, fills=fills, overdrawn=cash < 0)
    event: Event = "late_fills" if late else "fills"
    portfolios.change_holdings(
        session, portfolio, actor, event, f"Fills of {proposal.id}.", cash=cash, positions=positions, trades=trades
    )
    watching.backdate(session, portfolio, min(days))


def _carried_through(actions: list[Action], trade: Trade) -> Trade:
    """In the symbol and the shares that the books now use."""
    for action in actions:
        if action.symbol == trade.symbol and isinstance(action, Rename):
            trade = trade.model_copy(update={"symbol": action.to})
        elif action.symbol == trade.symbol and isinstance(action, Split) and action.is_before(trade.price, trade.day):
            price = round(trade.price * action.old / action.new, 12)
            trade = trade.model_copy(update={"quantity": action.shares_for(trade.quantity), "price": price})
    return trade


def _as_trade(fill: NewFill | FillView | Fill) -> Trade:
    return Trade.model_validate(fill, from_attributes=True)


def _not_booked_elsewhere(session: Session, portfolio: Portfolio, fills: list[NewFill]) -> list[NewFill]:
    """A broker's report may go back to earlier proposals. An id alone says too little: some start anew each day."""
    mine = select(Fill).join(Proposal).where(Proposal.portfolio_id == portfolio.id)
    booked = session.scalars(mine.where(Fill.execution_id.in_({fill.execution_id for fill in fills} - {None})))
    known = {(fill.execution_id, _as_trade(fill)) for fill in booked}
    return [fill for fill in fills if (fill.execution_id, _as_trade(fill)) not in known]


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


def _unfilled_after(fills: list[NewFill], proposal: ProposalView) -> dict[str, str]:
    """The quantities that these fills leave open. Refuses what was not ordered."""
    orders, rest = {(order.symbol, order.side) for order in proposal.orders}, dict(proposal.unfilled)
    for fill in fills:
        if (fill.symbol, fill.side) not in orders:
            raise InputError(f"there was no order to {fill.side} {fill.symbol}")
        if fill.quantity > rest[fill.symbol]:
            raise InputError(
                f"{fill.symbol}: {plain(fill.quantity)} is more than the {plain(rest[fill.symbol])} unfilled"
            )
        rest[fill.symbol] -= fill.quantity
    return {symbol: plain(quantity) for symbol, quantity in rest.items() if quantity}


def _doubts(fills: list[NewFill], proposal: ProposalView) -> Iterator[str]:
    """What looks like a slip of the keyboard. A booked fill cannot be undone."""
    closes = {order.symbol: order.price for order in proposal.orders}
    for fill in fills:
        if not (close := closes[fill.symbol]) / 2 <= fill.price <= close * 2:
            yield f"{fill.symbol}: the price {plain(fill.price)} is far from the order's {plain(close)}"
        if fill.fee > max(fill.quantity * fill.price / 10, proposal.value / 1000):
            yield f"{fill.symbol}: the fee {plain(fill.fee)} is over a tenth of the fill's value"
