"""Reads the whole log, a batch at a time. No transaction stays open between batches, so writers never wait."""

from collections.abc import Iterator, Mapping
from itertools import chain as joined

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from trimtab.audit import chain
from trimtab.audit.tables import Event
from trimtab.db import Database

BATCH = 500
ROWS = select(Event.line, Event.seq, Event.block, Event.time, Event.actor, Event.action, Event.subject, Event.hash)


def export(database: Database) -> Iterator[str]:
    """The log as it stands now, as JSON Lines. If the database is away, the call itself raises."""
    return ("".join(f"{line}\n" for line, _ in batch) for batch in _batches(database, _size(database)))


def verify(database: Database, attested: Mapping[int, set[str]] | None = None) -> chain.Verification:
    return chain.verify(joined.from_iterable(_batches(database, _size(database))), attested)


def entries_after(session: Session, seq: int, last: int, limit: int = BATCH) -> list[tuple[str, chain.Indexed]]:
    query = ROWS.where(Event.seq > seq, Event.seq <= last).order_by(Event.seq).limit(limit)
    return [(row[0], row[1:]) for row in session.connection().execute(query).all()]


def _size(database: Database) -> int:
    with database.read() as session:
        return session.scalar(select(func.max(Event.seq))) or 0


def _batches(database: Database, last: int) -> Iterator[list[tuple[str, chain.Indexed]]]:
    # From below 1, so that a row put in front of the log is seen.
    seq = -(2**31)
    while True:
        with database.read() as session:
            batch = entries_after(session, seq, last)
        if not batch:
            return
        yield batch
        seq = batch[-1][1][0]
