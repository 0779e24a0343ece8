"""Plans: for a goal, for a long horizon, and for a floor."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from trimtab.cli.options import Prices, grouped, json_in
from trimtab.cli.output import AsJson, emit, progress_bar, table

app = typer.Typer(help="Plan for a goal, a long horizon or a floor.", no_args_is_help=True)

Seed = Annotated[int, Option(help="The same seed gives the same answer.")]
Rate = Annotated[float, Option(help="What cash earns in a year, continuously compounded: 0.02 is 2%.")]
Years = Annotated[float, Option(help="The years until the money is needed.")]


@dataclass(frozen=True)
class AnyPrices(Prices):
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE...]", help="Prices of the assets. Without them, give --beliefs.")
    ] = None  # type: ignore[assignment]


@app.command()
@grouped
def goal(
    prices: AnyPrices,
    goal: Annotated[float, Option(help="The wealth wanted at the end.")],
    years: Years,
    cash: Annotated[float | None, Option(help="The cash held today.")] = None,
    hold: Annotated[list[str] | None, Option(metavar="SYMBOL=MONEY", help="An asset held today.")] = None,
    max_contribution: Annotated[float | None, Option(help="The most paid in, in a period.", show_default="0")] = None,
    max_withdrawal: Annotated[float | None, Option(help="The most taken out in a period.", show_default="0")] = None,
    periods_per_year: Annotated[int | None, Option(help="How often to pay and rebalance.", show_default="4")] = None,
    risk_aversion: Annotated[float | None, Option(help="1 is bold, and 10 cautious.", show_default="5")] = None,
    margin: Annotated[float | None, Option(help="How far above the goal to aim.", show_default="0.1")] = None,
    cash_rate: Annotated[float | None, Option(help="What cash earns in a year: 0.04 is 4%.", show_default="0")] = None,
    cost_bps: Annotated[float | None, Option(help="The cost of trading, in basis points.", show_default="10")] = None,
    beliefs: Annotated[Path | None, Option(help='A JSON file, such as {"returns": {"SPY": 0.06}}.')] = None,
    mandate: Annotated[Path | None, Option(help='A JSON file of limits, such as {"max_weight": 0.3}.')] = None,
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Any other field of the request, such as path=[110,120].")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find what to pay in and hold to reach a goal, and the chance of reaching it."""
    given = dict(locals())
    from trimtab_models.errors import some
    from trimtab_models.market.mandate import Mandate
    from trimtab_models.planning.expectations import Beliefs
    from trimtab_models.planning.goal import GoalRequest, plan_goal
    from trimtab_models.prices.notes import notes_on

    fields = {name: given[name] for name in GoalRequest.model_fields if given.get(name) is not None}
    fields |= {"holdings": _pairs("--hold", hold), "beliefs": Beliefs.model_validate_json(json_in(beliefs))}
    fields |= {"mandate": Mandate.model_validate_json(json_in(mandate))}
    request = GoalRequest.model_validate(fields | _pairs("--option", option))
    panel, notes = prices.read() if prices.files else (None, [])
    with progress_bar("Simulating") as progress:
        plan = plan_goal(request, panel, progress)
    plan.notes[:0] = notes + (notes_on(panel) if panel else [])
    today = plan.periods[0]
    held = sorted(((weight, symbol) for symbol, weight in today.weights.items() if weight >= 0.0005), reverse=True)
    expected = (
        f"{s} {each.expected_return:z.1%} ({each.source.replace('_', ' ')})" for s, each in plan.assumed.items()
    )
    shown = plan.periods[:: -request.periods_per_year if years > 2 else -1][::-1]
    rows = [
        [f"{each.end:.3g}", f"{each.payment:z,.0f}", f"{sum(each.weights.values()):.0%}"]
        + [f"{amount:,.0f}" for amount in (each.wealth.p5, each.wealth.p50, each.wealth.p95)]
        for each in shown
    ]
    emit(
        as_json,
        plan.model_dump(mode="json"),
        f"{plan.chance:.1%} of {plan.paths:,} simulated futures reach {request.goal:,.2f}.",
        f"Contributions less withdrawals add up to {plan.paid_in.p50:z,.2f} at the median, and to between "
        f"{plan.paid_in.p5:z,.2f} and {plan.paid_in.p95:z,.2f} in 9 futures of 10.",
        f"Today, {'take out' if today.payment < 0 else 'pay in'} {abs(today.payment):,.2f} and hold "
        + some([f"{symbol} {weight:.1%}" for weight, symbol in held] or ["no assets"], 12)
        + f", with {1 - sum(today.weights.values()):z.1%} in cash.",
        table(["Year", "Mean payment a period", "Invested", "Wealth: 5%", "Median", "95%"], rows, figures=True),
        f"Expected a year: {some(expected, 12)}.",
        *plan.notes,
    )


def _pairs(option: str, given: list[str] | None) -> dict[str, object]:
    pairs = {}
    for pair in given or ():
        name, _, value = pair.rpartition("=")
        if not name or name in pairs:
            raise typer.BadParameter(f"{option} takes NAME=NUMBER, each name once, and was given {pair!r}")
        try:
            pairs[name] = json.loads(value)
        except ValueError:
            raise typer.BadParameter(f"{option} takes NAME=NUMBER, and was given {pair!r}") from None
    return pairs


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


@app.command()
def protection(
    value: Annotated[float, Option(help="What the portfolio is worth today.")],
    floor: Annotated[float, Option(help="The least that it should be worth at the end.")],
    years: Years,
    volatility: Annotated[float, Option(help="The portfolio's yearly volatility: 0.15 is 15%.")],
    rate: Rate,
    expected_return: Annotated[float | None, Option(help="Its yearly drift.", show_default="the rate")] = None,
    rebalances: Annotated[int, Option(help="How many times the exposure is set, today included.")] = 24,
    risk_aversion: Annotated[float, Option(help="The charge for the variance that hedging leaves.")] = 0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the cost of a floor under a portfolio's value, and the exposure that holds it."""
    given = dict(locals())
    from trimtab_models.planning.protection import ProtectionRequest, plan_protection

    request = ProtectionRequest(**{name: given[name] for name in ProtectionRequest.model_fields})
    with progress_bar("Simulating") as progress:
        plan = plan_protection(request, progress)
    rows = [
        [f"{rebalances} rebalances", f"{plan.cost:,.2f}", f"{plan.exposure:.1%}"],
        ["Continuous (Black-Scholes)", f"{plan.black_scholes_cost:z,.2f}", f"{plan.black_scholes_exposure:.1%}"],
    ]
    emit(
        as_json,
        plan.model_dump(mode="json"),
        table(["Hedge", "Cost", "Invested today"], rows, figures=True),
        f"With only the cost put by, 1 future in 20 ends with a shortfall of more than {plan.shortfall:,.2f}.",
        *([f"With the charge for that risk, the price is {plan.price:,.2f}."] if risk_aversion else []),
        *plan.notes,
    )
