"""The groups of options that several commands take."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from trimtab_models.agents.policy import Training
    from trimtab_models.prices.panel import Panel
    from trimtab_models.prices.reader import Reading

ISO = ["%Y-%m-%d"]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}

    @wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    flat = [each for each in own if each.name not in groups]
    flat += [each for group in groups.values() for each in inspect.signature(group).parameters.values()]
    call.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call


@dataclass(frozen=True)
class Prices:
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="CSV, xlsx or Parquet: wide, long, or one file per asset.")
    ]
    date_order: Annotated[Literal["dmy", "mdy"] | None, Option(help="Settles dates such as 01/02/2024.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, Option(help="Settles numbers such as 85,865.")] = None
    price_column: Annotated[str | None, Option(help="The header of the price, if it is unusual.")] = None
    sheet: Annotated[str | None, Option(help="Which sheet of a workbook, or * for all.")] = None
    signals: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A CSV of your own dated signals, market-wide or per asset.")
    ] = None
    signal_lag: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]DAYS", help="Calendar days from a signal's date until it is known. --signals needs it."),
    ] = None
    signal_max_age: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]DAYS", help="How long a known value stays current.", show_default="from its spacing"),
    ] = None

    def read(self, outputs: Sequence[Path] = ()) -> "Reading":
        from trimtab_models.prices.files import File, Hints
        from trimtab_models.prices.reader import Reading, read_prices
        from trimtab_models.prices.signal_reader import read_signals
        from trimtab_models.prices.signal_updates import signal_additions

        for output in outputs:
            if output.exists() and any(map(output.samefile, [*self.files, *(self.signals or ())])):
                raise typer.BadParameter(f"--out would overwrite {output}, which is being read")
        if (self.signal_lag or self.signal_max_age) and not self.signals:
            raise typer.BadParameter("--signal-lag and --signal-max-age need --signals")
        hints = Hints(self.date_order, self.decimal, self.price_column, self.sheet)
        panel, notes = read_prices(map(File.open, self.files), hints)
        if self.signals:
            observations, left_out = read_signals(map(File.open, self.signals), panel.symbols, hints)
            signals = signal_additions({}, observations, self.signal_lag or (), self.signal_max_age or ())
            panel = panel.with_signals(signals)
            notes += [str(signal.summary(name)) for name, signal in panel.signals.items()] + left_out
        return Reading(panel, notes)


@dataclass(frozen=True)
class Learner:
    agent: Annotated[str, Option(help="`trimtab agents` lists them.")] = "direct"
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same policy.")] = 0
    device: Annotated[Literal["cpu", "cuda"] | None, Option(help="Where to train. By default CUDA, if present.")] = None


def _positive(value: float) -> float:
    if not 0 < value <= 1e15:
        raise typer.BadParameter("it must be a number above zero, and at most 1e15")
    return value


@dataclass(frozen=True)
class Trading:
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A choice of the agent's own, such as encoder=attention.")
    ] = None
    cost_bps: Annotated[float | None, Option(help="The commission, in basis points.", show_default="10")] = None
    rebalance: Annotated[
        Literal["daily", "weekly", "monthly"] | None, Option(help="How often to decide.", show_default="weekly")
    ] = None
    delay: Annotated[int | None, Option(help="Rows between a decision and its fill.", show_default="1")] = None
    terms: Annotated[Path | None, Option(help='A JSON file of costs, such as {"half_spread_bps": 3}.')] = None
    capital: Annotated[float, Option(callback=_positive, help="The cash to start with.")] = 1_000_000
    mandate: Annotated[Path | None, Option(help='A JSON file of limits, such as {"max_weight": 0.3}.')] = None
    groups: Annotated[Path | None, Option(help="A table of symbols, their group, and its min or max.")] = None

    def training(self, panel: "Panel", learner: Learner = Learner()) -> "Training":
        """Options given on the command line win over the file of terms."""
        from trimtab_models.agents.policy import Training
        from trimtab_models.market.feasibility import require_feasible
        from trimtab_models.market.groups import with_groups
        from trimtab_models.market.mandate import Mandate
        from trimtab_models.market.terms import Terms
        from trimtab_models.prices.files import File, Hints

        given = {
            name: value for name in ("cost_bps", "rebalance", "delay") if (value := getattr(self, name)) is not None
        }
        terms = Terms.model_validate(Terms.model_validate_json(json_in(self.terms)).model_dump() | given)
        mandate = Mandate.model_validate_json(json_in(self.mandate))
        if self.groups:
            mandate, notes = with_groups(mandate, File.open(self.groups), panel.symbols, Hints())
            typer.echo("".join(f"{note}\n" for note in notes), err=True, nl=False)
        terms.require_known(panel.symbols)
        require_feasible(mandate, panel.symbols)
        if unpaired := [pair for pair in self.option or () if "=" not in pair]:
            raise typer.BadParameter(f"--option takes NAME=VALUE, and was given {unpaired[0]!r}")
        options = dict(pair.split("=", 1) for pair in self.option or ())
        return Training(terms, mandate, learner.seed, learner.device, self.capital, options)


def json_in(path: Path | None) -> str:
    return path.read_text("utf-8-sig", "replace") if path else "{}"
