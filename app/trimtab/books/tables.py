from datetime import date, datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.books.schemas import Findings
from trimtab.columns import Base, Json


class Reconciliation(Base):
    """A broker's file beside one version of the holdings. It changes nothing until it is applied."""

    __tablename__ = "reconciliations"

    id: Mapped[str] = mapped_column(primary_key=True)
    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"), index=True)
    holdings_version: Mapped[int]
    as_of: Mapped[date]
    findings: Mapped[Findings] = mapped_column(Json(Findings))
    created_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]
    applied_by: Mapped[str | None] = mapped_column(ForeignKey("users.name"))
