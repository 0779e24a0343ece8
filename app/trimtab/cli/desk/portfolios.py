import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from trimtab.cli.desk.calling import Portfolio, Reason, connected, dataset_id, pairs, portfolio_id
from trimtab.cli.desk.showing import columns, facts, show
from trimtab.cli.output import AsJson
from trimtab_models.errors import InputError

if TYPE_CHECKING:
    from trimtab.portfolios.schemas import PortfolioView

app = typer.Typer(help="Open portfolios, and set their mandates and schedules.", no_args_is_help=True)

LIMITS = 'A JSON file of limits, such as {"max_weight": 0.3}.'


@app.command("open")
def open_portfolio(
    name: str,
    dataset: Annotated[str, Option(help="Its id or its name.")],
    cash: Annotated[str, Option(metavar="AMOUNT")],
    position: Annotated[list[str] | None, Option(metavar="SYMBOL=QUANTITY", help="Repeat it for more.")] = None,
    mandate: Annotated[Path | None, Option(help=LIMITS)] = None,
    terms: Annotated[Path | None, Option(help='A JSON file of costs, such as {"cost_bps": 5}.')] = None,
    paper: Annotated[bool, Option("--paper", help="Accept prices of any age. Its orders are not for trading.")] = False,
    as_json: AsJson = False,
) -> None:
    """Open a portfolio, with its present cash and positions."""
    with connected() as client:
        limits = _object_in(mandate) | ({"max_price_age_days": None} if paper else {})
        held, prices = pairs(position, "SYMBOL=QUANTITY"), dataset_id(client, dataset)
        made = client.portfolios.open(name, prices, cash=cash, positions=held, mandate=limits, terms=_object_in(terms))
    _show(made, as_json)


@app.command("list")
def list_portfolios(as_json: AsJson = False) -> None:
    """Show every portfolio."""
    with connected() as client:
        found = list(client.portfolios.list())
    rows = [(x.id, x.name, "paper" if x.paper else "live", f"{x.cash:,.2f}", len(x.positions)) for x in found]
    show(as_json, found, *columns("Portfolio|Name|Kind|>Cash|>Positions", rows, "There are no portfolios."))


@app.command("show")
def show_portfolio(portfolio: Portfolio, as_json: AsJson = False) -> None:
    """Show a portfolio's mandate, cash and positions."""
    with connected() as client:
        _show(client.portfolios.get(portfolio_id(client, portfolio)), as_json)


@app.command("mandate")
def change_mandate(
    portfolio: Portfolio,
    file: Annotated[Path, typer.Argument(help=LIMITS)],
    reason: Reason,
    as_json: AsJson = False,
) -> None:
    """Change the limits that the file names. Risk officers only."""
    with connected() as client:
        changed = client.portfolios.change_mandate(portfolio_id(client, portfolio), _object_in(file), reason=reason)
    _show(changed, as_json)


@app.command()
def schedule(
    portfolio: Portfolio,
    rebalance: Annotated[Literal["daily", "weekly", "monthly"] | None, Option(help="How often to propose.")] = None,
    drift_band: Annotated[float | None, Option(help="Propose when a weight is this far off, as in 0.05.")] = None,
    off: Annotated[bool, Option("--off", help="Propose only on request.")] = False,
    reason: Annotated[str | None, Option(help="Why, for the log. A change needs it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a portfolio's schedule, or replace it."""
    on = rebalance is not None or drift_band is not None
    with connected() as client:
        if (on and off) or (on or off) != (reason is not None):
            raise InputError("a change takes --reason, and either --off or any of --rebalance and --drift-band")
        key = portfolio_id(client, portfolio)
        if reason is None:
            found = client.portfolios.schedule(key)
        else:
            found = client.portfolios.set_schedule(key, reason=reason, rebalance=rebalance, drift_band=drift_band)
    band = found.drift_band and f"{found.drift_band:.2%}"
    about = {"Rebalance": found.rebalance, "Drift band": band, "Set by": found.set_by, "Status": found.status}
    show(as_json, found, *facts(about))


def _object_in(path: Path | None) -> dict[str, object]:
    try:
        found = json.loads(path.read_bytes()) if path else {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise InputError(f"{path} must hold one JSON object")
    return found


def _show(portfolio: "PortfolioView", as_json: bool) -> None:
    limits = portfolio.mandate.model_dump(mode="json", exclude_none=True)
    about = {
        "Portfolio": f"{portfolio.name} ({portfolio.id})",
        "Paper": "Its orders are not for trading." * portfolio.paper,
        "Dataset": portfolio.dataset_id,
        "Mandate": json.dumps({name: x for name, x in limits.items() if x not in ([], {})}, ensure_ascii=False),
        "Cash": f"{portfolio.cash:,.2f}",
    }
    show(as_json, portfolio, *facts(about), *columns("Symbol|>Quantity", sorted(portfolio.positions.items())))
