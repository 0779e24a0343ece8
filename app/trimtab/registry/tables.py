from datetime import date, datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, Session, mapped_column, relationship

from trimtab.columns import Base, Json
from trimtab.jobs.service import count_trials
from trimtab_models.evidence.study import Curves, Evidence

MOVES = {
    "pending": {"serving", "rejected", "retired"},
    "serving": {"superseded", "retired"},
    "superseded": {"serving", "retired"},
}


class Model(Base):
    """Immutable, apart from its state and `retrain_on`."""

    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("portfolio_id", "version"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"))
    version: Mapped[int]
    state: Mapped[str] = mapped_column(index=True)
    agent: Mapped[str]
    tested_verdict: Mapped[str] = mapped_column("verdict")
    digest: Mapped[str]
    manifest: Mapped[str] = mapped_column(deferred=True, deferred_group="artifact")
    weights: Mapped[bytes] = mapped_column(deferred=True, deferred_group="artifact")
    tested: Mapped[Evidence] = mapped_column("evidence", Json(Evidence), deferred=True)
    """As if it were the only trial."""
    curves: Mapped[Curves] = mapped_column(Json(Curves), deferred=True)
    dataset_version: Mapped[int]
    mandate_version: Mapped[int]
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), unique=True)
    requested_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]
    recipe: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]), deferred=True, server_default="{}")
    """The training request that would make it again for its portfolio."""
    origin_id: Mapped[str | None]
    origin: Mapped["Model | None"] = relationship(primaryjoin="foreign(Model.origin_id) == remote(Model.id)")
    challenges: Mapped[str | None]
    retrain_on: Mapped[date | None]

    @property
    def evidence(self) -> Evidence:
        """Judged among all the trials so far, since later ones are as much a part of the search as earlier ones."""
        session = Session.object_session(self)
        assert session
        return self.tested.among(count_trials(session, self.portfolio_id, (self.origin or self).portfolio_id))

    @property
    def verdict(self) -> str | None:
        return self.evidence.verdict if self.tested_verdict == "beats_baseline" else self.tested_verdict

    @property
    def needs_override(self) -> bool:
        """A shorter test for another portfolio does not undo a bad one."""
        return "worse" in (self.tested_verdict, (self.origin or self).tested_verdict)


class Fit(Base):
    """One of the fits that traded a model's walk-forward test."""

    __tablename__ = "fits"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), primary_key=True)
    trained_through: Mapped[date] = mapped_column(primary_key=True)
    manifest: Mapped[str]
    weights: Mapped[bytes]


class StoredCard(Base):
    __tablename__ = "cards"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), primary_key=True)
    content: Mapped[str]
    digest: Mapped[str]
    """The SHA-256 of `content`."""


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
