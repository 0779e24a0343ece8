from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from trimtab.audit import chain
from trimtab.cli.connection import OPERATOR, current_database, migrated_database
from trimtab.cli.output import AsJson, emit

app = typer.Typer(help="Check, export and sign the log.", no_args_is_help=True)


@app.command()
def verify(
    file: Annotated[Path | None, typer.Argument(help="An export. By default, the database's own log.")] = None,
    checkpoint: Annotated[
        list[Path] | None, Option(help="A checkpoint, a receipt or a webhook's body. Repeat it for more.")
    ] = None,
    public_key: Annotated[list[Path] | None, Option(help="The key that signed it. Repeat it for more.")] = None,
    as_json: AsJson = False,
) -> None:
    """Exit 0 if the log is whole, else 1 with the first bad entry."""
    from trimtab.audit import attestations

    if bool(checkpoint) != bool(public_key):
        raise typer.BadParameter("--checkpoint and --public-key go together")
    attested = attestations.attested(checkpoint or [], public_key or [])
    found = _verify_export(file, attested) if file else _verify_database(attested)
    bad, signed = found.events + 1 if found.fault else None, 0 if found.fault else max(attested, default=0)
    result = {"whole": not bad, "events": found.events, "head": found.head, "signed": signed}
    reach = f"The first {signed} are as they were signed." if signed else "No checkpoint rules out a cut or a rewrite."
    whole = f"The log is whole: {found.events} entries, ending in {found.head}. {reach}"
    emit(
        as_json,
        result | {"first_bad_entry": bad, "fault": found.fault},
        f"Entry {bad} is bad: {found.fault}." if bad else whole,
    )
    raise typer.Exit(1 if bad else 0)


@app.command()
def export(file: Annotated[Path, typer.Argument(help="A new file.")], as_json: AsJson = False) -> None:
    """Write the whole log as JSON Lines."""
    from trimtab.audit import reading
    from trimtab.backup.files import new_private_file

    database = current_database()
    with new_private_file(file) as out:
        out.writelines(batch.encode() for batch in reading.export(database))
    emit(as_json, {"file": file}, f"The log is in {file}.")


@app.command("checkpoint")
def sign(as_json: AsJson = False) -> None:
    """Print a signed statement of the log's size and last hash, to keep elsewhere."""
    from trimtab.audit import signing
    from trimtab.settings import Settings

    with current_database().read() as session:
        signed = signing.checkpoint(session, Settings())
    emit(as_json, signed.model_dump(mode="json"), signed.model_dump_json(indent=2))


@app.command()
def key(as_json: AsJson = False) -> None:
    """Print the public key that checkpoints are verified with."""
    from trimtab.audit import keys
    from trimtab.audit.checkpoints import PublicKey
    from trimtab.settings import Settings

    with current_database().read() as session:
        public = PublicKey.of(keys.signing_key(session, Settings()).public_key())
    emit(as_json, dict(public), public.pem.strip())


@app.command()
def new_key(reason: Annotated[str, Option(help="Why, for the log.")], as_json: AsJson = False) -> None:
    """Replace a lost or leaked signing key. Earlier checkpoints still verify, with the earlier public key."""
    from trimtab.audit import keys
    from trimtab.settings import Settings
    from trimtab.web import Reasoned

    public = keys.replace(migrated_database(), Settings(), actor=OPERATOR, reason=Reasoned(reason=reason).reason)
    emit(as_json, dict(public), public.pem.strip())


def _verify_export(file: Path, attested: dict[int, set[str]]) -> chain.Verification:
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        found = chain.verify(((line, None) for line in map(str.strip, lines) if line), attested)
    # Exporting takes a user, and making a user is an event.
    return found if found.events or found.fault else replace(found, fault="the file is empty")


def _verify_database(attested: dict[int, set[str]]) -> chain.Verification:
    from trimtab.audit import reading

    return reading.verify(current_database(), attested)
