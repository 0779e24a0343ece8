from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from trimtab.cli.desk.calling import OnePortfolio, Proposal, chosen_portfolio, connected, new_file, portfolio_names
from trimtab.cli.desk.proposals import source_of
from trimtab.cli.desk.showing import columns, inert
from trimtab.cli.options import ISO
from trimtab.cli.output import AsJson, emit
from trimtab_models.errors import InputError

app = typer.Typer()


@app.command()
def why(
    symbol: Annotated[str | None, Argument(help="Under any name that it has had. By default, all.")] = None,
    portfolio: OnePortfolio = None,
    on: Annotated[datetime | None, Option(formats=ISO, help="One day.")] = None,
    start: Annotated[datetime | None, Option(formats=ISO, help="The first day.")] = None,
    end: Annotated[datetime | None, Option(formats=ISO, help="The last day.")] = None,
    unapproved: Annotated[bool, Option("--unapproved", help="Also orders that were never approved.")] = False,
    limit: Annotated[int, Option(min=1, max=10**9, help="Show at most so many.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Find trades, with who approved each and why, the latest first."""
    with connected() as client:
        if on and (start or end):
            raise InputError("give --on, or else --start and --end")
        first, last = (day and day.date() for day in (on or start, on or end))
        key = chosen_portfolio(client, portfolio)
        trades = client.history.trades(portfolio_id=key, symbol=symbol, start=first, end=last, unapproved=unapproved)
        found, more, names = list(islice(trades, limit)), next(trades, None) is not None, portfolio_names(client)
    rows = []
    for trade in found:
        made = trade.proposal
        about = (made.as_of, names[made.portfolio_id] + " (paper)" * made.paper)
        decision = (made.id, made.state, source_of(made), made.decided_by, made.reason)
        rows.append((*about, trade.side, trade.symbol, trade.quantity, trade.filled, *decision))
    header = "Closes of|Portfolio|Side|Symbol|>Quantity|>Filled|Proposal|State|Source|Decided by|Reason"
    lines = [*columns(header, rows, "No trade matches."), *["There are more: raise --limit."] * more]
    emit(as_json, {"items": [each.model_dump(mode="json") for each in found], "more": more}, *lines)


@app.command()
def pack(proposal: Proposal, out: Annotated[Path, Option(help="A new zip file.")], as_json: AsJson = False) -> None:
    """Save a decision's whole record: the proposal, its evidence, approvals, fills and log entries."""
    with connected() as client, new_file(out) as file:
        file.write(client.history.pack(proposal))
    emit(as_json, {"proposal_id": proposal, "file": out}, inert(f"The pack is in {out}."))
