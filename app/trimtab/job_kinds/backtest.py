"""Backtests an agent, a strategy or a registered model, and registers nothing."""

from typing import Literal, Self

from pydantic import Field, model_validator
from sqlalchemy.orm import Session

from trimtab.db import Database, fetch
from trimtab.job_kinds.base import Store, Trial
from trimtab.job_kinds.cost import cost_of, require_affordable
from trimtab.job_kinds.inputs import Inputs
from trimtab.jobs.schemas import JobResult, Queue
from trimtab.jobs.service import count_trials
from trimtab.jobs.tables import Job
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.web import Name
from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.policy import Policy
from trimtab_models.evidence.study import study
from trimtab_models.evidence.walk_forward import Fitter, walk_forward
from trimtab_models.progress import Progress


class Backtest(Trial):
    """An agent is walked forward. A strategy or a model is replayed, by default from the first row."""

    kind: Literal["backtest"]
    agent: Name | None = Field(
        None, description="An agent or a strategy. By default, direct.", examples=["equal-weight"]
    )
    model_id: Name | None = Field(None, description="A registered model, in place of `agent`.")

    @model_validator(mode="after")
    def _names_one_policy(self) -> Self:
        if (self.agent or self.options) and self.model_id:
            raise ValueError("give agent and options, or model_id, not both")
        return self

    @property
    def _agent(self) -> type[Policy]:
        return policy_class(self.agent or "direct")

    def admit(self, session: Session, inputs: Inputs) -> Queue:
        if self.model_id:
            fetch(session, Model, self.model_id)
        else:
            self._agent.options.of(inputs.training)
            require_affordable(cost_of(self._agent, inputs, self.start))
            if self._agent.learns:
                return "gpu"
        inputs.panel.row_from(self.start)
        return "cpu"

    def run(self, database: Database, job: Job, progress: Progress, fit: Fitter) -> Store:
        with database.read() as session:
            inputs = self.inputs(session, job)
            artifact = registry.artifact_of(fetch(session, Model, self.model_id)) if self.model_id else None
        panel, training = inputs.panel, inputs.training
        if artifact:
            policy, trained = artifact.load(), artifact.manifest.trained_through
            done = study(panel, policy, training, panel.row_from(self.start), trained, progress)
        elif self._agent.learns:
            done = walk_forward(panel, self._agent, training, self.start, progress, fit)
        else:
            done = study(
                panel, self._agent.fit(panel, training), training, panel.row_from(self.start), progress=progress
            )
        return lambda session, _: JobResult(
            curves=done.curves, **dict(done.evidence.among(count_trials(session, self.portfolio_id)))
        )
