from datetime import datetime

from pydantic import Field

from trimtab.web import Name, Reasoned, View


class NewHalt(Reasoned):
    portfolio_id: Name | None = Field(None, description="By default, all portfolios.")


class HaltView(View):
    id: str
    portfolio_id: str | None = Field(description="Null for all portfolios.")
    reason: str
    halted_by: str
    halted_at: datetime
    resume_reason: str | None
    resumed_by: str | None
    resumed_at: datetime | None = Field(description="Null while it is in force.")
