"""What has changed under a proposal that has lapsed, for whoever was about to decide on it."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.dashboard.mandates import differences
from trimtab.dashboard.rendering import price, quantity
from trimtab.datasets import service as datasets
from trimtab.db import fetch
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import lifecycle
from trimtab.proposals.schemas import Content
from trimtab.proposals.tables import Proposal
from trimtab.registry.service import appointment
from trimtab.registry.tables import Model
from trimtab_models.market.book import latest_quotes

LARGEST_MOVES = 5

Change = tuple[str, str, str]
"""What it is, as the proposal had it, and as it is now."""


class Changes(NamedTuple):
    successor: Proposal | None
    """The portfolio's next proposal. If there is one, the changes are those up to it."""
    rows: list[Change]


def changes_under(session: Session, seen: Content) -> Changes:
    portfolio = fetch(session, Portfolio, seen.portfolio_id)
    later = select(Proposal).where(Proposal.portfolio_id == portfolio.id, Proposal.id > seen.id)
    successor = session.scalar(later.order_by(Proposal.id).limit(1))
    new = lifecycle.content_of(successor) if successor else None
    rows = [
        *_prices(session, portfolio, seen, new),
        *_books(session, portfolio, seen, new),
        *differences(seen.mandate, new.mandate if new else portfolios.mandate_of(session, portfolio)),
        *_model(session, portfolio, seen, new),
        *(_orders(seen, new) if new else ()),
    ]
    return Changes(successor, [row for row in rows if row[1] != row[2]])


def _prices(session: Session, portfolio: Portfolio, seen: Content, new: Content | None) -> Iterator[Change]:
    prices = datasets.latest(session, portfolio.dataset_id)
    if (new.dataset_version if new else prices.version) == seen.dataset_version:
        return
    quotes = new.quotes if new else latest_quotes(datasets.panel_of(session, prices, portfolio.symbols))
    yield "Date of the closes", str(seen.as_of), str(new.as_of if new else max(x.date for x in quotes.values()))
    moves = {symbol: quotes[symbol].price / was.price - 1 for symbol, was in seen.quotes.items() if symbol in quotes}
    for symbol in sorted(filter(moves.get, moves), key=lambda each: -abs(moves[each]))[:LARGEST_MOVES]:
        now = f"{price(quotes[symbol].price)} ({moves[symbol]:+.2%})"
        yield f"Close of {symbol}", price(seen.quotes[symbol].price), now


def _books(session: Session, portfolio: Portfolio, seen: Content, new: Content | None) -> Iterator[Change]:
    versions = (seen.holdings_version, new.holdings_version if new else None)
    was, now = (portfolios.holdings_of(session, portfolio, version) for version in versions)
    yield "Cash", f"{was.cash:,.2f}", f"{now.cash:,.2f}"
    reserved = [f"{sum(reserve.amount for reserve in each.reserves):,.2f}" for each in (was, now)]
    yield "Reserves", reserved[0], reserved[1]
    yield "Last reconciled", str(was.reconciled_on or ""), str(now.reconciled_on or "")
    held = [
        {symbol: quantity(amount) for symbol, amount in each.positions.items()}
        | {symbol: f"{quantity(x.quantity)} at {price(x.price)}" for symbol, x in each.outside.items()}
        for each in (was, now)
    ]
    yield from _by_symbol("Position in", *held)


def _model(session: Session, portfolio: Portfolio, seen: Content, new: Content | None) -> Iterator[Change]:
    def name(model_id: str | None) -> str:
        return f"{(model := fetch(session, Model, model_id)).agent} v{model.version}" if model_id else ""

    now = new or appointment(session, portfolio.id)
    yield "Model in service", name(seen.model_id), name(now.model_id if now else None)


def _orders(seen: Content, new: Content) -> Iterator[Change]:
    orders = ({x.symbol: f"{x.side} {quantity(x.quantity)}" for x in each.orders} for each in (seen, new))
    return _by_symbol("Order for", *orders)


def _by_symbol(what: str, was: dict[str, str], now: dict[str, str]) -> Iterator[Change]:
    return ((f"{what} {symbol}", was.get(symbol, ""), now.get(symbol, "")) for symbol in sorted(was | now))
