"""The terms on which a portfolio trades."""

from pydantic import BaseModel, ConfigDict, Field

from trimtab_models.prices.calendar import Rebalance


class Terms(BaseModel):
    """What trading costs, how often it is decided, and how long a decision takes to fill."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cost_bps: float = Field(10, ge=0, le=1000, description="Fee on the amount traded in assets, in basis points.")
    rebalance: Rebalance = "weekly"
    delay: int = Field(1, ge=0, le=20, description="Rows between a decision and its fill.")

    @property
    def fee(self) -> float:
        return self.cost_bps / 10_000
