from datetime import datetime

from sqlalchemy import BigInteger, CheckConstraint, Index, Integer
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.audit.chain import BLOCK
from trimtab.columns import Base


class Event(Base):
    """Triggers refuse every change but an append."""

    __tablename__ = "audit_events"
    __table_args__ = (
        CheckConstraint("seq > 0", name="ck_audit_events_seq"),
        Index(None, "subject", "seq"),
        Index(None, "action", "seq"),
        Index(None, "actor", "seq"),
        Index(None, "actor", "action", "seq"),
        Index(None, "block", "time"),
    )

    seq: Mapped[int] = mapped_column(
        BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False
    )
    """On SQLite it is the rowid. With one of its own, INSERT OR REPLACE could name that and pass the triggers."""
    block: Mapped[int] = mapped_column(default=lambda insert: insert.get_current_parameters()["seq"] // BLOCK)
    time: Mapped[datetime]
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    hash: Mapped[str]
    line: Mapped[str]
    """The event as it was hashed and is exported. The other columns only index it."""
