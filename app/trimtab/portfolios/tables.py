from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.columns import Base, Json
from trimtab.portfolios.schemas import OutsidePosition, Reserve
from trimtab_models.market.book import Book, Quote, Trade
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
    ratified_by: Mapped[str | None]
    """Who approved its first proposal. Until then, no officer need have seen its limits."""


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
    outside: Mapped[dict[str, OutsidePosition]] = mapped_column(Json(dict[str, OutsidePosition]), server_default="{}")
    reserves: Mapped[list[Reserve]] = mapped_column(Json(list[Reserve]), server_default="[]")
    reconciled_on: Mapped[date | None]
    event: Mapped[str] = mapped_column(server_default="fills")
    trades: Mapped[list[Trade]] = mapped_column(Json(list[Trade]), server_default="[]")
    """Those that made it, in its own symbols and shares."""

    @property
    def book(self) -> Book:
        """The cash and the positions that trade, unpriced."""
        return Book(self.cash, self.positions, {})

    def reserved_on(self, day: date) -> Decimal:
        return sum((each.amount for each in self.reserves if (each.start or day) <= day), Decimal(0))

    def whole_book(self, quotes: Mapping[str, Quote]) -> Book:
        """With the outside positions too."""
        manual = {symbol: Quote(price=each.price, date=each.date, manual=True) for symbol, each in self.outside.items()}
        positions = self.positions | {symbol: each.quantity for symbol, each in self.outside.items()}
        return Book(self.cash, positions, dict(sorted({**quotes, **manual}.items())))


class MandateVersion(Versioned, Base):
    __tablename__ = "mandates"

    mandate: Mapped[Mandate] = mapped_column(Json(Mandate))
    symbols: Mapped[tuple[str, ...]] = mapped_column(Json(tuple[str, ...]), server_default="[]")
    terms: Mapped[Terms] = mapped_column(Json(Terms), server_default="{}")
    """These two are the portfolio's as they then stood, since a rename changes them."""
