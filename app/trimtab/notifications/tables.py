from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base, Json

MOVES = {
    "waiting": {"waiting", "delivered", "failed", "dropped"},
    "failed": {"waiting", "delivered", "dropped"},
    "dropped": {"delivered"},
}
"""An attempt that was already under way may still arrive."""


class Subscription(Base):
    """A webhook, or one person's e-mail."""

    __tablename__ = "subscriptions"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_name: Mapped[str | None] = mapped_column(ForeignKey("users.name"), unique=True)
    """Whose e-mail it is. A webhook has none."""
    target: Mapped[str]
    """The URL or the address."""
    secret: Mapped[str | None]
    """Sealed."""
    events: Mapped[list[str]] = mapped_column(Json(list[str]))
    seen: Mapped[int] = mapped_column(BigInteger)
    """The log's entries up to this one have been put in the outbox, or came before the subscription."""
    active: Mapped[bool]
    created_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]


class Delivery(Base):
    """One message for one subscription."""

    __tablename__ = "deliveries"
    __table_args__ = (UniqueConstraint("subscription_id", "seq"), Index(None, "state", "due_at"))

    id: Mapped[str] = mapped_column(primary_key=True)
    subscription_id: Mapped[str] = mapped_column(ForeignKey("subscriptions.id"))
    event: Mapped[str]
    seq: Mapped[int | None] = mapped_column(BigInteger)
    """The log's entry that it announces. A test has none."""
    subject: Mapped[str]
    state: Mapped[str]
    attempts: Mapped[int]
    due_at: Mapped[datetime]
    """During an attempt, when another replica may take it over."""
    error: Mapped[str | None]
    created_at: Mapped[datetime]
    delivered_at: Mapped[datetime | None]
