from datetime import datetime

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base, Json
from trimtab_models.evidence.study import Curves, Evidence

MOVES = {
    "pending": {"serving", "rejected", "retired"},
    "serving": {"superseded", "retired"},
    "superseded": {"serving", "retired"},
}


class Model(Base):
    """Immutable, apart from its state."""

    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("portfolio_id", "version"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"))
    version: Mapped[int]
    state: Mapped[str] = mapped_column(index=True)
    agent: Mapped[str]
    verdict: Mapped[str]
    digest: Mapped[str]
    manifest: Mapped[str] = mapped_column(deferred=True, deferred_group="artifact")
    weights: Mapped[bytes] = mapped_column(deferred=True, deferred_group="artifact")
    evidence: Mapped[Evidence] = mapped_column(Json(Evidence), deferred=True)
    curves: Mapped[Curves] = mapped_column(Json(Curves), deferred=True)
    dataset_version: Mapped[int]
    mandate_version: Mapped[int]
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), unique=True)
    requested_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]


class Appointment(Base):
    """Which model serves a portfolio from a time on, or that none does. Immutable."""

    __tablename__ = "appointments"

    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    model_id: Mapped[str | None] = mapped_column(ForeignKey("models.id"))
    model_version: Mapped[int | None]
    action: Mapped[str]
    decided_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    reason: Mapped[str]
    since: Mapped[datetime]
