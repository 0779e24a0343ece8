"""Trains a challenger when a serving model has grown as old as any fit did in its walk-forward test."""

import logging
from datetime import timedelta

from sqlalchemy import Select, select

from trimtab.audit import service as audit
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import Database
from trimtab.job_kinds.train import Train
from trimtab.jobs.tables import MOVES, Job
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.registry.tables import Model
from trimtab_models.errors import InputError

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(days=30)


def retrain_due(database: Database) -> None:
    """The challenger's requester is the serving model's, who therefore cannot approve it."""
    with database.read() as session:
        due = [(model.id, model.portfolio_id) for model in session.scalars(_due())]
    for model_id, portfolio_id in due:
        try:
            _retrain(database, model_id, portfolio_id)
        except Exception:
            log.exception("the retraining of model %s could not start, and will be tried again", model_id)


def _retrain(database: Database, model_id: str, portfolio_id: str) -> None:
    with database.write() as session:
        portfolios.lock(session, portfolio_id)
        if not (found := session.execute(_due().where(Model.id == model_id)).first()):
            return
        model, prices = found
        # Registering the challenger puts this further off. So if none comes of it, there is another try.
        model.retrain_on = prices.last + RETRY_AFTER
        try:
            recipe = Train.model_validate(model.recipe | {"capital": None})
            job = recipe.submit(session, model.requested_by, model.job_id)
        except InputError as error:
            audit.record(session, audit.SYSTEM, "model.retraining_failed", model.id, error=str(error))
        else:
            audit.record(session, audit.SYSTEM, "model.retraining", model.id, job_id=job.id)


def _due() -> Select[Model, DatasetVersion]:
    latest = (DatasetVersion.dataset_id == Dataset.id) & (DatasetVersion.version == Dataset.version)
    joined = select(Model, DatasetVersion).join_from(Model, Portfolio).join(Dataset).join(DatasetVersion, latest)
    under_way = select(Job).where(Job.parent_id == Model.job_id, Job.is_trial, Job.state.in_(MOVES)).exists()
    return joined.where(~under_way, Model.state == "serving", Model.retrain_on <= DatasetVersion.last)
