"""The commands that work on files, with no server."""

from dataclasses import asdict, replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from trimtab.cli.options import ISO, Learner, Prices, Trading, grouped
from trimtab.cli.output import AsJson, emit, progress_bar, table

if TYPE_CHECKING:
    from trimtab_models.evidence.card.build import Card
    from trimtab_models.evidence.study import Study

app = typer.Typer()

ReportFolder = Annotated[Path | None, Option(file_okay=False, help="For values.csv, weights.csv and report.html.")]


@app.command()
@grouped
def inspect(
    prices: Prices,
    out: Annotated[Path | None, Option(dir_okay=False, help="Write the prices as read, adjusted where known.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how price and signal files are read."""
    from trimtab_models.errors import some
    from trimtab_models.prices.notes import notes_on
    from trimtab_models.spreadsheet import as_text

    panel, notes = prices.read([out] if out else [])
    if out:
        panel.frame(panel.adjusted).rename(columns=as_text).to_csv(out)
    notes += notes_on(panel)
    result = {"assets": panel.symbols, "dates": len(panel), "first": panel.day(0), "last": panel.day(-1)}
    signals = [asdict(signal.summary(name)) for name, signal in panel.signals.items()]
    emit(
        as_json,
        result | {"periods_per_year": panel.periods_per_year, "signals": signals, "notes": notes},
        f"Assets ({len(panel.symbols)}): {some(panel.symbols, 30)}",
        f"Dates ({len(panel)}): {panel.day(0)} to {panel.day(-1)}, {panel.periods_per_year} a year",
        *notes,
    )


@app.command()
def agents(as_json: AsJson = False) -> None:
    """List the agents and strategies, with the options that each takes."""
    from trimtab_models.agents.catalog import listings

    found, lines = listings(), []
    for each in found:
        lines.append(f"{each.name}: {each.description}")
        for name, option in each.options.items():
            others = [str(choice) for choice in option.choices or () if choice != option.default]
            setting = name if option.default is None else f"{name}={option.default}"
            setting += f" (or {', '.join(others)})" if others else ""
            lines.append(f"    {setting}: {option.description}")
    emit(as_json, {"items": [each.model_dump(mode="json") for each in found]}, *lines)


@app.command()
@grouped
def backtest(
    prices: Prices,
    trading: Trading,
    strategy: Annotated[str | None, Option(help="Such as equal-weight. `trimtab agents` lists them.")] = None,
    policy: Annotated[Path | None, Option(help="A folder that train wrote.")] = None,
    start: Annotated[datetime | None, Option(formats=ISO, help="By default, the first row.")] = None,
    out: ReportFolder = None,
    as_json: AsJson = False,
) -> None:
    """Run a strategy or a trained policy through history, after costs."""
    if (strategy is None) == (policy is None):
        raise typer.BadParameter("give either --strategy or --policy")
    if policy and trading.option:
        raise typer.BadParameter("a policy keeps the options that it was trained with")
    panel, notes = prices.read(_report_files(out))
    training = trading.training(panel)

    from trimtab_models.agents.artifact import Artifact
    from trimtab_models.agents.catalog import policy_class
    from trimtab_models.evidence.study import study

    if policy:
        artifact = Artifact.read(policy)
        chosen, trained_through = artifact.load(), artifact.manifest.trained_through
        if (terms := artifact.manifest.terms) != training.terms:
            notes.append(f"The policy was trained for other terms: {terms.model_dump_json(exclude_defaults=True)}.")
    elif (kind := policy_class(strategy or "")).learns:
        raise typer.BadParameter(f"{strategy} must be trained: use evaluate, or train and then --policy")
    else:
        chosen, trained_through = kind.fit(panel, training), None
    with progress_bar("Backtesting") as progress:
        done = study(panel, chosen, training, panel.row_from(_day(start)), trained_through, progress)
    _report(done, notes, out, as_json)


@app.command()
@grouped
def train(
    prices: Prices,
    learner: Learner,
    trading: Trading,
    out: Annotated[Path, Option(file_okay=False, help="The policy folder to write.")],
    end: Annotated[datetime | None, Option(formats=ISO, help="The last date to train on.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train an agent, and save it as a policy folder."""
    panel, notes = prices.read()
    panel = panel.until(end.date()) if end else panel
    training = trading.training(panel, learner)

    from trimtab_models.agents.artifact import Artifact
    from trimtab_models.agents.catalog import policy_class
    from trimtab_models.prices.notes import notes_on

    kind = policy_class(learner.agent)
    with progress_bar("Training") as progress:
        artifact = Artifact.pack(kind.fit(panel, training, progress), panel, training)
    artifact.write(out)
    manifest, notes = artifact.manifest, notes + notes_on(panel)
    result = manifest.model_dump(mode="json") | {"out": out, "digest": artifact.digest, "notes": notes}
    emit(
        as_json,
        result,
        f"Trained {kind.name} on {panel.day(0)} to {panel.day(-1)}, and saved it in {out}.",
        manifest.summary,
        *([table(manifest.table[0], manifest.table[1:])] if manifest.table else []),
        *notes,
    )


@app.command()
@grouped
def evaluate(
    prices: Prices,
    learner: Learner,
    trading: Trading,
    start: Annotated[datetime | None, Option(formats=ISO, help="By default, 40% of the way in.")] = None,
    out: Annotated[Path | None, Option(file_okay=False, help="Also make the model card, as report.html.")] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="How many seeds the card trains.")] = 5,
    trials: Annotated[int, Option(min=1, max=10**9, help="How many you have run on these prices, with this.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Test whether an agent beats equal weight out of sample."""
    panel, notes = prices.read(_report_files(out))
    training = trading.training(panel, learner)

    from trimtab_models.agents.catalog import policy_class
    from trimtab_models.evidence.card.build import make_card
    from trimtab_models.evidence.card.subject import Subject
    from trimtab_models.evidence.report import write_report
    from trimtab_models.evidence.walk_forward import REFITTED, walk_forward

    kind = policy_class(learner.agent)
    with progress_bar("Walking forward") as progress:
        done = walk_forward(panel, kind, training, _day(start), progress)
    done, card = replace(done, evidence=done.evidence.among(trials)), None
    if out:
        # So that the test is kept if the card is broken off.
        write_report(done, out)
        done.evidence.final_fit = REFITTED.format(panel.day(-1)) if kind.learns else None
        with progress_bar("Making the model card") as progress:
            subject = Subject(panel, training, done.evidence, done.fits, kind.fit(panel, training), (panel, training))
            card = make_card(subject, seeds, progress)
    _report(done, notes, out, as_json, card)


def _day(moment: datetime | None) -> date | None:
    return moment.date() if moment else None


def _report_files(folder: Path | None) -> list[Path]:
    return [folder / "values.csv", folder / "weights.csv"] if folder else []


def _report(study: "Study", notes: list[str], out: Path | None, as_json: bool, card: "Card | None" = None) -> None:
    from trimtab_models.evidence.report import metrics_table, write_report

    evidence = study.evidence
    evidence.notes[:0] = notes
    columns = {evidence.agent: evidence.metrics} | evidence.baselines
    rows = metrics_table(columns)
    lines = [evidence.summary, table([f"{evidence.start} to {evidence.end}", *columns], rows, figures=True)]
    if (gap := evidence.sharpe_difference) and evidence.agent != "equal-weight":
        lines.append(
            f"Sharpe ratio less equal weight's: {gap.estimate:+.2f} (95% interval {gap.low:+.2f} to {gap.high:+.2f})"
        )
        if luck := evidence.luck:
            lines.append(f"Deflated Sharpe ratio: {luck.deflated_sharpe:.1%} (trials counted: {luck.trials})")
    lines += [f"Decisions that fell back to equal weight for {cause}: {n}" for cause, n in evidence.fallbacks.items()]
    lines += [f"Assets: {evidence.assets}.", *evidence.notes]
    if out:
        write_report(study, out, card)
        lines += [label for code, label in card.labels.items() if code != "equal_weight"] if card else []
        lines.append(f"The report is {out / 'report.html'}")
    emit(as_json, evidence.model_dump(mode="json"), *lines)
