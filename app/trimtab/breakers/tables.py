from datetime import date, datetime

from sqlalchemy import Double, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base


class Watch(Base):
    """A portfolio's breakers. The portfolio's row is the lock for this, and for its marks and trips."""

    __tablename__ = "watches"

    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"), primary_key=True)
    dataset_version: Mapped[int]
    """The latest that has been marked and judged."""
    opened: Mapped[date]
    """The first mark's date."""
    peaks_from: Mapped[date]
    max_drawdown: Mapped[float | None] = mapped_column(Double)
    max_lag: Mapped[float | None] = mapped_column(Double)


class Mark(Base):
    """A portfolio at one date's close. It is worked out again when a price for that date or an earlier one arrives."""

    __tablename__ = "marks"

    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"), primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    arrival: Mapped[int]
    """The dataset version that first had prices for this date or a later one."""
    value: Mapped[float] = mapped_column(Double)
    shadow: Mapped[float] = mapped_column(Double)
    full: Mapped[bool] = mapped_column("is_full")
    shadow_weights: Mapped[bytes]
    """Little-endian doubles, in the order of the portfolio's symbols."""


class Trip(Base):
    """In force until it is reset."""

    __tablename__ = "trips"
    __table_args__ = (UniqueConstraint("portfolio_id", "number"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"))
    number: Mapped[int]
    """Counts the portfolio's trips, so that a proposal can tell which came after it."""
    breaker: Mapped[str]
    limit: Mapped[float] = mapped_column("limit_value", Double)
    day: Mapped[date]
    drawdown: Mapped[float] = mapped_column(Double)
    lag: Mapped[float] = mapped_column(Double)
    detail: Mapped[str]
    dataset_version: Mapped[int]
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"))
    tripped_at: Mapped[datetime]
    reset_reason: Mapped[str | None]
    reset_by: Mapped[str | None] = mapped_column(ForeignKey("users.name"))
    reset_at: Mapped[datetime | None]
