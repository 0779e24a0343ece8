"""Puts a registered model forward for another portfolio."""

from datetime import date
from typing import Literal

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.job_kinds.base import JobRequest, Store
from trimtab.job_kinds.inputs import Capital, Inputs
from trimtab.job_kinds.train import Retrain, Train
from trimtab.jobs.tables import Job
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.web import Name
from trimtab_models.agents.decision import require_suited
from trimtab_models.errors import InputError
from trimtab_models.evidence.study import study
from trimtab_models.evidence.walk_forward import Fits, Fitter, first_test_row, in_charge
from trimtab_models.progress import Progress


class Adopt(JobRequest):
    """Test a model on this portfolio's prices, terms and mandate, and register the same weights for it."""

    kind: Literal["adopt"]
    model_id: Name = Field(examples=["mdl_0665a1c2b3d4e5f6a7b8c9"])
    start: date | None = Field(None, description="Where the test begins. By default, as early as is out of sample.")
    capital: Capital = None
    retrain: Retrain = True

    def submit(self, session: Session, actor: str) -> Job:
        model = fetch(session, Model, self.model_id)
        for each in (model, model.origin or model):
            if each.state in ("rejected", "retired"):
                raise ConflictError(f"model {each.id} is {each.state}, so its weights cannot be put forward")
        if twin := session.scalar(select(Model.id).filter_by(portfolio_id=self.portfolio_id, digest=model.digest)):
            raise ConflictError(f"this portfolio already has these weights, as model {twin}")
        inputs, final = self._recipe(model).inputs(session), registry.artifact_of(model).load()
        require_suited(final, inputs.panel)
        self._first_row(inputs, registry.fits_of(session, model))
        return self.enqueue(session, actor, inputs, "cpu", capital=inputs.training.capital)

    def run(self, database: Database, job: Job, progress: Progress, fit: Fitter) -> Store:
        with database.read() as session:
            model = fetch(session, Model, self.model_id)
            recipe, artifact, fits = self._recipe(model), registry.artifact_of(model), registry.fits_of(session, model)
            inputs, luck, origin_id = recipe.inputs(session, job), model.tested.luck, model.origin_id or model.id
        start = self._first_row(inputs, fits)
        policies = in_charge(fits, inputs.panel, start)
        done = study(inputs.panel, policies, inputs.training, start, progress=progress)
        done.evidence.refits = [day for day, each in fits.items() if each.learns and each in policies.values()]
        overfitting = luck.overfitting if luck else None
        return lambda session, job: recipe.register(
            session, job, done, artifact, [], overfitting, fetch(session, Model, origin_id)
        )

    def _recipe(self, model: Model) -> Train:
        return Train.model_validate(model.recipe | self.model_dump(exclude={"kind", "model_id"}))

    def _first_row(self, inputs: Inputs, fits: Fits) -> int:
        """The model's own walk-forward fits trade the test, so it cannot begin before the first of them."""
        panel, terms, fitted = inputs.panel, inputs.training.terms, min(fits)
        agent, start = type(fits[fitted]), self.start
        if agent.learns:
            if (start or panel.day(-1)) < fitted:
                raise InputError(f"the model trained on prices up to {fitted}, so no earlier date can test it")
            start = start or max(fitted, panel.day(min(agent.rows_needed(panel, terms), len(panel)) - 1))
        return first_test_row(panel, agent, terms, start)
