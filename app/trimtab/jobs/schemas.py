from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

from trimtab.jobs.tables import Job
from trimtab.web import View
from trimtab_models.evidence.metrics import Metrics
from trimtab_models.evidence.study import Curves, Evidence
from trimtab_models.evidence.verdict import Interval

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Queue = Literal["gpu", "cpu", "card"]


class Ranked(View):
    """One of a sweep's trials. It has no figures unless it succeeded."""

    job_id: str
    agent: str
    options: dict[str, Any]
    seed: int
    state: JobState
    error: str | None
    metrics: Metrics | None
    sharpe_difference: Interval | None

    @classmethod
    def of(cls, job: Job, evidence: Evidence | None) -> Self:
        found = dict(evidence) if evidence else {"metrics": None, "sharpe_difference": None}
        return cls.model_validate(job.request | found | {"job_id": job.id, "state": job.state, "error": job.error})


class JobResult(Evidence):
    curves: Curves | None = Field(None, description="A backtest's. A training job's are kept with its model.")
    ranking: list[Ranked] | None = Field(None, description="A sweep's trials, by falling Sharpe ratio.")


class JobSummary(View):
    id: str
    kind: str = Field(examples=["train"])
    state: JobState
    progress: float = Field(description="From 0 to 1.")
    attempt: int = Field(description="How often it has been started.")
    handed_back: int = Field(0, description="The attempts that a worker's shutdown cut short, which do not count.")
    portfolio_id: str
    parent_id: str | None = Field(description="The job that started it: a sweep, or the one that made a model.")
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
