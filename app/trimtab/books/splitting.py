"""Works out how many of a portfolio's shares a split has still to multiply.

A split is confirmed some time after it happened. By then the books may hold fills in the new shares, or a broker's
count of them.
"""

from decimal import Decimal
from itertools import pairwise

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from trimtab.datasets import service as datasets
from trimtab.datasets.tables import DatasetVersion
from trimtab.portfolios.tables import Holdings, Portfolio
from trimtab_models.market.book import renamed
from trimtab_models.prices.actions import Action, Split, Suspicion, new_names


def old_shares(
    session: Session, portfolio: Portfolio, split: Split, suspicion: Suspicion | None, earlier: list[Action]
) -> Decimal:
    first_version = select(func.min(DatasetVersion.version)).filter_by(dataset_id=portfolio.dataset_id)
    arrived = suspicion.version if suspicion else session.scalar(first_version.where(DatasetVersion.last >= split.day))
    if not arrived or arrived == 1:
        return Decimal(0)
    # Whatever was recorded before the last close in the old shares had arrived is in the old shares.
    last_old_close = datasets.version_of(session, portfolio.dataset_id, arrived - 1).last
    eve = session.scalar(first_version.where(DatasetVersion.last >= last_old_close))
    settled = select(func.max(Holdings.version)).filter_by(portfolio_id=portfolio.id)
    start = session.scalar(settled.where(func.coalesce(Holdings.dataset_version, 0) < eve)) or 1
    query = select(Holdings).filter_by(portfolio_id=portfolio.id).where(Holdings.version >= start)
    versions = session.scalars(query.order_by(Holdings.version)).all()

    def names(row: Holdings) -> dict[str, str]:
        return dict(new_names(earlier, row.dataset_version or 0))

    def held(row: Holdings) -> Decimal:
        return renamed(row.positions, names(row)).get(split.symbol, Decimal(0))

    def early(row: Holdings) -> bool:
        return (row.dataset_version or 0) < arrived

    old = held(versions[0]) * early(versions[0])
    for before, row in pairwise(versions):
        fills = [trade for trade in row.trades if trade.price]
        for trade in fills:
            if names(row).get(trade.symbol, trade.symbol) == split.symbol and split.is_before(trade.price, early(row)):
                old += trade.quantity if trade.side == "buy" else -trade.quantity
        if not fills and (change := held(row) - held(before)):
            due = split.shares_for(old) - old
            counted = row.event == "reconciliation" and abs(change - due) < abs(change)
            old = Decimal(0) if counted else old + change
    return old
