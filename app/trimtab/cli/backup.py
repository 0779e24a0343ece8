"""The commands that back up, restore and move a database."""

import signal
import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli.connection import OPERATOR, existing_database
from trimtab.cli.output import AsJson, emit

app = typer.Typer()

STREAM = Path("-")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")],
    final: Annotated[bool, typer.Option("--final", help="For a move: first close this database for good.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the database and the keys to one file. The service may be running."""
    from trimtab.backup import saving
    from trimtab.backup.files import new_private_file
    from trimtab.settings import Settings

    if file == STREAM and sys.stdout.isatty():
        raise typer.BadParameter("a backup is not written to a terminal")
    # As an exit, being stopped removes the half-written file.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    database, settings = existing_database(), Settings()
    with nullcontext(sys.stdout.buffer) if file == STREAM else new_private_file(file) as out:
        if final:
            saving.close(database, settings, actor=OPERATOR)
        saved = saving.save(database, settings, out)
        out.flush()
    saving.record(database, saved, actor=OPERATOR)
    with redirect_stdout(sys.stderr) if file == STREAM else nullcontext():
        emit(
            as_json,
            {"file": file, "final": final} | asdict(saved),
            f"The backup has the log's first {saved.events} entries and all that goes with them.",
            "It holds private keys and password hashes: keep it as secret as they are.",
            *(["This database is closed, and takes no more changes."] if final else []),
        )


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or - for standard input.")],
    keep_accounts: Annotated[
        bool, typer.Option("--keep-accounts", help="For a move: no account, password or token has changed since.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Load a backup into an empty database of either kind, verify its log, halt trading and shut everyone out."""
    from trimtab.audit import reading
    from trimtab.backup import restoring
    from trimtab.db import Database
    from trimtab.settings import Settings

    with nullcontext(sys.stdin.buffer) if file == STREAM else file.open("rb") as source:
        database = Database((settings := Settings()).database())
        restored = restoring.restore(database, settings, source, actor=OPERATOR, keep_accounts=keep_accounts)
    found = reading.verify(database)
    bad = found.events + 1 if found.fault else None
    shut_out = (
        f"These accounts are disabled, and their passwords and tokens erased: {', '.join(restored.shut_out)}. "
        "Let in those who still belong with trimtab user reset, or trimtab user enable if they use single sign-on."
    )
    emit(
        as_json,
        asdict(restored) | {"whole": not bad, "events": found.events, "first_bad_entry": bad, "fault": found.fault},
        f"The backup of {restored.taken_at:%Y-%m-%d %H:%M} UTC is restored.",
        f"Entry {bad} of its log is bad: {found.fault}." if bad else f"The log is whole: {found.events} entries.",
        "Trading is halted until a risk officer resumes it.",
        *([shut_out] if restored.shut_out else []),
        *(f"The orders of {each} are withheld: ask the broker what became of them." for each in restored.withheld),
    )
    raise typer.Exit(1 if bad else 0)
