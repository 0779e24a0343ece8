"""Trains a challenger when a serving model has grown as old as any fit did in its walk-forward test."""

from datetime import timedelta

from sqlalchemy import Select, select

from trimtab.audit import service as audit
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import Database
from trimtab.job_kinds.train import Train
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.registry.tables import Model
from trimtab_models.errors import InputError
from trimtab_models.evidence.walk_forward import next_refit


def retrain_due(database: Database) -> None:
    """The challenger's requester is the serving model's, who therefore cannot approve it."""
    with database.read() as session:
        due = [(model.id, model.portfolio_id) for model in session.scalars(_due())]
    for model_id, portfolio_id in due:
        with database.write() as session:
            portfolios.lock(session, portfolio_id)
            if not (found := session.execute(_due().where(Model.id == model_id)).first()):
                continue
            model, prices = found
            recipe = Train.model_validate(model.recipe | {"capital": None})
            try:
                job = recipe.submit(session, model.requested_by, model.job_id)
            except InputError as error:
                model.retrain_on = prices.last + timedelta(days=1)
                audit.record(session, audit.SYSTEM, "model.retraining_failed", model.id, error=str(error))
            else:
                model.retrain_on = next_refit(recipe.inputs(session, job).panel.day(0), prices.last)
                audit.record(session, audit.SYSTEM, "model.retraining", model.id, job_id=job.id, next=model.retrain_on)


def _due() -> Select[Model, DatasetVersion]:
    latest = (DatasetVersion.dataset_id == Dataset.id) & (DatasetVersion.version == Dataset.version)
    joined = select(Model, DatasetVersion).join_from(Model, Portfolio).join(Dataset).join(DatasetVersion, latest)
    return joined.where(Model.state == "serving", Model.retrain_on <= DatasetVersion.last)
