"""Keeps the database's schema at this release's revision."""

from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, MetaData, create_engine, inspect, text
from sqlalchemy.orm import Session

from trimtab.db import Database, take_turn
from trimtab_models.errors import InputError


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "trimtab_migrations:.")
    return config


@cache
def head() -> str | None:
    return ScriptDirectory.from_config(alembic_config()).get_current_head()


def revision_of(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def is_current(database: Database) -> bool:
    with database.read() as session:
        return revision_of(session.connection()) == head()


def migrate(database: Database) -> None:
    """Upgrade in one transaction. Processes that start together take turns."""
    if is_current(database):
        return
    with database.write() as session:
        hold(session)
        upgrade(session.connection())


def hold(session: Session) -> None:
    """Have the schema to oneself until the commit, waiting out any other migration however long it takes."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(text("SET LOCAL lock_timeout = 0"))
    take_turn(session, "migration")


def upgrade(connection: Connection, revision: str = "head") -> None:
    config = alembic_config()
    config.attributes["connection"] = connection
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise InputError(f"the data belongs to a later release, or to another program: {error}") from None


def tables_at(connection: Connection, revision: str) -> MetaData:
    """Trimtab's tables as this database has them, without any others that it holds."""
    scratch = create_engine("sqlite://")
    with scratch.begin() as empty:
        upgrade(empty, revision)
        names = [name for name in inspect(empty).get_table_names() if name != "alembic_version"]
    scratch.dispose()
    tables = MetaData()
    tables.reflect(connection, only=names)
    return tables
