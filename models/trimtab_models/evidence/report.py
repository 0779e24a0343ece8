"""Shows evidence to people: as a folder of files, and as parts that the dashboard shares."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from trimtab_models.evidence import figures
from trimtab_models.evidence.card.build import Card, Result
from trimtab_models.evidence.comparison import Standing
from trimtab_models.evidence.luck import LEVEL
from trimtab_models.evidence.metrics import Metrics
from trimtab_models.evidence.study import Curves, Evidence, Study
from trimtab_models.evidence.verdict import Interval, verdict_on
from trimtab_models.spreadsheet import as_text

TEMPLATES = PackageLoader("trimtab_models.evidence")
STATIC = Path(str(files("trimtab_models.evidence") / "static"))
PLOTLY_SCRIPT = Path(str(files("plotly") / "package_data" / "plotly.min.js"))

METRIC_FORMATS = {
    "annual_return": ("Mean return a year", "z.1%"),
    "volatility": ("Volatility", "z.1%"),
    "downside_deviation": ("Downside deviation", "z.1%"),
    "sharpe": ("Sharpe ratio", "z.2f"),
    "sortino": ("Sortino ratio", "z.2f"),
    "max_drawdown": ("Deepest drawdown", "z.1%"),
    "calmar": ("Calmar ratio", "z.2f"),
    "positive_share": ("Periods up", "z.1%"),
    "gain_loss_ratio": ("Mean gain to loss", "z.2f"),
    "omega": ("Omega ratio", "z.2f"),
    "turnover": ("Turnover a year", "z.0%"),
}


def metrics_table(columns: Mapping[str, Metrics]) -> list[list[str]]:
    """A row for each metric: its label, and then a formatted figure for each column."""
    return [
        [label, *(shown(getattr(each, name), form) for each in columns.values())]
        for name, (label, form) in METRIC_FORMATS.items()
    ]


def metrics_of(results: Mapping[str, Result | Standing]) -> dict[str, Metrics]:
    return {name: each.metrics for name, each in results.items()}


def shown(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def with_interval(lead: Interval | None) -> str:
    return f"{lead.estimate:+z.2f} ({lead.low:+z.2f} to {lead.high:+z.2f})" if lead else "n/a"


TEMPLATE_GLOBALS = {
    "metrics_table": metrics_table,
    "metrics_of": metrics_of,
    "shown": shown,
    "with_interval": with_interval,
    "verdict_on": verdict_on,
    "LEVEL": LEVEL,
    "figures": figures,
}


def page_of(evidence: Evidence, curves: Curves, card: Card | None = None, title: str = "") -> str:
    """One HTML file that needs no network."""
    environment = Environment(loader=TEMPLATES, autoescape=True, undefined=StrictUndefined)
    environment.globals.update(TEMPLATE_GLOBALS)
    return environment.get_template("report.html").render(
        title=title or evidence.agent,
        evidence=evidence,
        curves=curves,
        card=card,
        style=(STATIC / "trimtab.css").read_text("utf-8"),
        scripts=[path.read_text("utf-8") for path in (PLOTLY_SCRIPT, STATIC / "charts.js")],
    )


def write_report(study: Study, folder: Path, card: Card | None = None) -> None:
    """Write values.csv, weights.csv and report.html, and card.json if there is a card."""
    folder.mkdir(parents=True, exist_ok=True)
    (study.evidence.capital * study.run.values).to_csv(folder / "values.csv")
    study.run.weights.rename(columns=as_text).to_csv(folder / "weights.csv")
    (folder / "report.html").write_text(page_of(study.evidence, study.curves, card), "utf-8")
    if card:
        (folder / "card.json").write_text(card.model_dump_json(), "utf-8")
    else:
        (folder / "card.json").unlink(missing_ok=True)
