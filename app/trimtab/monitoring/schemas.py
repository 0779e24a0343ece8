from datetime import date, datetime

from pydantic import Field

from trimtab.proposals.schemas import FallbackCause
from trimtab.web import View


class Band(View):
    """Where the serving model's backtest puts the value, from the last close before it began to serve."""

    model_id: str
    dates: list[date]
    low: list[float] = Field(description="One in twenty of its resampled paths is below this.")
    median: list[float]
    high: list[float] = Field(description="One in twenty is above this.")


class Fallbacks(View):
    proposals: int = Field(description="All that were made, whatever became of them.")
    rate: float | None = Field(description="The share that were fallbacks. Null with no proposals.")
    by_cause: dict[FallbackCause, int]


class Tracking(View):
    dates: list[date] = Field(description="From the latest close when the portfolio was opened.")
    value: list[float] = Field(description="What 1 has grown to, with dividends, and after fees and slippage.")
    shadow: list[float] = Field(description="The same for equal weight, from the same book and on the same terms.")
    band: Band | None = Field(description="Null if no model serves, or its backtest is too short.")
    suspect_closes: list[str] = Field(description="Likely bad ticks or splits, which the returns take as they are.")
    fallbacks: Fallbacks


class Outcome(View):
    """A rejected proposal over one rebalancing period, or as much of that as has prices."""

    id: str
    rejected_by: str
    rejected_at: datetime
    reason: str
    start: date = Field(description="The date of the closes that it used.")
    end: date | None = Field(description="Null, as both returns are, until there is a later price.")
    proposed_return: float | None = Field(description="Had its orders been filled as they were, after their fees.")
    held_return: float | None = Field(description="Of what the portfolio did hold.")
