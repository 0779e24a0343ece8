from datetime import date, datetime
from decimal import Decimal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, false, text
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base

MOVES = {
    "pending": {"approved", "rejected", "lapsed"},
    "approved": {"filled", "cancelled"},
}
OPEN = text("state IN ('pending', 'approved')")


class Proposal(Base):
    """`content` is immutable. The columns before the gap repeat parts of it, for queries."""

    __tablename__ = "proposals"
    __table_args__ = (
        Index("uq_proposals_open", "portfolio_id", unique=True, postgresql_where=OPEN, sqlite_where=OPEN),
        Index(None, "portfolio_id", "id"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[str] = mapped_column(deferred=True)
    digest: Mapped[str]
    """The SHA-256 of `content`."""
    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"))
    dataset_version: Mapped[int]
    holdings_version: Mapped[int]
    mandate_version: Mapped[int]
    appointment: Mapped[int]
    source: Mapped[str]
    fallback_cause: Mapped[str | None]
    paper: Mapped[bool]
    requested_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime]
    as_of: Mapped[date] = mapped_column(server_default="1970-01-01")
    trigger: Mapped[str] = mapped_column(server_default="request")
    amends: Mapped[str | None]

    last_halt: Mapped[int] = mapped_column(server_default="0")
    """The number of the latest halt, of any portfolio, when it was made."""
    last_trip: Mapped[int] = mapped_column(server_default="0")
    """The number of its portfolio's latest trip when it was made."""
    state: Mapped[str] = mapped_column(index=True)
    decided_by: Mapped[str | None] = mapped_column(ForeignKey("users.name"))
    decided_at: Mapped[datetime | None]
    reason: Mapped[str | None]
    released_at: Mapped[datetime | None]
    endorsed_by: Mapped[str | None]
    """The first of two officers. It stays pending until the second approves."""
    endorsed_at: Mapped[datetime | None]
    endorsement: Mapped[str | None]
    ratified: Mapped[bool] = mapped_column(server_default=false())


APPROVED = Proposal.state.in_(("approved", "filled", "cancelled"))
"""An officer approved it, whatever became of it since."""


class OrderLine(Base):
    """One of a proposal's orders again, so that trades can be found by symbol."""

    __tablename__ = "order_lines"
    __table_args__ = (Index(None, "folded", "id"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    proposal_id: Mapped[str] = mapped_column(ForeignKey("proposals.id"), index=True)
    symbol: Mapped[str]
    folded: Mapped[str]
    """The symbol, without its letter case."""
    side: Mapped[str]
    quantity: Mapped[Decimal]
    price: Mapped[Decimal]


class Fill(Base):
    __tablename__ = "fills"
    __table_args__ = (UniqueConstraint("proposal_id", "execution_id"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    proposal_id: Mapped[str] = mapped_column(ForeignKey("proposals.id"))
    execution_id: Mapped[str | None]
    symbol: Mapped[str]
    side: Mapped[str]
    quantity: Mapped[Decimal]
    price: Mapped[Decimal]
    fee: Mapped[Decimal]
    late: Mapped[bool] = mapped_column(server_default=false())
    reported_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    reported_at: Mapped[datetime]
