"""Takes a backup of a database that may be in use."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from sqlalchemy import URL, Connection, LargeBinary, MetaData, NullPool, create_engine, func, select
from sqlalchemy.orm import Session

from trimtab import clock, schema
from trimtab.audit import keys
from trimtab.audit import service as audit
from trimtab.audit.tables import Event
from trimtab.backup import archive
from trimtab.db import Database, take_turn
from trimtab.settings import Settings
from trimtab_models.errors import InputError


@dataclass(frozen=True)
class Saved:
    revision: str
    events: int
    keys: list[str]
    checksum: str


def close(database: Database, settings: Settings, *, actor: str) -> None:
    """Make the database refuse every further change, so that it and its restored copy cannot both trade."""
    if not schema.is_current(database):
        raise InputError("only a database at this release's schema can be closed: run trimtab migrate")
    with database.write() as session:
        _keys(session, settings)
        take_turn(session, "audit")
        if not audit.is_closed(session):
            audit.record(session, actor, audit.CLOSED, "log")


def save(database: Database, settings: Settings, out: IO[bytes]) -> Saved:
    """Every table as it was at one moment, at whatever revision the database is, and the keys."""
    taken_at = clock.now()
    with _snapshot(database) as connection, Session(connection) as session:
        if not (revision := schema.revision_of(connection)):
            raise InputError("the database is empty, so there is nothing to back up")
        tables = schema.tables_at(connection, revision)
        header = archive.Header(revision=revision, taken_at=taken_at, keys=_keys(session, settings))
        events = session.scalar(select(func.max(Event.seq))) or 0
        return Saved(revision, events, list(header.keys), archive.write(out, header, _records(connection, tables)))


def record(database: Database, saved: Saved, *, actor: str) -> None:
    """Log a backup once it is safely written, unless the log is closed or waits for an upgrade."""
    if saved.revision == schema.head():
        with database.write() as session:
            if not audit.is_closed(session):
                audit.record(session, actor, "log.backed_up", "log", events=saved.events, checksum=saved.checksum)


@contextmanager
def _snapshot(database: Database) -> Iterator[Connection]:
    """It has a connection of its own, without the service's time limits."""
    url = database.engine.url
    if url.get_backend_name() == "postgresql":
        with create_engine(url, poolclass=NullPool, isolation_level="REPEATABLE READ").connect() as connection:
            yield connection
        return
    # A long read would hold up SQLite's writers, so they wait only for a copy of the file.
    with TemporaryDirectory(dir=Path(str(url.database)).parent, prefix=".trimtab-") as folder:
        with database.engine.connect() as live, closing(sqlite3.connect(f"{folder}/copy")) as copy:
            live.connection.driver_connection.backup(copy)  # type: ignore[union-attr]
        with create_engine(URL.create("sqlite", database=f"{folder}/copy"), poolclass=NullPool).connect() as connection:
            yield connection


def _keys(session: Session, settings: Settings) -> dict[str, bytes]:
    """Refuses a host that lacks the key that the log names, since its backup would not be whole."""
    if keys.named_key(session):
        keys.signing_key(session, settings)
    files = (path for path in sorted(settings.keys_folder.rglob("*")) if path.is_file())
    named = {path.relative_to(settings.keys_folder).as_posix(): path for path in files}
    return {name: path.read_bytes() for name, path in named.items() if not name.startswith(".")}


def _records(connection: Connection, tables: MetaData) -> Iterator[object]:
    for table in tables.sorted_tables:
        yield {"table": table.name, "columns": table.columns.keys()}
        at_a_time = 1 if any(isinstance(column.type, LargeBinary) for column in table.columns) else 200
        query = select(table).order_by(*table.primary_key).execution_options(yield_per=at_a_time)
        with connection.execute(query) as rows:
            yield from map(tuple, rows)
