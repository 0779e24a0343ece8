from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from trimtab.cli.desk.calling import Proposal, Reading, connected, new_file
from trimtab.cli.desk.proposals import show_state
from trimtab.cli.desk.showing import columns, inert
from trimtab.cli.options import grouped
from trimtab.cli.output import AsJson, emit
from trimtab_models.errors import InputError

app = typer.Typer()

FORMATS: dict[str, Literal["csv", "xlsx", "fix"]] = {".csv": "csv", ".xlsx": "xlsx", ".fix": "fix"}


@app.command()
def orders(
    proposal: Proposal,
    out: Annotated[Path, Option(help="A new file, whose name ends in .csv, .xlsx or .fix.")],
    sender: Annotated[str | None, Option(help="FIX's SenderCompID.")] = None,
    target: Annotated[str | None, Option(help="FIX's TargetCompID.")] = None,
    account: Annotated[str | None, Option(help="FIX's Account.")] = None,
    as_json: AsJson = False,
) -> None:
    """Release the unfilled rest of an approved proposal's orders."""
    with connected() as client:
        if (format := FORMATS.get(out.suffix.lower())) is None:
            raise InputError("the name given to --out must end in .csv, .xlsx or .fix")
        if format != "fix" and (sender or target or account):
            raise InputError("--sender, --target and --account are for a .fix file")
        with new_file(out) as file:
            file.write(client.proposals.orders(proposal, format, sender=sender, target=target, account=account))
    emit(as_json, {"proposal_id": proposal, "file": out, "format": format}, inert(f"The orders are in {out}."))


@app.command()
@grouped
def fills(
    proposal: Proposal,
    reading: Reading,
    file: Annotated[Path | None, Argument(help="The broker's executions. Only --final can do without.")] = None,
    account: Annotated[str | None, Option(help="Which account, if the file has several.")] = None,
    final: Annotated[bool, Option("--final", help="Nothing more will be filled.")] = False,
    confirmed: Annotated[bool, Option("--confirmed", help="Accept a far price or a very large fee.")] = False,
    as_json: AsJson = False,
) -> None:
    """Book what the broker did. A row that was sent before counts once."""
    with connected() as client:
        if file:
            seen = client.proposals.report_fills_from_file(
                proposal, file, account=account, final=final, confirmed=confirmed, **reading.hints
            )
        else:
            seen = client.proposals.report_fills(proposal, [], final=final)
    rest = [(symbol, quantity) for symbol, quantity in seen.unfilled.items() if quantity]
    show_state(seen, as_json, f"Fills booked so far: {len(seen.fills)}.", *columns("Symbol|>Unfilled", rest))
