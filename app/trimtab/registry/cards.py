"""Keeps each model's card."""

from hashlib import sha256

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.audit import service as audit
from trimtab.errors import ConflictError
from trimtab.jobs.service import WORKER
from trimtab.jobs.tables import Job
from trimtab.registry.tables import Model, StoredCard
from trimtab_models.evidence.card.build import Card


def store(session: Session, model_id: str, card: Card) -> None:
    content = card.model_dump_json()
    digest = _digest_of(content)
    session.add(StoredCard(model_id=model_id, content=content, digest=digest))
    audit.record(session, WORKER, "model.card_made", model_id, digest=digest, labels=card.labels)


def job_of(session: Session, model: Model) -> Job | None:
    """The latest job that was to make it."""
    return session.scalar(select(Job).filter_by(parent_id=model.job_id, kind="card").order_by(Job.id.desc()).limit(1))


def digest_of(session: Session, model: Model) -> str | None:
    return session.scalar(select(StoredCard.digest).filter_by(model_id=model.id))


def card_of(session: Session, model: Model) -> Card:
    """With the verdict as it stands now."""
    if not (stored := session.get(StoredCard, model.id)):
        job = job_of(session, model)
        why = f"its job {job.id} is {job.state}{f': {job.error}' * bool(job.error)}" if job else "it has no job"
        raise ConflictError(f"the card of model {model.id} is not ready: {why}")
    if _digest_of(stored.content) != stored.digest:
        raise ConflictError(f"the stored card of model {model.id} is damaged: it does not match its digest")
    return Card.model_validate_json(stored.content).model_copy(update={"evidence": model.evidence})


def _digest_of(content: str) -> str:
    return sha256(content.encode()).hexdigest()
