"""Income, fees, deposits and withdrawals; cash that is set aside; and positions outside the dataset."""

from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.books.schemas import CashEvent, NewReserve, OutsideChange
from trimtab.errors import NotFoundError
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.schemas import PortfolioView, Reserve
from trimtab.portfolios.tables import Holdings
from trimtab_models.errors import InputError, some


def book_cash(session: Session, *, actor: str, portfolio_id: str, event: CashEvent) -> PortfolioView:
    portfolio = portfolios.lock(session, portfolio_id)
    held, leaves = portfolios.holdings_of(session, portfolio), event.kind in ("fee", "withdrawal")
    cash, reserves = held.cash - event.amount if leaves else held.cash + event.amount, held.reserves
    if event.reserve_id:
        if not leaves:
            raise InputError("only a withdrawal or a fee is paid from a reserve")
        used = _reserve(held, event.reserve_id)
        rest = used.model_copy(update={"amount": used.amount - event.amount})
        reserves = [each for each in (rest if each is used else each for each in reserves) if each.amount > 0]
    elif reserves and event.kind == "withdrawal" and "reserve_id" not in event.model_fields_set:
        # Left standing after its own payment, a reserve would be raised a second time.
        raise InputError(f"give reserve_id: {some(each.id for each in reserves)}, or null if no reserve pays this")
    if leaves and cash < 0 and not event.confirmed:
        raise InputError(f"it takes the cash from {held.cash:,.2f} to {cash:,.2f}: correct it, or set confirmed")
    portfolios.change_holdings(session, portfolio, actor, event.kind, event.reason, cash=cash, reserves=reserves)
    return portfolios.view(session, portfolio)


def reserve(session: Session, *, actor: str, portfolio_id: str, request: NewReserve) -> PortfolioView:
    portfolio = portfolios.lock(session, portfolio_id)
    reserves = [*portfolios.holdings_of(session, portfolio).reserves, Reserve(id=clock.new_id("res"), **dict(request))]
    if (total := sum(each.amount for each in reserves)) >= (value := portfolios.worth(session, portfolio)):
        raise InputError(f"reserves of {total:,.2f} would leave nothing of a portfolio worth {value:,.2f}")
    portfolios.change_holdings(session, portfolio, actor, "reserve", request.reason, reserves=reserves)
    return portfolios.view(session, portfolio)


def release(session: Session, *, actor: str, portfolio_id: str, reserve_id: str, reason: str) -> PortfolioView:
    portfolio = portfolios.lock(session, portfolio_id)
    held = portfolios.holdings_of(session, portfolio)
    released = _reserve(held, reserve_id)
    reserves = [each for each in held.reserves if each is not released]
    portfolios.change_holdings(session, portfolio, actor, "reserve", reason, reserves=reserves)
    return portfolios.view(session, portfolio)


def change_outside(session: Session, *, actor: str, portfolio_id: str, change: OutsideChange) -> PortfolioView:
    portfolio = portfolios.lock(session, portfolio_id)
    held = portfolios.holdings_of(session, portfolio).outside
    if unknown := [symbol for symbol, position in change.positions.items() if not position and symbol not in held]:
        raise InputError(f"there is no outside position in {some(unknown)}")
    outside = {symbol: position for symbol, position in sorted((held | change.positions).items()) if position}
    portfolios.change_holdings(session, portfolio, actor, "outside", change.reason, outside=outside)
    return portfolios.view(session, portfolio)


def _reserve(holdings: Holdings, reserve_id: str) -> Reserve:
    for each in holdings.reserves:
        if each.id == reserve_id:
            return each
    raise NotFoundError(f"this portfolio has no reserve {reserve_id!r:.80}")
