"""The commands that work on files, with no server."""

from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from trimtab.cli.output import AsJson, emit, progress_bar, table

if TYPE_CHECKING:
    from trimtab_models.agents.policy import Training
    from trimtab_models.evidence.study import Study
    from trimtab_models.prices.reader import Reading

app = typer.Typer()

ISO = ["%Y-%m-%d"]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="CSV prices: wide, long, or one file per asset.")]
DateOrder = Annotated[Literal["dmy", "mdy"] | None, Option(help="Settles dates such as 01/02/2024.")]
DecimalMark = Annotated[Literal["point", "comma"] | None, Option(help="Settles numbers such as 85,865.")]
PriceColumn = Annotated[str | None, Option(help="The header of the price, if it is unusual.")]
Agent = Annotated[str, Option(help="The agent to train.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same policy.")]
Device = Annotated[Literal["cpu", "cuda"] | None, Option(help="Where to train. By default CUDA, when present.")]
CostBps = Annotated[float, Option(help="The fee on the amount traded, in basis points.")]
Rebalance = Annotated[Literal["daily", "weekly", "monthly"], Option(help="How often to decide.")]
Delay = Annotated[int, Option(help="Rows between a decision and its fill.")]
MandateFile = Annotated[Path | None, Option("--mandate", help='A JSON file of limits, such as {"max_weight": 0.3}.')]
ReportFolder = Annotated[Path | None, Option(file_okay=False, help="For values.csv, weights.csv and report.html.")]


def _positive(value: float) -> float:
    if not 0 < value < float("inf"):
        raise typer.BadParameter("it must be a number above zero")
    return value


Capital = Annotated[float, Option(callback=_positive, help="The cash to start with. It scales values.csv.")]


@app.command()
def inspect(
    files: Files,
    out: Annotated[Path | None, Option(dir_okay=False, help="Write the prices as read, adjusted where known.")] = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    price_column: PriceColumn = None,
    as_json: AsJson = False,
) -> None:
    """Show how price files are read."""
    from trimtab_models.errors import some
    from trimtab_models.prices.notes import notes_on
    from trimtab_models.spreadsheet import as_text

    panel, notes = _read(files, [out] if out else [], date_order, decimal, price_column)
    if out:
        panel.frame(panel.adjusted).rename(columns=as_text).to_csv(out)
    notes += notes_on(panel)
    result = {"assets": panel.symbols, "dates": len(panel), "first": panel.day(0), "last": panel.day(-1)}
    emit(
        as_json,
        result | {"periods_per_year": panel.periods_per_year, "notes": notes},
        f"Assets ({len(panel.symbols)}): {some(panel.symbols, 30)}",
        f"Dates ({len(panel)}): {panel.day(0)} to {panel.day(-1)}, {panel.periods_per_year} a year",
        *notes,
    )


@app.command()
def backtest(
    files: Files,
    strategy: Annotated[str | None, Option(help="equal-weight or buy-and-hold.")] = None,
    policy: Annotated[Path | None, Option(help="A folder that train wrote.")] = None,
    start: Annotated[datetime | None, Option(formats=ISO, help="By default, the first row.")] = None,
    out: ReportFolder = None,
    cost_bps: CostBps = 10,
    rebalance: Rebalance = "weekly",
    delay: Delay = 1,
    capital: Capital = 1_000_000,
    mandate: MandateFile = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    price_column: PriceColumn = None,
    as_json: AsJson = False,
) -> None:
    """Run a strategy or a trained policy through history, after costs."""
    if (strategy is None) == (policy is None):
        raise typer.BadParameter("give either --strategy or --policy")
    panel, notes = _read(files, _report_files(out), date_order, decimal, price_column)
    training = _training(cost_bps, rebalance, delay, mandate)

    from trimtab_models.agents.artifact import Artifact
    from trimtab_models.agents.catalog import policy_class
    from trimtab_models.evidence.study import study

    if policy:
        artifact = Artifact.read(policy)
        chosen, trained_through = artifact.load(), artifact.manifest.trained_through
        if artifact.manifest.terms != training.terms:
            notes.append(f"The policy was trained for other terms than these: {artifact.manifest.terms}.")
    elif (kind := policy_class(strategy or "")).learns:
        raise typer.BadParameter(f"{strategy} must be trained: use evaluate, or train and then --policy")
    else:
        chosen, trained_through = kind(), None
    first = panel.row_from(_day(start))
    with progress_bar("Backtesting") as progress:
        done = study(panel, chosen, training.terms, training.mandate, first, trained_through, progress)
    _report(done, notes, out, capital, as_json)


