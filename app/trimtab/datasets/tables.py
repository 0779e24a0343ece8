from datetime import date, datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base, Json
from trimtab_models.prices.actions import Action
from trimtab_models.prices.signals import SignalSummary


class Dataset(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    version: Mapped[int]


class DatasetVersion(Base):
    """Immutable. Its data is the chunks of all versions up to it, so an upload stores only what is new."""

    __tablename__ = "dataset_versions"

    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"), primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    chunk: Mapped[bytes] = mapped_column(deferred=True)
    digest: Mapped[str]
    """The SHA-256 of the previous version's digest followed by this chunk."""
    assets: Mapped[list[str]] = mapped_column(Json(list[str]))
    dates: Mapped[int]
    first: Mapped[date]
    last: Mapped[date]
    periods_per_year: Mapped[int]
    signals: Mapped[list[SignalSummary]] = mapped_column(Json(list[SignalSummary]), server_default="[]")
    actions: Mapped[list[Action]] = mapped_column(Json(list[Action]), server_default="[]")
    """Those that this version recorded."""
    notes: Mapped[list[str]] = mapped_column(Json(list[str]))
    created_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]
