"""Tests an agent out of sample, fits it on all the prices, and registers it."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy.orm import Session

from trimtab.db import Database, fetch
from trimtab.job_kinds.base import Trial
from trimtab.job_kinds.card import MakeCard
from trimtab.job_kinds.cost import cost_of, require_affordable
from trimtab.job_kinds.inputs import Inputs
from trimtab.jobs.schemas import JobResult, Queue
from trimtab.jobs.tables import Job
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.web import Name
from trimtab_models.agents.artifact import Artifact
from trimtab_models.agents.catalog import policy_class
from trimtab_models.errors import InputError
from trimtab_models.evidence.luck import Overfitting
from trimtab_models.evidence.study import Study
from trimtab_models.evidence.walk_forward import REFITTED, Fitter, first_test_row, next_refit, walk_forward
from trimtab_models.progress import Progress, part

ADOPTED = (
    "It was trained for another portfolio, on prices up to {}. The test trades that training's fits here, "
    "each only after its last date."
)

Retrain = Annotated[bool, Field(description="While it serves, train a challenger whenever history has grown by 25%.")]


class Train(Trial):
    """Train a model for a portfolio. It serves only once a risk officer has approved it."""

    kind: Literal["train"]
    agent: Name = Field("direct", examples=["direct"])
    retrain: Retrain = True

    def admit(self, session: Session, inputs: Inputs) -> Queue:
        agent = policy_class(self.agent)
        if not agent.rebalances:
            raise InputError(f"{agent.name} never rebalances, so it can be backtested but cannot serve")
        agent.options.of(inputs.training)
        first_test_row(inputs.panel, agent, inputs.training.terms, self.start)
        require_affordable(cost_of(agent, inputs, self.start))
        return "gpu" if agent.learns else "cpu"

    def run(
        self, database: Database, job: Job, progress: Progress, fit: Fitter, overfitting: Overfitting | None = None
    ) -> Callable[[Session, Job], JobResult]:
        with database.read() as session:
            inputs = self.inputs(session, job)
        agent, panel, training = policy_class(self.agent), inputs.panel, inputs.training
        study = walk_forward(panel, agent, training, self.start, part(progress, 0, 0.85), fit)
        artifact = Artifact.pack(fit(agent, panel, training, part(progress, 0.85, 1)), panel, training)
        fits = [Artifact.pack(each, panel.until(day), training) for day, each in study.fits.items() if agent.learns]
        return lambda session, job: self.register(session, job, study, artifact, fits, overfitting)

    def register(
        self,
        session: Session,
        job: Job,
        study: Study,
        artifact: Artifact,
        fits: list[Artifact],
        overfitting: Overfitting | None,
        origin: Model | None = None,
    ) -> JobResult:
        """Register a model with this request as its recipe, and start its card."""
        evidence, manifest, learns = (
            study.evidence.among(1, overfitting),
            artifact.manifest,
            policy_class(self.agent).learns,
        )
        if learns:
            evidence = evidence.model_copy(
                update={"final_fit": (ADOPTED if origin else REFITTED).format(manifest.trained_through)}
            )
        worth = float(portfolios.worth(session, fetch(session, Portfolio, job.portfolio_id)))
        if not worth / 2 <= evidence.capital <= 2 * worth:
            evidence.notes.append(f"The portfolio is worth {worth:,.0f}, so costs that depend on size will differ.")
        model = Model(
            tested=evidence,
            curves=study.curves,
            recipe=self.model_dump(mode="json"),
            origin=origin,
            retrain_on=next_refit(manifest.trained_from, manifest.trained_through) if learns and self.retrain else None,
        )
        registry.register(session, job, model, artifact, fits)
        MakeCard(kind="card", portfolio_id=job.portfolio_id, model_id=model.id).submit(session, job.requested_by)
        return JobResult(**dict(model.evidence))
