from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from trimtab.cli.desk.calling import (
    OnePortfolio,
    Portfolio,
    Proposal,
    Reason,
    chosen_portfolio,
    connected,
    pairs,
    portfolio_id,
    portfolio_names,
)
from trimtab.cli.desk.showing import columns, facts, show
from trimtab.cli.output import AsJson
from trimtab_models.errors import InputError

if TYPE_CHECKING:
    from trimtab.client import Client
    from trimtab.proposals.schemas import ProposalSummary, ProposalView

app = typer.Typer()

Digest = Annotated[str, Option(help="The digest that `trimtab show` printed, which binds this to what you saw.")]


@app.command()
def propose(portfolio: Portfolio, as_json: AsJson = False) -> None:
    """Request a rebalance. It supersedes a pending one."""
    with connected() as client:
        _show(client, client.proposals.propose(portfolio_id(client, portfolio)), as_json)


@app.command()
def queue(portfolio: OnePortfolio = None, as_json: AsJson = False) -> None:
    """List the proposals that await a decision, and then those that await fills."""
    with connected() as client:
        key = chosen_portfolio(client, portfolio)
        pending = list(client.proposals.list(portfolio_id=key, state="pending"))
        found = [*reversed(pending), *client.proposals.list(portfolio_id=key, state="approved")]
        names = portfolio_names(client)
    rows = [
        (x.id, names[x.portfolio_id] + " (paper)" * x.paper, state_of(x), source_of(x), x.requested_by, x.expires_at)
        for x in found
    ]
    show(as_json, found, *columns("Proposal|Portfolio|State|Source|By|Expires", rows, "Nothing is waiting."))


@app.command("show")
def show_proposal(proposal: Proposal, as_json: AsJson = False) -> None:
    """Show a proposal's orders, checks, warnings, comments and digest."""
    with connected() as client:
        _show(client, client.proposals.get(proposal), as_json)


@app.command()
def approve(
    proposal: Proposal,
    digest: Digest,
    reason: Reason,
    override: Annotated[bool, Option("--override", help="Accept the proposal's warnings.")] = False,
    as_json: AsJson = False,
) -> None:
    """Approve a proposal. For a risk officer who had no hand in it."""
    with connected() as client:
        show_state(client.proposals.approve(proposal, digest=digest, reason=reason, override=override), as_json)


@app.command()
def reject(proposal: Proposal, reason: Reason, as_json: AsJson = False) -> None:
    """Turn down a pending proposal. Risk officers only."""
    with connected() as client:
        show_state(client.proposals.reject(proposal, reason=reason), as_json)


@app.command()
def amend(
    proposal: Proposal,
    weights: Annotated[list[str], Argument(metavar="SYMBOL=WEIGHT...", help="As in SPY=0.2. Cash takes the rest.")],
    digest: Digest,
    reason: Reason,
    as_json: AsJson = False,
) -> None:
    """Change target weights. That makes a new proposal, for another officer."""
    with connected() as client:
        given = pairs(weights, "SYMBOL=WEIGHT")
        try:
            numbers = {symbol: float(weight) for symbol, weight in given.items()}
        except ValueError:
            raise InputError("a weight is a share of the portfolio, as in SPY=0.2") from None
        _show(client, client.proposals.amend(proposal, numbers, digest=digest, reason=reason), as_json)


@app.command()
def comment(proposal: Proposal, text: str, as_json: AsJson = False) -> None:
    """Add a comment to a proposal. It is logged, and cannot be changed."""
    with connected() as client:
        made = client.proposals.comment(proposal, text)
    show(as_json, made, f"{made.author}: {made.text}")


@app.command()
def cancel(
    proposal: Proposal,
    reason: Reason,
    broker_confirmed: Annotated[bool, Option("--broker-confirmed", help="The broker has pulled the orders.")] = False,
    as_json: AsJson = False,
) -> None:
    """Withdraw the unfilled rest of an approved proposal. Risk officers only."""
    with connected() as client:
        show_state(client.proposals.cancel(proposal, reason=reason, broker_confirmed=broker_confirmed), as_json)


def state_of(proposal: "ProposalSummary") -> str:
    half = proposal.state == "pending" and proposal.endorsed_by
    return f"pending: {proposal.endorsed_by} has approved, and a second officer must" if half else proposal.state


def show_state(proposal: "ProposalView", as_json: bool, *more: str) -> None:
    show(as_json, proposal, f"Proposal {proposal.id} is {state_of(proposal)}.", *more)


def source_of(proposal: "ProposalSummary") -> str:
    source = f"fallback ({proposal.fallback_cause})" if proposal.fallback_cause else "model"
    return source + ", amended" * bool(proposal.amends)


def _show(client: "Client", seen: "ProposalView", as_json: bool) -> None:
    if as_json:
        return show(as_json, seen)
    pending = seen.state == "pending"
    about = {
        "Proposal": seen.id,
        "Portfolio": client.portfolios.get(seen.portfolio_id).name,
        "Paper": "These orders are not for trading." * seen.paper,
        "State": state_of(seen),
        "Source": f"{source_of(seen)} {seen.fallback_detail or seen.model_id or ''}",
        "Requested": f"by {seen.requested_by} ({seen.trigger}), on the closes of {seen.as_of}",
        "Amends": seen.amends and f"{seen.amends}: {seen.amendment_reason}",
        "Decided": seen.reason and f"{seen.decided_by or 'Trimtab'}: {seen.reason}",
        "Expires": seen.expires_at,
        "Trades": f"{seen.traded:,.2f} of {seen.value:,.2f}: turnover {seen.turnover:.1%}, fees {seen.cost:,.2f}",
        "Needs": "two officers" * (pending and seen.officers_needed > 1),
        "Mandate": "Approving this ratifies the portfolio's mandate." * (pending and seen.ratifies_mandate),
        "Digest": seen.digest,
    }
    weights = (seen.current_weights, seen.weights, seen.resulting_weights)
    rows = [
        (
            x.symbol,
            x.side,
            x.quantity,
            x.price,
            seen.unfilled[x.symbol],
            *(f"{w.get(x.symbol, 0):.2%}" for w in weights),
        )
        for x in seen.orders
    ]
    return show(
        as_json,
        seen,
        *facts(about),
        "",
        *columns("Symbol|Side|>Quantity|>Close|>Unfilled|>Before|>Target|>After", rows, "There is nothing to trade."),
        "",
        *columns("Check|Result|Found", ((x.name, "passed" if x.passed else "FAILED", x.detail) for x in seen.checks)),
        *(f"Warning, which needs --override: {warning}" for warning in seen.warnings),
        *facts({"Left out": ", ".join(seen.left_out)}),
        *(f"Note: {note}" for note in seen.notes),
        *(f"Comment by {each.author}: {each.text}" for each in client.proposals.comments(seen.id)),
    )
