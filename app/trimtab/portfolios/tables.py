from datetime import datetime
from decimal import Decimal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base, Json
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.money import Amount
from trimtab_models.market.terms import Terms


class Portfolio(Base):
    """Its row is the lock for all that belongs to it: holdings, mandate, models and proposals."""

    __tablename__ = "portfolios"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    symbols: Mapped[tuple[str, ...]] = mapped_column(Json(tuple[str, ...]))
    terms: Mapped[Terms] = mapped_column(Json(Terms))
    holdings_version: Mapped[int]
    mandate_version: Mapped[int]


class Versioned:
    """An immutable version of a part of a portfolio."""

    portfolio_id: Mapped[str] = mapped_column(ForeignKey("portfolios.id"), primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    reason: Mapped[str]
    created_by: Mapped[str] = mapped_column(ForeignKey("users.name"))
    created_at: Mapped[datetime]
    dataset_version: Mapped[int | None]
    """The latest when it was recorded, which orders it among the prices without a clock. Null from before tracking."""


class Holdings(Versioned, Base):
    __tablename__ = "holdings"

    cash: Mapped[Decimal]
    positions: Mapped[dict[str, Decimal]] = mapped_column(Json(dict[str, Amount]))


class MandateVersion(Versioned, Base):
    __tablename__ = "mandates"

    mandate: Mapped[Mandate] = mapped_column(Json(Mandate))
