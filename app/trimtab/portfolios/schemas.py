import datetime as calendar
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from trimtab.web import Body, Name, Reason, Reasoned, View
from trimtab_models.market.book import Trade
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.money import Amount, NonNegative, Positive
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import LONGEST_SYMBOL

Symbol = Annotated[Name, Field(max_length=LONGEST_SYMBOL)]
Event = Literal[
    "opening", "fills", "late_fills", "income", "fee", "deposit", "withdrawal", "reserve", "outside",
    "split", "rename", "delisting", "reconciliation",
]  # fmt: skip


class OutsidePosition(Body):
    """It counts in the value and in the limits, and is never traded."""

    quantity: Positive
    price: Positive
    date: calendar.date = Field(description="Of the price.")


class Reserve(Body):
    id: str
    amount: Amount
    due: date
    start: date | None
    reason: Reason


class NewPortfolio(Body):
    name: Name = Field(examples=["Balanced"])
    dataset_id: Name = Field(examples=["ds_0665a1c2b3d4e5f6a7b8c9"])
    cash: NonNegative = Field(examples=["1000000"])
    positions: dict[Name, NonNegative] = Field({}, description="Quantity by symbol.", examples=[{"SPY": "100"}])
    outside: dict[Symbol, OutsidePosition] = Field({}, description="Positions that it does not trade, by symbol.")
    mandate: Mandate = Field(Mandate(), examples=[{"max_weight": 0.3}])
    symbols: list[Name] | None = Field(
        None, min_length=1, description="What it may hold. By default, all that the dataset has now."
    )
    terms: Terms = Terms()


class MandateChange(Reasoned):
    mandate: Mandate = Field(description="The limits to change. The others stay.", examples=[{"max_weight": 0.2}])
    version: int | None = Field(None, description="The version that was seen. If given, it must still be current.")


class BookView(View):
    cash: Amount = Field(description="Reserves included.")
    positions: dict[str, Amount]
    outside: dict[str, OutsidePosition] = Field({})
    reserves: list[Reserve] = Field([])
    reconciled_on: date | None = None


class PortfolioView(BookView):
    id: str
    name: str
    dataset_id: str
    symbols: list[str]
    terms: Terms
    holdings_version: int
    mandate: Mandate
    mandate_version: int
    ratified_by: str | None = Field(None, description="Who approved its first proposal, and with that its mandate.")
    paper: bool = Field(description="Its mandate accepts prices of any age, so its orders are not for trading.")


class MandateView(View):
    version: int
    mandate: Mandate
    reason: str
    created_by: str
    created_at: datetime


class GroupsView(View):
    mandate: Mandate
    notes: list[str]


class HoldingsView(BookView):
    version: int
    event: Event = Field(description="What made it.")
    trades: list[Trade] = Field(description="Those that made it. A split delivers or takes shares at no price.")
    reason: str
    created_by: str
    created_at: datetime
