"""Keeps the database's schema at this release's revision."""

from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from trimtab.db import Database, take_turn
from trimtab_models.errors import InputError


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "trimtab_migrations:.")
    return config


@cache
def head() -> str | None:
    return ScriptDirectory.from_config(alembic_config()).get_current_head()


def is_current(database: Database) -> bool:
    with database.read() as session:
        return MigrationContext.configure(session.connection()).get_current_revision() == head()


def migrate(database: Database) -> None:
    """Upgrade in one transaction. Processes that start together take turns."""
    if is_current(database):
        return
    with database.write() as session:
        take_turn(session, "migration")
        config = alembic_config()
        config.attributes["connection"] = session.connection()
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(f"the database belongs to a later release, or to another program: {error}") from None
