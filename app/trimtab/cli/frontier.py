"""The efficient frontier of a price file."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from trimtab.cli.options import ISO, Prices, grouped
from trimtab.cli.output import AsJson, emit, table

if TYPE_CHECKING:
    from trimtab_models.evidence.frontier import Point

app = typer.Typer()


@app.command()
@grouped
def frontier(
    prices: Prices,
    points: Annotated[int, Option(min=2, max=100, help="How many portfolios to show.")] = 10,
    cash_rate: Annotated[float, Option(help="What cash earns in a year: 0.04 is 4%.")] = 0,
    start: Annotated[datetime | None, Option(formats=ISO, help="By default, the first row.")] = None,
    end: Annotated[datetime | None, Option(formats=ISO, help="By default, the last row.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the efficient frontier, in-sample and before costs."""
    if start and end and start > end:
        raise typer.BadParameter("--start is after --end")
    panel, notes = prices.read()
    panel = panel.until(end.date()) if end else panel
    panel = panel.rows(slice(panel.row_from(start.date() if start else None), None))

    from trimtab_models.evidence.frontier import efficient_frontier
    from trimtab_models.prices.notes import notes_on

    found = efficient_frontier(panel, points, cash_rate)
    found.notes[:0] = notes + notes_on(panel)
    labelled = {str(number): point for number, point in enumerate(found.points, 1)}
    labelled |= {"Highest Sharpe": found.max_sharpe} if found.max_sharpe else {}
    rows = [[label, *_cells(point)] for label, point in (labelled | {"Equal weight": found.equal_weight}).items()]
    emit(
        as_json,
        found.model_dump(mode="json"),
        found.summary,
        f"From the returns of {found.start} to {found.end}:",
        table(["Portfolio", "Return", "Volatility", "Sharpe", "Weights"], rows, figures=True),
        *([] if found.max_sharpe else ["No asset returned more than cash."]),
        *found.notes,
    )


def _cells(point: "Point") -> list[str]:
    from trimtab_models.errors import some

    largest = some((f"{symbol} {weight:.0%}" for symbol, weight in point.weights.items()), 2)
    return [f"{point.annual_return:z.1%}", f"{point.volatility:.1%}", f"{point.sharpe:z.2f}", largest]
