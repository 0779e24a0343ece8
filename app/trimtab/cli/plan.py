"""Plans: for a goal, for a long horizon, and for a floor."""

from typing import Annotated, Literal

import typer
from typer import Option

from trimtab.cli.output import AsJson, emit, progress_bar, table

app = typer.Typer(help="Plan for a goal, a long horizon or a floor.", no_args_is_help=True)

Seed = Annotated[int, Option(help="The same seed gives the same answer.")]
Rate = Annotated[float, Option(help="What cash earns in a year, continuously compounded: 0.02 is 2%.")]
Years = Annotated[float, Option(help="The years until the money is needed.")]


@app.command()
def horizon(
    risk_aversion: Annotated[float, Option(help="Relative risk aversion: 1 is bold, and 10 cautious.")],
    rate: Rate,
    volatility: Annotated[float, Option(help="The risky asset's yearly volatility: 0.2 is 20%.")],
    premium: Annotated[float, Option(help="Today's premium, as a Sharpe ratio: excess return / volatility.")],
    mean_premium: Annotated[float, Option(help="The Sharpe ratio to which the premium reverts.")],
    reversion: Annotated[float, Option(help="Its speed, per year: 0.3 halves a gap in 2.3 years.")],
    premium_volatility: Annotated[float, Option(help="The yearly volatility of that Sharpe ratio.")],
    correlation: Annotated[float, Option(help="Between the asset's returns and changes in the premium.")],
    years: Years,
    seed: Seed = 0,
    device: Annotated[Literal["cpu", "cuda"] | None, Option(help="By default CUDA, if present.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the long-run share in a risky asset whose premium reverts to a mean."""
    given = dict(locals())
    from trimtab_models.planning.horizon import HorizonRequest, plan_horizon

    request = HorizonRequest(**{name: given[name] for name in HorizonRequest.model_fields})
    with progress_bar("Solving") as progress:
        plan = plan_horizon(request, device, progress)
    rows = [
        [f"For {years:g} years", f"{plan.risky_share:z.1%}"],
        ["Myopic", f"{plan.myopic_share:z.1%}"],
        ["Closed form, as a check", f"{plan.exact_share:z.1%}"],
    ]
    emit(
        as_json,
        plan.model_dump(mode="json"),
        table(["Plan", "Risky share"], rows, figures=True),
        f"Before costs, the plan is worth a sure {plan.certain_return:z.2%} a year.",
        *plan.notes,
    )
