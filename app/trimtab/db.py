"""Connections, transactions and locks.

A request commits once. It locks the portfolio first, then the dataset, then the halts, and the audit chain last.
"""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, create_engine, event, func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.columns import Base, Instant
from trimtab.errors import NotFoundError
from trimtab.pulse import Pulse

Row = TypeVar("Row", bound=Base)

# WAL is reported to corrupt, rarely, under concurrent writers before this release.
SAFE_WAL = sqlite3.sqlite_version_info >= (3, 51, 3)


class _Session(Session):
    """A column that loads late can fail inside pydantic, which calls that bad input. This raises the true cause."""

    _outage: OperationalError | None = None

    def execute(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().execute(*args, **kwargs)
        except OperationalError as error:
            self._outage = error
            raise

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        super().__exit__(kind, error, trace)
        if self._outage and isinstance(error, ValueError):
            raise self._outage


class Database:
    def __init__(self, url: URL) -> None:
        embedded = url.get_backend_name() == "sqlite"
        options: dict[str, Any] = (
            {"connect_args": {"timeout": 30, "isolation_level": None}}
            if embedded
            else {"isolation_level": "READ COMMITTED", "pool_pre_ping": True}
        )
        self.engine = create_engine(url, pool_size=20, max_overflow=0, hide_parameters=True, **options)
        self._writer = self.engine.execution_options(writes=True)
        # SQLite's writers wait by sleeping and retrying; within one process a lock hands over at once.
        self._turn = threading.Lock() if embedded else nullcontext()
        if embedded:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            pulse = Pulse()
            event.listen(self.engine, "do_connect", lambda _, __, ___, address: pulse.connect(**address))
            event.listen(self.engine, "engine_disposed", lambda _: pulse.stop())
            weakref.finalize(self, pulse.stop)

    def read(self) -> Session:
        """A session to use in a `with` block, which changes nothing."""
        return _Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, committed when the block ends well. Never open another session inside it."""
        with self._turn, _Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session


def fetch(session: Session, table: type[Row], key: str, *, lock: bool = False) -> Row:
    """The row with this id. With `lock`, as it is once other writers have finished with it."""
    # FOR NO KEY UPDATE, on Postgres: it does not block the inserts whose foreign keys point here.
    locking = {"key_share": True} if lock else None
    row = session.get(table, key, with_for_update=locking, populate_existing=lock) if key.isprintable() else None
    if row is None:
        raise NotFoundError(f"there is no {table.__name__.lower()} {key!r:.80}")
    return row


def take_turn(session: Session, name: str, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. A SQLite writer already holds the whole database."""
    if session.get_bind().dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        session.execute(select(lock(func.hashtextextended(name, 0))))


def shared_time(session: Session) -> datetime:
    """The database's clock, on which processes on different hosts agree."""
    if session.get_bind().dialect.name == "postgresql":
        time: datetime = session.execute(select(func.clock_timestamp(type_=Instant))).scalar_one()
        return time
    return clock.now()


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA journal_mode = {'WAL' if SAFE_WAL else 'TRUNCATE'}")


def _begin_sqlite(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
