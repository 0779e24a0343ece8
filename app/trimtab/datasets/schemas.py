from datetime import date, datetime

from pydantic import Field

from trimtab.web import View


class VersionView(View):
    version: int
    digest: str
    assets: list[str] = Field(examples=[["GLD", "SPY", "TLT"]])
    dates: int = Field(description="How many rows have a price.")
    first: date
    last: date
    periods_per_year: int = Field(examples=[252])
    notes: list[str] = Field(description="Gaps, late starts and very large moves.")
    created_by: str
    created_at: datetime


class DatasetView(VersionView):
    """A dataset at its latest version."""

    id: str
    name: str
