from datetime import date, datetime

from pydantic import Field

from trimtab.web import View
from trimtab_models.prices.actions import Suspicion
from trimtab_models.prices.signals import SignalSummary


class VersionView(View):
    version: int
    digest: str
    assets: list[str] = Field(examples=[["GLD", "SPY", "TLT"]])
    dates: int = Field(description="How many rows have a price.")
    first: date
    last: date
    periods_per_year: int = Field(examples=[252])
    # The default opens the answers that were kept for retries before there were signals.
    signals: list[SignalSummary] = Field(default=[], description="The scope is `market` or `asset`.")
    notes: list[str] = Field(
        description="Of what it added: gaps, late starts, stale runs, holidays, splits and the like."
    )
    created_by: str
    created_at: datetime


class DatasetView(VersionView):
    """A dataset at its latest version."""

    id: str
    name: str
    suspected_splits: list[Suspicion] = Field([], description="Each blocks trading until it is confirmed or dismissed.")
