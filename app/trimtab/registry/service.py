"""Registers models, and records who put each into service or took it out."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role, require_second_person
from trimtab.auth.tables import User
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.jobs.service import WORKER
from trimtab.jobs.tables import Job
from trimtab.portfolios import service as portfolios
from trimtab.registry import cards
from trimtab.registry.schemas import ModelApproval, ModelSummary, ModelView
from trimtab.registry.tables import MOVES, Appointment, Fit, Model
from trimtab.states import require_move
from trimtab_models.agents.artifact import Artifact, Manifest
from trimtab_models.errors import InputError
from trimtab_models.evidence.walk_forward import Fits


def register(session: Session, job: Job, model: Model, artifact: Artifact, fits: list[Artifact]) -> None:
    """Add a tested model as the next version of the job's portfolio, which must be locked."""
    latest = session.scalar(select(func.max(Model.version)).filter_by(portfolio_id=job.portfolio_id)) or 0
    if serving := session.scalar(select(Model).where(Model.job_id == job.parent_id)):
        model.challenges, serving.retrain_on = serving.id, model.retrain_on
    model.id = job.model_id = clock.new_id("mdl")
    model.version, model.state, model.created_at = latest + 1, "pending", clock.now()
    model.agent, model.tested_verdict = model.tested.agent, str(model.tested.verdict)
    model.digest, model.manifest, model.weights = artifact.digest, artifact.manifest_json, artifact.weights
    model.portfolio_id, model.job_id, model.requested_by = job.portfolio_id, job.id, job.requested_by
    model.dataset_version, model.mandate_version = job.dataset_version, job.mandate_version
    session.add(model)
    session.flush()
    session.add_all(
        Fit(
            model_id=model.id,
            trained_through=fit.manifest.trained_through,
            manifest=fit.manifest_json,
            weights=fit.weights,
        )
        for fit in fits
    )
    audit.record(session, WORKER, "model.registered", model.id, **dict(view(model)))


def approve(database: Database, *, user: User, model_id: str, approval: ModelApproval) -> ModelView:
    """Put a pending model into service."""
    with _decision(database, user, model_id, "approve", approval.reason) as (session, model):
        _require_stranger(session, user, model)
        if model.state != "pending":
            raise ConflictError(f"model {model.id} is {model.state}, and only a pending model can be approved")
        if model.needs_override and not approval.override:
            raise ConflictError("this model did worse than equal weight: approving it needs override")
        _serve(session, model, user, "approved", approval.reason, override=model.needs_override)
        return view(model)


def roll_back(database: Database, *, user: User, model_id: str, reason: str) -> ModelView:
    """Put a superseded model back into service."""
    with _decision(database, user, model_id, "rollback", reason) as (session, model):
        _require_stranger(session, user, model)
        if model.state != "superseded":
            raise ConflictError(f"model {model.id} is {model.state}, and only a superseded model can serve again")
        _serve(session, model, user, "rolled_back", reason)
        return view(model)


def reject(database: Database, *, user: User, model_id: str, reason: str) -> ModelView:
    with _decision(database, user, model_id, "reject", reason) as (session, model):
        _move(session, model, "rejected", user, "rejected", reason)
        return view(model)


def retire(database: Database, *, user: User, model_id: str, reason: str) -> ModelView:
    """Take a model out of use for good. If it was serving, proposals fall back to equal weight."""
    with _decision(database, user, model_id, "retire", reason) as (session, model):
        if model.state == "serving":
            _appoint(session, model.portfolio_id, None, user, "retired", reason)
        _move(session, model, "retired", user, "retired", reason)
        return view(model)


def appointment(session: Session, portfolio_id: str, at: datetime | None = None) -> Appointment | None:
    """The appointment in force now, or at a past time."""
    query = select(Appointment).filter_by(portfolio_id=portfolio_id).order_by(Appointment.number.desc()).limit(1)
    return session.scalar(query.where(Appointment.since <= at) if at else query)


def artifact_of(model: Model) -> Artifact:
    """The model's stored bytes, checked against its digest. Loading them checks the weights in turn."""
    artifact = Artifact(model.manifest, model.weights)
    if artifact.digest != model.digest:
        raise InputError("its manifest is damaged: the SHA-256 is not the one recorded")
    return artifact


def fits_of(session: Session, model: Model) -> Fits:
    """Those of the walk-forward that tested its weights, and last the model itself, which tests any later dates."""
    query = select(Fit).filter_by(model_id=model.origin_id or model.id).order_by(Fit.trained_through)
    artifacts = [*(Artifact(fit.manifest, fit.weights) for fit in session.scalars(query)), artifact_of(model)]
    loaded = ((artifact.manifest.trained_through, artifact.load()) for artifact in artifacts)
    return {day if policy.learns else date.min: policy for day, policy in loaded}


def manifest_of(model: Model) -> Manifest | None:
    """None if it is damaged: the model must still be shown, so that it can be retired."""
    try:
        return artifact_of(model).manifest
    except InputError:
        return None


def view(model: Model) -> ModelView:
    return ModelView(
        policy=manifest_of(model),
        evidence=model.evidence,
        needs_override=model.needs_override,
        **dict(ModelSummary.model_validate(model)),
    )


@contextmanager
def _decision(
    database: Database, user: User, model_id: str, tried: str, reason: str
) -> Iterator[tuple[Session, Model]]:
    with audit.attempt(database, user.name, "model.refused", model_id, tried=tried, reason=reason) as session:
        portfolios.lock(session, fetch(session, Model, model_id).portfolio_id)
        require_role(user, Role.RISK_OFFICER)
        yield session, fetch(session, Model, model_id, lock=True)


def _require_stranger(session: Session, user: User, model: Model) -> None:
    """Neither who put it forward nor who trained it."""
    for each in (model, model.origin or model):
        require_second_person(session, user, each.requested_by)


def _serve(session: Session, model: Model, user: User, action: str, reason: str, **data: object) -> None:
    try:
        artifact_of(model).load()
    except InputError as error:
        raise ConflictError(f"model {model.id} cannot serve: {error}") from None
    for old in session.scalars(select(Model).filter_by(portfolio_id=model.portfolio_id, state="serving")):
        _move(session, old, "superseded", user, "superseded", reason, by=model.id)
    seen = {"luck": model.evidence.luck, "card_digest": cards.digest_of(session, model)}
    _move(session, model, "serving", user, action, reason, **seen, **data)
    _appoint(session, model.portfolio_id, model, user, action, reason)


def _move(session: Session, model: Model, to: str, user: User, action: str, reason: str, **data: object) -> None:
    require_move(MOVES, f"model {model.id}", model.state, to)
    model.state = to
    facts = {
        "portfolio_id": model.portfolio_id,
        "version": model.version,
        "digest": model.digest,
        "verdict": model.verdict,
        "deputy_of": user.deputy_of,
    }
    audit.record(session, user.name, f"model.{action}", model.id, reason=reason, **facts, **data)


def _appoint(session: Session, portfolio_id: str, model: Model | None, user: User, action: str, reason: str) -> None:
    previous = appointment(session, portfolio_id)
    session.add(
        Appointment(
            portfolio_id=portfolio_id,
            number=previous.number + 1 if previous else 1,
            model_id=model and model.id,
            model_version=model and model.version,
            action=action,
            decided_by=user.name,
            reason=reason,
            since=clock.now(),
        )
    )
