"""Keeps checking a live log, a bounded piece at a time, for metrics."""

from dataclasses import dataclass, replace
from datetime import datetime
from threading import Lock

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import chain, reading
from trimtab.audit.tables import Event
from trimtab.db import Database
from trimtab_migrations import append_only


@dataclass(frozen=True)
class ChainHealth:
    size: int
    guarded: bool
    """The append-only triggers are in force."""
    first_bad_entry: int | None
    """None means that none has been found so far: `verified_at` says how much that is worth."""
    fault: str | None
    verified_at: datetime | None
    """When the latest round that covered the whole log began. None until one has ended."""


class Patrol:
    """Keep one for the life of a process. It remembers how the log ended, and so sees a cut or a rewrite since."""

    def __init__(self, database: Database, step: int = reading.BATCH) -> None:
        self.database, self.step, self._lock = database, step, Lock()
        self._tail: chain.Verification | None = None
        self._round, self._began = chain.START, clock.now()
        self._verified_at: datetime | None = None

    def look(self) -> ChainHealth:
        """Check up to `step` entries that are new since the last look, and `step` more of a round from the first."""
        with self._lock, self.database.read() as session:
            if not self._round.events:
                self._began = clock.now()
            newest = session.execute(select(Event.seq, Event.hash).order_by(Event.seq.desc()).limit(1)).first()
            end = chain.Verification(*newest) if newest else chain.START
            tail = self._tail or end
            if tail.events and session.scalar(select(Event.hash).filter_by(seq=tail.events)) != tail.head:
                tail = chain.Verification(tail.events - 1, fault="it was removed or rewritten since it was last seen")
            else:
                tail = self._walk(session, tail, end)
                self._tail = replace(tail, fault=None)
            walked = self._walk(session, self._round, end)
            self._round = replace(walked, fault=None)
            bad = next((found for found in (walked, tail) if found.fault), None)
            if not bad and walked.events >= end.events:
                self._round, self._verified_at = chain.START, self._began
            guarded = append_only.in_force(session.connection())
            first_bad, fault = (bad.events + 1, bad.fault) if bad else (None, None)
            return ChainHealth(end.events, guarded, first_bad, fault, self._verified_at)

    def _walk(self, session: Session, start: chain.Verification, end: chain.Verification) -> chain.Verification:
        return chain.verify(reading.entries_after(session, start.events, end.events, self.step), after=start)
