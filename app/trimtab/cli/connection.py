"""Opens the database for a command."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.db import Database

OPERATOR = "system:operator"
"""The actor of a command, whose user has the database's own credentials."""


def migrated_database() -> "Database":
    from trimtab.db import Database
    from trimtab.schema import migrate
    from trimtab.settings import Settings

    database = Database(Settings().database())
    migrate(database)
    return database
