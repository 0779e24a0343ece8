from sqlalchemy import BigInteger, Index
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base


class Event(Base):
    """Triggers refuse every change but an append."""

    __tablename__ = "audit_events"
    __table_args__ = (Index(None, "subject", "seq"), Index(None, "action", "seq"))

    seq: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    action: Mapped[str]
    subject: Mapped[str]
    hash: Mapped[str]
    line: Mapped[str]
    """The event as it was hashed and is exported. The other columns only index it."""
