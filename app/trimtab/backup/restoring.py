"""Loads a backup into an empty database: all of it, or none."""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from sqlalchemy import Connection, MetaData, Table, func, inspect, select
from sqlalchemy.exc import DBAPIError

from trimtab import schema
from trimtab.audit import service as audit
from trimtab.backup import archive
from trimtab.backup.files import new_private_file
from trimtab.backup.standstill import bring_to_standstill, shut_everyone_out
from trimtab.db import Database
from trimtab.settings import Settings
from trimtab_models.errors import InputError

BATCH_BYTES = 2**21


@dataclass(frozen=True)
class Restored:
    taken_at: datetime
    halt_id: str
    withheld: list[str]
    """The approved proposals whose orders can no longer be released."""
    shut_out: list[str]
    """The accounts that were active, and now wait for the operator."""


def restore(database: Database, settings: Settings, source: IO[bytes], *, actor: str, keep_accounts: bool) -> Restored:
    """A backup by an earlier release is loaded into the schema of its day, and then upgraded."""
    lines = archive.read(source)
    with database.write() as session:
        schema.hold(session)
        connection = session.connection()
        if inspect(connection).get_table_names():
            raise InputError("the database is not empty, and is left as it is: restore into a new database or home")
        try:
            header = archive.Header.model_validate_json(next(lines))
            schema.upgrade(connection, header.revision)
            tables = schema.tables_at(connection, header.revision)
            _load(connection, tables, lines)
        except Exception:
            # Damage shows at the end of the file, and is then the cause to give.
            deque(lines, maxlen=0)
            raise
        _advance_sequences(connection, tables)
        schema.upgrade(connection)
        facts = {"taken_at": header.taken_at, "revision": header.revision, "keep_accounts": keep_accounts}
        audit.record(session, actor, audit.RESTORED, "log", **facts)
        shut_out = [] if keep_accounts else shut_everyone_out(session, actor=actor)
        halt_id, withheld = bring_to_standstill(session, actor=actor, taken_at=header.taken_at)
        _place_keys(settings.keys_folder, header.keys)
    return Restored(header.taken_at, halt_id, withheld, shut_out)


def _load(connection: Connection, tables: MetaData, lines: Iterator[bytes]) -> None:
    for table in reversed(tables.sorted_tables):
        # A migration may have put in first rows, which the backup has too.
        if connection.scalar(select(func.count()).select_from(table)):
            connection.execute(table.delete())
    for table, rows in _batches(tables, lines):
        try:
            connection.execute(table.insert(), rows)
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise InputError(f"table {table.name} cannot be loaded, so nothing was restored: {cause}") from None


def _batches(tables: MetaData, lines: Iterator[bytes]) -> Iterator[tuple[Table, list[dict[str, Any]]]]:
    heading: dict[str, Any] = {}
    rows: list[dict[str, Any]] = []
    size = 0
    for line in lines:
        record = json.loads(line)
        if rows and (isinstance(record, dict) or size > BATCH_BYTES):
            yield tables.tables[heading["table"]], rows
            rows, size = [], 0
        if isinstance(record, dict):
            heading, columns = record, tables.tables[record["table"]].columns
            decoders = [archive.DECODERS.get(columns[name].type.python_type) for name in heading["columns"]]
        else:
            cells = zip(heading["columns"], decoders, record, strict=True)
            rows.append({name: decode(cell) if decode and cell is not None else cell for name, decode, cell in cells})
            size += len(line)
    if rows:
        yield tables.tables[heading["table"]], rows


def _advance_sequences(connection: Connection, tables: MetaData) -> None:
    """Postgres would otherwise hand out the numbers of the loaded rows again."""
    if connection.dialect.name == "postgresql":
        for table in tables.sorted_tables:
            if (column := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, column.name)
                connection.execute(select(func.setval(sequence, func.max(column))))


def _place_keys(folder: Path, keys: dict[str, bytes]) -> None:
    """Before the commit, so that a restored database never lacks them. None that is there is replaced."""
    files = {folder / name: content for name, content in keys.items()}
    for path, content in files.items():
        if not path.is_relative_to(folder) or ".." in path.parts:
            raise InputError("the backup names a key outside the keys folder, so nothing was restored")
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} is not the backup's key, so nothing was restored: move it away, and try again")
    for path, content in files.items():
        for parent in (folder.parent, folder, path.parent):
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            with new_private_file(path) as out:
                out.write(content)
