"""Writes the log."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import event, insert, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import chain
from trimtab.audit.tables import Event
from trimtab.db import Database, take_turn
from trimtab.errors import ConflictError, ForbiddenError, UnavailableError
from trimtab_models.errors import InputError

SYSTEM = "system:trimtab"
"""The actor of what nobody asked for. No user's name holds a colon."""
CLOSED, RESTORED = "log.closed", "log.restored"
"""Only the second can follow the first. Since every change is logged, a closed database takes none."""
MOVED = "this database was closed by its final backup, and takes no changes: use the one that was restored from it"


def record(session: Session, actor: str, action: str, subject: str, /, **data: Any) -> None:
    """Log an event. It is chained as the transaction commits, so both happen or neither does."""
    if "events" not in session.info:
        event.listen(session, "before_commit", _append)
    entry = {"actor": actor, "action": action, "subject": subject, "data": to_jsonable_python(data)}
    session.info.setdefault("events", []).append(entry)


@contextmanager
def refusals(database: Database, actor: str, action: str, subject: str, /, **data: Any) -> Iterator[None]:
    """Log a refusal as `action`. It takes a transaction of its own, since the refused one is rolled back."""
    try:
        yield
    except (ForbiddenError, ConflictError, InputError) as refusal:
        with database.write() as session:
            record(session, actor, action, subject, cause=str(refusal), **data)
        raise


@contextmanager
def attempt(database: Database, actor: str, action: str, subject: str, /, **data: Any) -> Iterator[Session]:
    """A transaction whose refusal is logged."""
    with refusals(database, actor, action, subject, **data), database.write() as session:
        yield session


def is_closed(session: Session) -> bool:
    return session.scalar(select(Event.action).order_by(Event.seq.desc()).limit(1)) == CLOSED


def _append(session: Session) -> None:
    session.flush()
    try:
        # The head is read in its own statement, after the lock, or concurrent writers would fork the chain.
        take_turn(session, "audit")
        head = session.execute(select(Event.seq, Event.hash, Event.action).order_by(Event.seq.desc()).limit(1)).first()
        seq, digest, action = head or (0, chain.GENESIS, None)
        if action == CLOSED and session.info["events"][0]["action"] != RESTORED:
            raise UnavailableError(MOVED)
        rows = []
        for entry in session.info["events"]:
            seq, time = seq + 1, clock.now()
            stamp = time.isoformat(timespec="microseconds")
            line, digest = chain.seal({"seq": seq, "time": stamp, **entry, "previous": digest})
            indexed = {name: entry[name] for name in ("actor", "action", "subject")}
            rows.append({"seq": seq, "time": time, **indexed, "hash": digest, "line": line})
        session.execute(insert(Event), rows)
    except DBAPIError as error:
        raise UnavailableError("the audit log cannot be written, so nothing was changed") from error
