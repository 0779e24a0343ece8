"""Makes a registered model's card."""

from typing import Literal

from pydantic import Field
from sqlalchemy.orm import Session

from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.job_kinds.base import JobRequest, Store
from trimtab.job_kinds.inputs import Recipe
from trimtab.jobs.tables import Job
from trimtab.portfolios import service as portfolios
from trimtab.registry import cards
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.web import Name
from trimtab_models.errors import InputError
from trimtab_models.evidence.card.build import make_card
from trimtab_models.evidence.card.subject import Subject
from trimtab_models.evidence.walk_forward import Fitter
from trimtab_models.progress import Progress


class MakeCard(JobRequest):
    """Registering a model starts this by itself. Submit it only if that job failed or was cancelled."""

    is_trial = False
    kind: Literal["card"]
    model_id: Name = Field(examples=["mdl_0665a1c2b3d4e5f6a7b8c9"])

    def submit(self, session: Session, actor: str) -> Job:
        portfolios.lock(session, self.portfolio_id)
        model = fetch(session, Model, self.model_id)
        if model.portfolio_id != self.portfolio_id:
            raise InputError(f"model {model.id} belongs to the portfolio {model.portfolio_id}")
        if (earlier := cards.job_of(session, model)) and earlier.state not in ("failed", "cancelled"):
            raise ConflictError(
                f"the card of model {model.id} already has the job {earlier.id}, which is {earlier.state}"
            )
        return self.enqueue(session, actor, model, "card", model.job_id)

    def run(self, database: Database, job: Job, progress: Progress, fit: Fitter) -> Store:
        with database.read() as session:
            model = fetch(session, Model, self.model_id)
            own, source = (
                Recipe.model_validate(each.recipe, extra="ignore").inputs(session, each)
                for each in (model, model.origin or model)
            )
            fits = {day: each for day, each in registry.fits_of(session, model).items() if day < own.panel.day(-1)}
            final = registry.artifact_of(model).load()
            subject = Subject(own.panel, own.training, model.evidence, fits, final, (source.panel, source.training))
        card = make_card(subject, progress=progress, fit=fit)
        return lambda session, _: cards.store(session, self.model_id, card)
