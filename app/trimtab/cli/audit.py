from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from trimtab.audit import chain
from trimtab.cli.output import AsJson, emit

app = typer.Typer(help="Check the log.", no_args_is_help=True)


@app.command()
def verify(
    file: Annotated[Path | None, typer.Argument(help="An export. By default, the database's own log.")] = None,
    as_json: AsJson = False,
) -> None:
    """Exit 0 if the log is whole, else 1 with the first bad entry."""
    found = _verify_export(file) if file else _verify_database()
    bad = found.events + 1 if found.fault else None
    emit(
        as_json,
        {"whole": not bad, "events": found.events, "head": found.head, "first_bad_entry": bad, "fault": found.fault},
        f"Entry {bad} is bad: {found.fault}."
        if bad
        else f"The log is whole: {found.events} entries, ending in {found.head}",
    )
    raise typer.Exit(1 if bad else 0)


def _verify_export(file: Path) -> chain.Verification:
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        found = chain.verify((line.strip(), None) for line in lines if line.strip())
    # Exporting takes a user, and making a user is an event.
    return found if found.events or found.fault else replace(found, fault="the file is empty")


def _verify_database() -> chain.Verification:
    from trimtab.audit.reading import verify
    from trimtab.db import Database
    from trimtab.settings import Settings
    from trimtab_models.errors import InputError

    settings = Settings()
    if not settings.database_url and not settings.embedded_database.exists():
        raise InputError(f"there is no database at {settings.embedded_database}: check TRIMTAB_HOME")
    return verify(Database(settings.database()))
