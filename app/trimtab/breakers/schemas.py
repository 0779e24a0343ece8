from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from trimtab.web import Reasoned, View

Breaker = Literal["drawdown", "lag"]
Limit = Annotated[float, Field(gt=0, lt=1)]


class LimitChange(Reasoned):
    """A limit that is not named stays. Null switches its breaker off."""

    max_drawdown: Limit | None = Field(None, examples=[0.25])
    max_lag: Limit | None = Field(None, examples=[0.05])


class TripView(View):
    id: str
    portfolio_id: str
    breaker: Breaker
    limit: float
    day: date = Field(description="The date of the closes that tripped it.")
    drawdown: float
    lag: float
    detail: str
    dataset_version: int
    model_id: str = Field(description="The model that served.")
    tripped_at: datetime
    reset_reason: str | None
    reset_by: str | None
    reset_at: datetime | None = Field(description="Null while it is in force.")


class BreakersView(View):
    max_drawdown: float | None = Field(description="Null when it is switched off.")
    max_lag: float | None
    watching: bool = Field(description="They act only while a model serves.")
    peaks_from: date = Field(description="The last close before a model began to serve, or before the last reset.")
    drawdown: float = Field(description="The fall of the value from its peak.")
    lag: float = Field(description="The fall of the value over the shadow's from that ratio's peak.")
    trip: TripView | None = Field(description="The trip in force.")
