from datetime import datetime

from pydantic import Field

from trimtab.web import Body, Name, Reasoned, View
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.money import Amount, NonNegative
from trimtab_models.market.terms import Terms


class NewPortfolio(Body):
    name: Name = Field(examples=["Balanced"])
    dataset_id: Name = Field(examples=["ds_0665a1c2b3d4e5f6a7b8c9"])
    cash: NonNegative = Field(examples=["1000000"])
    positions: dict[Name, NonNegative] = Field({}, description="Quantity by symbol.", examples=[{"SPY": "100"}])
    mandate: Mandate = Field(Mandate(), examples=[{"max_weight": 0.3}])
    symbols: list[Name] | None = Field(
        None, min_length=1, description="What it may hold. By default, all that the dataset has now."
    )
    terms: Terms = Terms()


class MandateChange(Reasoned):
    mandate: Mandate = Field(description="The limits to change. The others stay.", examples=[{"max_weight": 0.2}])


class PortfolioView(View):
    id: str
    name: str
    dataset_id: str
    symbols: list[str]
    terms: Terms
    cash: Amount
    positions: dict[str, Amount]
    holdings_version: int
    mandate: Mandate
    mandate_version: int
    paper: bool = Field(description="Its mandate accepts prices of any age, so its orders are not for trading.")


class HoldingsView(View):
    version: int
    cash: Amount
    positions: dict[str, Amount]
    reason: str
    created_by: str
    created_at: datetime
