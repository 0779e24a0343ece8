from datetime import datetime

from pydantic import Field

from trimtab.web import Reasoned, View
from trimtab_models.prices.calendar import Rebalance


class NewSchedule(Reasoned):
    """It replaces the portfolio's schedule. With neither a rhythm nor a band, proposals are made only on request."""

    rebalance: Rebalance | None = Field(None, description="Propose on the first full row of prices in each period.")
    drift_band: float | None = Field(
        None, gt=0, lt=1, description="Propose when any weight, or the cash, is further than this from its target."
    )


class ScheduleView(View):
    portfolio_id: str
    rebalance: Rebalance | None
    drift_band: float | None
    reason: str
    set_by: str = Field(description="The requester of its proposals, who cannot approve them.")
    set_at: datetime
    status: str = Field(description="What it found at its last look.")
