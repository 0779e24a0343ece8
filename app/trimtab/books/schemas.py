from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from trimtab.portfolios.schemas import OutsidePosition, Symbol
from trimtab.web import Name, Reasoned, View
from trimtab_models.market.money import Amount, NonNegative, Positive
from trimtab_models.prices.actions import Action

Shares = Annotated[int, Field(ge=1, le=1_000_000, strict=True)]


class CashEvent(Reasoned):
    kind: Literal["income", "fee", "deposit", "withdrawal"]
    amount: Positive = Field(description="Above zero: the kind gives the sign.", examples=["2500.00"])
    reserve_id: Name | None = Field(
        None, description="The reserve that pays it, or null for none. A withdrawal must say, if there are reserves."
    )
    confirmed: bool = Field(False, description="Needed if it overdraws the cash.")


class NewReserve(Reasoned):
    amount: Positive = Field(examples=["50000"])
    due: date = Field(description="When it is to be paid. It stays until a withdrawal uses it, or it is released.")
    start: date | None = Field(None, description="From when it is set aside. By default, at once.")

    @model_validator(mode="after")
    def _starts_before_it_is_due(self) -> Self:
        if self.start and self.start > self.due:
            raise ValueError("start is after due")
        return self


class OutsideChange(Reasoned):
    positions: dict[Symbol, OutsidePosition | None] = Field(min_length=1, description="Null removes one. Others stay.")


class Dated(Reasoned):
    symbol: Name = Field(examples=["AAPL"])
    day: date = Field(description="The first stored close that is in the new shares.")


class NewSplit(Dated):
    new: Shares = Field(examples=[4])
    old: Shares = Field(1, description="So many shares become `new`.")
    quantities: dict[Name, NonNegative] = Field(
        {}, description="By portfolio, what it now holds in the new shares. Needed where the books cannot tell."
    )
    confirmed: bool = Field(False, description="Needed if the closes fit the ratio badly.")

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.new == self.old:
            raise ValueError("new and old are the same: to say that there was no split, dismiss it")
        return self


class NewRename(Reasoned):
    symbol: Name = Field(examples=["FB"])
    to: Symbol = Field(examples=["META"])


class NewDelisting(Reasoned):
    symbol: Name
    price: NonNegative = Field(description="The cash paid for each share. Zero writes it off.", examples=["54.20"])
    confirmed: bool = Field(False, description="Needed for a price over twice or under half the last close.")


class Change(View):
    portfolio_id: str
    before: Amount
    after: Amount


class ActionView(View):
    action: Action
    changes: list[Change] = Field(description="The quantity held, in each portfolio that held any.")


class StatementView(View):
    """A broker's file, in the fields that open a portfolio."""

    cash: Amount | None = Field(description="Null if the file has no row for it.")
    positions: dict[str, Amount]
    outside: dict[str, OutsidePosition] = Field(description="Priced at their value in the file over their quantity.")
    notes: list[str]


class Difference(View):
    symbol: str | None = Field(description="Null for cash.")
    books: Amount
    broker: Amount

    @property
    def change(self) -> Decimal:
        return self.broker - self.books


class Findings(StatementView):
    differences: list[Difference]
    warnings: list[str] = Field(description="If there are any, applying it needs `confirmed`.")


class Application(Reasoned):
    confirmed: bool = Field(False, description="Accepts the reconciliation's `warnings`.")


class ReconciliationView(View):
    id: str
    portfolio_id: str
    holdings_version: int = Field(description="What the file was compared with.")
    as_of: date
    findings: Findings
    created_by: str
    created_at: datetime
    applied_by: str | None
