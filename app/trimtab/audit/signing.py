"""Checkpoints and receipts, for people outside the database to keep.

Pass a session that has written nothing: events are chained as their transaction commits, and are signed only after.
"""

import logging

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit.checkpoints import Checkpoint, Receipt
from trimtab.audit.keys import signing_key
from trimtab.audit.tables import Event
from trimtab.db import Database
from trimtab.errors import UnavailableError
from trimtab.settings import Settings

log = logging.getLogger(__name__)

APPROVALS = ("proposal.endorsed", "proposal.approved", "model.approved", "model.rolled_back")


def checkpoint(session: Session, settings: Settings) -> Checkpoint:
    """The whole log as it stands. Raises `UnavailableError` if this host lacks the log's key."""
    return _signed(session, settings, session.scalar(select(Event).order_by(Event.seq.desc()).limit(1)))


def receipt(session: Session, settings: Settings, subject_id: str) -> Receipt | None:
    """None if it has no approval. If signing fails, the receipt says why and has no checkpoint."""
    # Concatenating keeps the planner off the index of actions, where it would walk every approval ever made.
    about = select(Event).filter_by(subject=subject_id).where(Event.action.concat("").in_(APPROVALS))
    events = session.scalars(about.order_by(Event.seq)).all()
    if not events:
        return None
    lines = [event.line for event in events]
    try:
        # It ends at the approval, so that the signature vouches for that line even without the rest of the log.
        return Receipt(subject=subject_id, lines=lines, checkpoint=_signed(session, settings, events[-1]))
    except UnavailableError as error:
        log.error("a receipt went out unsigned: %s", error)
        return Receipt(subject=subject_id, lines=lines, checkpoint=None, unsigned=str(error))


def receipt_after_commit(database: Database, settings: Settings, subject_id: str) -> Receipt | None:
    """For an approval's own answer, which must not become an error even if the database has gone since."""
    try:
        with database.read() as session:
            return receipt(session, settings, subject_id)
    except (SQLAlchemyError, UnavailableError, ValueError, KeyError):
        log.exception("no receipt could be made for %s", subject_id)
        return None


def _signed(session: Session, settings: Settings, last: Event | None) -> Checkpoint:
    log_id = session.scalar(select(Event.hash).filter_by(seq=1))
    if not (last and log_id):
        raise UnavailableError("the log has no first entry, so there is nothing to sign")
    return Checkpoint.signed(signing_key(session, settings), log_id, last.seq, last.hash, clock.now())
