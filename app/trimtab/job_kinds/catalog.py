"""Every kind of job, and how one is submitted."""

from typing import Annotated

from pydantic import Discriminator, TypeAdapter
from sqlalchemy.orm import Session

from trimtab.datasets.tables import Dataset
from trimtab.db import fetch
from trimtab.job_kinds.backtest import Backtest
from trimtab.job_kinds.base import JobRequest
from trimtab.job_kinds.train import Train
from trimtab.jobs import service as jobs
from trimtab.jobs.tables import Job
from trimtab.portfolios.tables import Portfolio

AnyRequest = Annotated[Train | Backtest, Discriminator("kind")]
REQUESTS: TypeAdapter[JobRequest] = TypeAdapter(AnyRequest)


def submit(session: Session, *, actor: str, request: JobRequest) -> Job:
    """Check a request and queue it. Publish the job after the commit."""
    portfolio = fetch(session, Portfolio, request.portfolio_id)
    version = fetch(session, Dataset, portfolio.dataset_id).version
    inputs = request.inputs(session, portfolio, version, portfolio.mandate_version)
    queue = request.admit(session, inputs)
    stored = request.model_dump(mode="json") | {"capital": inputs.training.capital}
    return jobs.enqueue(session, actor=actor, portfolio=portfolio, dataset_version=version, request=stored, queue=queue)
