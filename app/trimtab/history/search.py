"""Finds the proposals behind trades, by portfolio, symbol and date."""

from collections import defaultdict
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Text, cast, or_, select
from sqlalchemy.orm import Session

from trimtab.datasets.tables import DatasetVersion
from trimtab.db import fetch
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals.schemas import ProposalSummary
from trimtab.proposals.tables import APPROVED, MOVES, Fill, OrderLine, Proposal
from trimtab.web import Name, Page, Paging, View
from trimtab_models.errors import InputError
from trimtab_models.market.book import Side
from trimtab_models.market.money import Amount
from trimtab_models.prices.actions import Rename

Day = Annotated[date, Field(gt=date(1800, 1, 1), lt=date(9000, 1, 1))]


class Search(BaseModel):
    portfolio_id: Name | None = None
    symbol: Name | None = Field(None, description="In any letter case, and under any name that it has had.")
    start: Day | None = Field(None, description="The first date, in UTC.")
    end: Day | None = Field(None, description="The last date. For one day, give both.")
    unapproved: bool = Field(False, description="Also the orders of pending, rejected and lapsed proposals.")


class FoundTrade(View):
    id: str = Field(description="The order's.")
    symbol: str
    side: Side
    quantity: Amount
    price: Amount = Field(description="The close that sized it.")
    filled: Amount
    proposal: ProposalSummary = Field(description="Who asked, who decided, and why.")


def find(session: Session, search: Search, paging: Paging) -> Page[FoundTrade]:
    """The latest first. A proposal matches the date of its closes, and every day from its making to its last fill."""
    if search.start and search.end and search.start > search.end:
        raise InputError("start is after end")
    query = select(OrderLine).join(Proposal)
    if search.portfolio_id:
        query = query.where(Proposal.portfolio_id == fetch(session, Portfolio, search.portfolio_id).id)
    if not search.unapproved:
        query = query.where(APPROVED)
    if search.symbol:
        query = query.where(_named(session, search.symbol.casefold()))
    if search.start or search.end:
        query = query.where(_dated(search.start or date(1800, 1, 1), search.end or date(9000, 1, 1)))
    lines: Page[OrderLine] = paging.of(session, query, OrderLine.id, lambda line: line)
    ids = {line.proposal_id for line in lines.items}
    found = session.scalars(select(Proposal).where(Proposal.id.in_(ids)))
    proposals = {proposal.id: ProposalSummary.model_validate(proposal) for proposal in found}
    fills = select(Fill.proposal_id, Fill.symbol, Fill.quantity).where(Fill.proposal_id.in_(ids))
    filled: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
    for key, symbol, quantity in session.execute(fills.where(Fill.symbol.in_({line.symbol for line in lines.items}))):
        filled[key, symbol] += quantity
    more = (({"filled": filled[x.proposal_id, x.symbol], "proposal": proposals[x.proposal_id]}, x) for x in lines.items)
    return Page(items=[FoundTrade.model_validate(vars(line) | facts) for facts, line in more], next=lines.next)


def _named(session: Session, folded: str) -> ColumnElement[bool]:
    """A rename joins two names in its own dataset alone."""
    ways = [OrderLine.folded == folded]
    renames: dict[str, list[set[str]]] = defaultdict(list)
    recorded = select(DatasetVersion.dataset_id, DatasetVersion.actions)
    for dataset_id, actions in session.execute(recorded.where(cast(DatasetVersion.actions, Text) != "[]")):
        renames[dataset_id] += [{x.symbol.casefold(), x.to.casefold()} for x in actions if isinstance(x, Rename)]
    for dataset_id, pairs in renames.items():
        names = {folded}
        for _ in pairs:
            names |= {name for pair in pairs if names & pair for name in pair}
        if len(names) > 1:
            within = Proposal.portfolio_id.in_(select(Portfolio.id).filter_by(dataset_id=dataset_id))
            ways.append(OrderLine.folded.in_(names) & within)
    return or_(*ways)


def _dated(start: date, end: date) -> ColumnElement[bool]:
    first, last = datetime.combine(start, time.min, UTC), datetime.combine(end, time.max, UTC)
    filled_since = select(Fill.id).where(Fill.proposal_id == Proposal.id, Fill.reported_at >= first).exists()
    lived = Proposal.state.in_(MOVES) | (Proposal.decided_at >= first) | filled_since
    return Proposal.as_of.between(start, end) | ((Proposal.created_at <= last) & lived)
