"""Works out what a split makes of a portfolio's quantity.

A split is confirmed some time after it happened. By then the books may hold fills in the new shares, or a person's
count in either.
"""

from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from trimtab.datasets import service as datasets
from trimtab.datasets.tables import DatasetVersion
from trimtab.portfolios.tables import Holdings, Portfolio
from trimtab_models.market.book import renamed
from trimtab_models.prices.actions import Action, Split, Suspicion, new_names

UNCLEAR = timedelta(days=7)
"""A portfolio that is opened this soon after a split may have been counted on either side of it."""


def quantity_after(
    session: Session, portfolio: Portfolio, split: Split, suspicion: Suspicion | None, earlier: list[Action]
) -> Decimal | None:
    """None if only a person can tell: the quantity was typed in, or taken from a broker, around the split."""
    # Whatever was recorded before the last close in the old shares had arrived is in the old shares.
    prices = select(func.min(DatasetVersion.version)).filter_by(dataset_id=portfolio.dataset_id)
    eve = session.scalar(prices.where(DatasetVersion.last >= split.day_before))
    settled = select(func.max(Holdings.version)).filter_by(portfolio_id=portfolio.id)
    start = session.scalar(settled.where(func.coalesce(Holdings.dataset_version, 0) < eve))
    query = select(Holdings).filter_by(portfolio_id=portfolio.id).where(Holdings.version >= (start or 1))
    versions = session.scalars(query.order_by(Holdings.version)).all()

    def held(row: Holdings) -> Decimal:
        return renamed(row.positions, new_names(earlier, row.dataset_version or 0)).get(split.symbol, Decimal(0))

    old = held(opening := versions[0])
    if not start:
        if old and split.day <= opening.created_at.date() <= split.day + UNCLEAR:
            return None
        seen = datasets.version_of(session, portfolio.dataset_id, opening.dataset_version or 1)
        if seen.version >= suspicion.version if suspicion else seen.last >= split.day:
            return held(versions[-1])
    for before, row in pairwise(versions):
        names = new_names(earlier, row.dataset_version or 0)
        for trade in row.trades:
            if names.get(trade.symbol, trade.symbol) == split.symbol and split.is_before(trade.price, trade.day):
                old += trade.quantity if trade.side == "buy" else -trade.quantity
        if row.event == "reconciliation" and held(row) != held(before):
            if (row.reconciled_on or date.min) >= split.day:
                return None
            old = held(row)
    after = held(versions[-1]) - old + split.shares_for(old)
    return after if after >= 0 else None
