from datetime import date, datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base

FAILED = "It failed"
"""How the status of one that failed begins."""


class Schedule(Base):
    """With neither a rhythm nor a band it is off. The columns after the gap say how far it has got."""

    __tablename__ = "schedules"

    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"), primary_key=True)
    rebalance: Mapped[str | None]
    drift_band: Mapped[float | None]
    reason: Mapped[str]
    set_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    set_at: Mapped[datetime]

    status: Mapped[str]
    seen_version: Mapped[int]
    """The dataset's version at the last look."""
    seen_proposal: Mapped[str]
    """The portfolio's latest proposal before the last look. A later one that lapses calls for another."""
    look_at: Mapped[datetime | None]
    """When it stops waiting for the rest of a row."""
    quiet_on: Mapped[date | None]
    """The latest closes on which a rebalance was due and there was nothing to trade."""
