from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, true
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.auth.tables import User
from trimtab.columns import Base, Json

MOVES = {
    "queued": {"running", "cancelled"},
    "running": {"succeeded", "failed", "cancelled", "queued"},
}


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    request: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))
    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"), index=True)
    dataset_version: Mapped[int]
    mandate_version: Mapped[int]
    parent_id: Mapped[str | None] = mapped_column(index=True)
    """A queued job is not taken until its children have ended."""
    is_trial: Mapped[bool] = mapped_column(server_default=true())
    queue: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    progress: Mapped[float]
    attempt: Mapped[int]
    """Raised by each claim. A worker's writes count only while it is unchanged."""
    handed_back: Mapped[int] = mapped_column(server_default="0")
    """The attempts that ended because their worker was shut down. They do not count against the job."""
    worker: Mapped[str | None]
    """The process that made the latest attempt."""
    due_at: Mapped[datetime]
    """When the sweeper next acts: a running job's lease ends, or a queued one is published again."""
    result: Mapped[dict[str, Any] | None] = mapped_column(Json(dict[str, Any]), deferred=True)
    model_id: Mapped[str | None]
    error: Mapped[str | None]
    requested_by: Mapped[str] = mapped_column(ForeignKey(User.name))
    created_at: Mapped[datetime]
    finished_at: Mapped[datetime | None]


class SavedFit(Base):
    """A checkpoint: a fit that a job has finished, kept until the job ends so that no later attempt repeats it."""

    __tablename__ = "saved_fits"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]
    manifest: Mapped[str]
    weights: Mapped[bytes]
