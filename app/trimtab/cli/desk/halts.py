from typing import Annotated

import typer
from typer import Argument

from trimtab.cli.desk.calling import OnePortfolio, Reason, chosen_portfolio, connected
from trimtab.cli.desk.showing import columns, show
from trimtab.cli.output import AsJson

app = typer.Typer()

ALL = "all portfolios"


@app.command()
def halt(reason: Reason, portfolio: OnePortfolio = None, as_json: AsJson = False) -> None:
    """Stop all proposals, approvals and releases of orders, until a risk officer resumes."""
    with connected() as client:
        made = client.halts.halt(reason=reason, portfolio_id=chosen_portfolio(client, portfolio))
    show(as_json, made, f"Trading is halted for {portfolio or ALL}: {made.id}")


@app.command()
def halts(as_json: AsJson = False) -> None:
    """List the halts in force."""
    with connected() as client:
        found = list(client.halts.list(in_force=True))
    rows = [(x.id, x.portfolio_id or ALL, x.halted_by, x.halted_at, x.reason) for x in found]
    show(as_json, found, *columns("Halt|Of|By|Since|Reason", rows, "No halt is in force."))


@app.command()
def resume(halt: Annotated[str, Argument(help="Its id.")], reason: Reason, as_json: AsJson = False) -> None:
    """End a halt. Risk officers only."""
    with connected() as client:
        ended = client.halts.resume(halt, reason=reason)
    show(as_json, ended, f"Halt {ended.id} has ended.")
