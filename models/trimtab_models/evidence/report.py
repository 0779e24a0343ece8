"""Shows evidence to people: as a folder of files, and as parts that the dashboard shares."""

from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from trimtab_models.evidence.study import Curves, Evidence, Study
from trimtab_models.spreadsheet import as_text

TEMPLATES = PackageLoader("trimtab_models.evidence")
STATIC = Path(str(files("trimtab_models.evidence") / "static"))
PLOTLY_SCRIPT = Path(str(files("plotly") / "package_data" / "plotly.min.js"))

METRIC_FORMATS = {
    "annual_return": ("Mean return a year", "{:.1%}"),
    "volatility": ("Volatility", "{:.1%}"),
    "downside_deviation": ("Downside deviation", "{:.1%}"),
    "sharpe": ("Sharpe ratio", "{:.2f}"),
    "sortino": ("Sortino ratio", "{:.2f}"),
    "max_drawdown": ("Deepest drawdown", "{:.1%}"),
    "calmar": ("Calmar ratio", "{:.2f}"),
    "positive_share": ("Periods up", "{:.1%}"),
    "gain_loss_ratio": ("Mean gain to loss", "{:.2f}"),
    "omega": ("Omega ratio", "{:.2f}"),
    "turnover": ("Turnover a year", "{:.0%}"),
}
LINES = ({"color": "#1d4ed8", "width": 2.5}, {"color": "#d97706", "width": 1.2}, {"color": "#64748b", "width": 1})


def metrics_table(evidence: Evidence) -> tuple[list[str], list[list[str]]]:
    """The column names, and a row of formatted figures for each metric."""
    columns = {evidence.agent: evidence.metrics} | evidence.baselines
    rows = [
        [label, *("n/a" if (value := getattr(each, name)) is None else form.format(value) for each in columns.values())]
        for name, (label, form) in METRIC_FORMATS.items()
    ]
    return list(columns), rows


def equity_figure(curves: Curves) -> dict[str, Any]:
    """A Plotly figure of the curves, on a log scale."""
    every = [value for values in curves.values.values() for value in values]
    dates = [day.isoformat() for day in curves.dates]
    return {
        "data": [
            {"x": dates, "y": [float(f"{value:.6g}") for value in values], "name": escape(name), "line": line}
            for (name, values), line in zip(curves.values.items(), LINES, strict=False)
        ],
        "layout": {
            "yaxis": {
                "type": "log",
                "dtick": "D2" if max(every) > 6 * min(every) else None,
                "title": {"text": "Value of 1 invested"},
                "tickformat": ".3~r",
                "hoverformat": ".3f",
            },
            "legend": {"orientation": "h", "y": 1.1},
            "margin": {"l": 60, "r": 10, "t": 10, "b": 30},
            "hovermode": "x unified",
        },
    }


TEMPLATE_GLOBALS = {"metrics_table": metrics_table, "equity_figure": equity_figure}


def write_report(study: Study, folder: Path) -> None:
    """Write values.csv, weights.csv, and report.html, which needs no network."""
    folder.mkdir(parents=True, exist_ok=True)
    (study.evidence.capital * study.run.values).to_csv(folder / "values.csv")
    study.run.weights.rename(columns=as_text).to_csv(folder / "weights.csv")
    environment = Environment(loader=TEMPLATES, autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("report.html", globals=TEMPLATE_GLOBALS).render(
        evidence=study.evidence,
        curves=study.curves,
        style=(STATIC / "trimtab.css").read_text("utf-8"),
        scripts=[path.read_text("utf-8") for path in (PLOTLY_SCRIPT, STATIC / "charts.js")],
    )
    (folder / "report.html").write_text(page, "utf-8")
