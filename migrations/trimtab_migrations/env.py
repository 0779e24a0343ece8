"""Alembic's entry point. The service passes in its connection; the `alembic` command opens one from the settings."""

from importlib import import_module
from typing import Literal

from alembic import context
from sqlalchemy import Connection, MetaData, TypeDecorator

from trimtab.columns import Base
from trimtab.db import Database
from trimtab.settings import Settings


def plain_type(kind: str, item: object, _: object) -> str | Literal[False]:
    """Write our column types as what they store, so that a migration never depends on the service's code."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


def run(connection: Connection, metadata: MetaData | None = None) -> None:
    context.configure(connection, target_metadata=metadata, render_item=plain_type)
    context.run_migrations()


if shared := context.config.attributes.get("connection"):
    run(shared)
else:
    import_module("trimtab.main")  # declares every table
    with Database(Settings().database()).write() as session:
        run(session.connection(), Base.metadata)