@app.command()
def train(
    files: Files,
    out: Annotated[Path, Option(file_okay=False, help="The policy folder to write.")],
    agent: Agent = "direct",
    end: Annotated[datetime | None, Option(formats=ISO, help="The last date to train on.")] = None,
    seed: Seed = 0,
    device: Device = None,
    cost_bps: CostBps = 10,
    rebalance: Rebalance = "weekly",
    delay: Delay = 1,
    capital: Capital = 1_000_000,
    mandate: MandateFile = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    price_column: PriceColumn = None,
    as_json: AsJson = False,
) -> None:
    """Train an agent, and save it as a policy folder."""
    panel, notes = _read(files, [], date_order, decimal, price_column)
    panel = panel.until(end.date()) if end else panel
    training = _training(cost_bps, rebalance, delay, mandate, seed, device)
    training.mandate.require_feasible(panel.symbols)

    from trimtab_models.agents.artifact import Artifact
    from trimtab_models.agents.catalog import policy_class
    from trimtab_models.prices.notes import notes_on

    kind = policy_class(agent)
    with progress_bar("Training") as progress:
        artifact = Artifact.pack(kind.fit(panel, training, progress), panel, training)
    artifact.write(out)
    manifest, notes = artifact.manifest, notes + notes_on(panel)
    result = manifest.model_dump(mode="json") | {"out": out, "digest": artifact.digest, "notes": notes}
    emit(
        as_json,
        result,
        f"Trained {agent} on {panel.day(0)} to {panel.day(-1)}, and saved it in {out}.",
        manifest.summary,
        *notes,
    )


@app.command()
def evaluate(
    files: Files,
    agent: Agent = "direct",
    start: Annotated[datetime | None, Option(formats=ISO, help="By default, 40% of the way in.")] = None,
    seed: Seed = 0,
    device: Device = None,
    out: ReportFolder = None,
    cost_bps: CostBps = 10,
    rebalance: Rebalance = "weekly",
    delay: Delay = 1,
    capital: Capital = 1_000_000,
    mandate: MandateFile = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    price_column: PriceColumn = None,
    as_json: AsJson = False,
) -> None:
    """Test whether an agent beats equal weight out of sample."""
    panel, notes = _read(files, _report_files(out), date_order, decimal, price_column)
    training = _training(cost_bps, rebalance, delay, mandate, seed, device)

    from trimtab_models.agents.catalog import policy_class
    from trimtab_models.evidence.walk_forward import walk_forward

    kind = policy_class(agent)
    with progress_bar("Walking forward") as progress:
        done = walk_forward(panel, kind, training, _day(start), progress)
    _report(done, notes, out, capital, as_json)


def _day(moment: datetime | None) -> date | None:
    return moment.date() if moment else None


def _report_files(folder: Path | None) -> list[Path]:
    return [folder / "values.csv", folder / "weights.csv"] if folder else []


def _read(
    files: list[Path], outputs: list[Path], date_order: DateOrder, decimal: DecimalMark, price_column: PriceColumn
) -> "Reading":
    from trimtab_models.prices.quotes import Hints, PriceFile
    from trimtab_models.prices.reader import read_prices

    for output in outputs:
        if output.exists() and any(map(output.samefile, files)):
            raise typer.BadParameter(f"--out would overwrite {output}, which is being read")
    return read_prices(map(PriceFile.open, files), Hints(date_order, decimal, price_column))


def _training(
    cost_bps: float, rebalance: Rebalance, delay: int, mandate: Path | None, seed: int = 0, device: str | None = None
) -> "Training":
    from trimtab_models.agents.policy import Training
    from trimtab_models.market.mandate import Mandate
    from trimtab_models.market.terms import Terms

    limits = Mandate.model_validate_json(mandate.read_text("utf-8-sig", "replace")) if mandate else Mandate()
    return Training(Terms(cost_bps=cost_bps, rebalance=rebalance, delay=delay), limits, seed, device)


def _report(study: "Study", notes: list[str], out: Path | None, capital: float, as_json: bool) -> None:
    from trimtab_models.evidence.report import metrics_table, write_report

    evidence = study.evidence
    evidence.notes[:0] = notes
    columns, rows = metrics_table(evidence)
    lines = [evidence.summary, table([f"{evidence.start} to {evidence.end}", *columns], rows, figures=True)]
    if (gap := evidence.sharpe_difference) and evidence.agent != "equal-weight":
        lines.append(
            f"Sharpe ratio less equal weight's: {gap.estimate:+.2f} (95% interval {gap.low:+.2f} to {gap.high:+.2f})"
        )
    lines += [f"Decisions that fell back to equal weight for {cause}: {n}" for cause, n in evidence.fallbacks.items()]
    lines += [f"Assets: {evidence.assets}.", *evidence.notes]
    if out:
        write_report(study, out, capital)
        lines.append(f"The report is {out / 'report.html'}")
    emit(as_json, evidence.model_dump(mode="json"), *lines)
