"""Opens the database for a command."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.db import Database

OPERATOR = "system:operator"
"""The actor of a command, whose user has the database's own credentials."""


def migrated_database() -> "Database":
    """To change. It is made or upgraded if need be."""
    from trimtab.audit import guards
    from trimtab.db import Database
    from trimtab.schema import migrate
    from trimtab.settings import Settings

    database = Database(Settings().database())
    migrate(database)
    guards.require(database)
    return database


def existing_database() -> "Database":
    """At whatever revision it is."""
    from trimtab.db import Database
    from trimtab.settings import Settings
    from trimtab_models.errors import InputError

    settings = Settings()
    if not settings.database_url and not settings.embedded_database.exists():
        raise InputError(f"there is no database at {settings.embedded_database}: check TRIMTAB_HOME")
    return Database(settings.database())


def current_database() -> "Database":
    """To read, which is no reason to upgrade it."""
    from trimtab.schema import is_current
    from trimtab_models.errors import InputError

    if not is_current(database := existing_database()):
        raise InputError("the database's schema is not this release's: run trimtab migrate")
    return database
