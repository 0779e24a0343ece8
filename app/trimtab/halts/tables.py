from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base


class Halt(Base):
    """In force until it is resumed. With no portfolio it covers all, those opened later too."""

    __tablename__ = "halts"

    id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(unique=True)
    """Counts all halts, so that a proposal can tell which came after it without trusting any clock."""
    portfolio_id: Mapped[str | None] = mapped_column(ForeignKey("portfolios.id"))
    reason: Mapped[str]
    halted_by: Mapped[str]
    """A user, or the operator who restored a backup."""
    halted_at: Mapped[datetime]
    resume_reason: Mapped[str | None]
    resumed_by: Mapped[str | None] = mapped_column(ForeignKey("users.name"))
    resumed_at: Mapped[datetime | None]
