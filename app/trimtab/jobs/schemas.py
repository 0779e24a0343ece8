from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from trimtab.web import View
from trimtab_models.evidence.study import Curves, Evidence

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Queue = Literal["gpu", "cpu"]


class JobResult(Evidence):
    curves: Curves | None = Field(None, description="A backtest's. A training job's are kept with its model.")


class JobSummary(View):
    id: str
    kind: str = Field(examples=["train"])
    state: JobState
    progress: float = Field(description="From 0 to 1.")
    attempt: int
    portfolio_id: str
    request: dict[str, Any]
    dataset_version: int
    mandate_version: int
    queue: Queue
    model_id: str | None = Field(description="The model that it registered.")
    error: str | None
    requested_by: str
    created_at: datetime
    finished_at: datetime | None


class JobView(JobSummary):
    result: JobResult | None
