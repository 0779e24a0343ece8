"""Tests an agent out of sample, fits it on all the prices, and registers it."""

from typing import Literal

from pydantic import Field
from sqlalchemy.orm import Session

from trimtab.db import Database
from trimtab.job_kinds.base import Inputs, JobRequest, Store
from trimtab.jobs.schemas import JobResult, Queue
from trimtab.jobs.tables import Job
from trimtab.registry import service as registry
from trimtab.web import Name
from trimtab_models.agents.artifact import Artifact
from trimtab_models.agents.catalog import policy_class
from trimtab_models.errors import InputError
from trimtab_models.evidence.walk_forward import first_test_row, walk_forward
from trimtab_models.progress import Progress, part

REFITTED = (
    "After this test the model was refitted on all the prices, up to {}, and that fit is the one that serves. "
    "The figures come from earlier fits: they test the method, not the final weights."
)


class Train(JobRequest):
    """Train a model for a portfolio. It serves only once a risk officer has approved it."""

    kind: Literal["train"]
    agent: Name = Field("direct", examples=["direct"])

    def admit(self, session: Session, inputs: Inputs) -> Queue:
        agent = policy_class(self.agent)
        if not agent.rebalances:
            raise InputError(f"{agent.name} never rebalances, so it can be backtested but cannot serve")
        agent.options.of(inputs.training)
        first_test_row(inputs.panel, agent, inputs.training.terms, self.start)
        return "gpu" if agent.learns else "cpu"

    def run(self, database: Database, inputs: Inputs, progress: Progress) -> Store:
        agent, panel, training = policy_class(self.agent), inputs.panel, inputs.training
        study = walk_forward(panel, agent, training, self.start, part(progress, 0, 0.85))
        artifact = Artifact.pack(agent.fit(panel, training, part(progress, 0.85, 1)), panel, training)
        evidence = study.evidence
        if agent.learns:
            evidence = evidence.model_copy(update={"final_fit": REFITTED.format(panel.day(-1))})

        def store(session: Session, job: Job) -> JobResult:
            job.model_id = registry.register(session, job, artifact=artifact, evidence=evidence, curves=study.curves).id
            return JobResult(**dict(evidence))

        return store
