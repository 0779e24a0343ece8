"""What every kind of job has."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

from sqlalchemy.orm import Session

from trimtab.db import Database
from trimtab.job_kinds.inputs import Inputs, PortfolioId, Recipe, Versions
from trimtab.jobs import service as jobs
from trimtab.jobs.schemas import JobResult, Queue
from trimtab.jobs.tables import Job
from trimtab.web import Body
from trimtab_models.evidence.walk_forward import Fitter
from trimtab_models.progress import Progress

Store = Callable[[Session, Job], JobResult | None]
"""Stores what a job made, in the transaction that ends it, and gives its result."""


class JobRequest(Body):
    is_trial: ClassVar[bool] = True
    """Whether it is one more try at beating equal weight, which raises the bar for all on its dataset."""

    portfolio_id: PortfolioId

    @abstractmethod
    def submit(self, session: Session, actor: str) -> Job:
        """Refuse at once what cannot work, or queue it."""

    @abstractmethod
    def run(self, database: Database, job: Job, progress: Progress, fit: Fitter) -> Store:
        """Do the work, with no transaction open."""

    def enqueue(
        self, session: Session, actor: str, on: Versions, queue: Queue, parent_id: str | None = None, **settled: object
    ) -> Job:
        """`settled` fixes the fields whose defaults would change with time."""
        job = Job(
            request=self.model_copy(update=settled).model_dump(mode="json"),
            portfolio_id=self.portfolio_id,
            dataset_version=on.dataset_version,
            mandate_version=on.mandate_version,
            queue=queue,
            is_trial=self.is_trial,
            parent_id=parent_id,
            requested_by=actor,
        )
        return jobs.enqueue(session, job)


class Trial(Recipe, JobRequest):
    @abstractmethod
    def admit(self, session: Session, inputs: Inputs) -> Queue:
        """Refuse what cannot work, or name the queue for it."""

    def submit(self, session: Session, actor: str, parent_id: str | None = None) -> Job:
        inputs = self.inputs(session)
        queue = self.admit(session, inputs)
        return self.enqueue(session, actor, inputs, queue, parent_id, capital=inputs.training.capital)
