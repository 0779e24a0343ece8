"""Charts of plans, as Plotly figures."""

from trimtab_models.evidence.figures import EQUAL_LINE, OWN_LINE, PERCENT, Figure, figure
from trimtab_models.planning.horizon import HorizonPlan


def shares(plan: HorizonPlan) -> Figure:
    years = [each.years for each in plan.by_horizon]
    lines = [
        _line("Long-run share", years, [each.risky_share for each in plan.by_horizon], OWN_LINE),
        _line("Myopic share", years, [plan.myopic_share] * len(years), EQUAL_LINE),
    ]
    return figure(lines, "In the risky asset", PERCENT | {"rangemode": "tozero"}, xaxis=_across("Years left"))


def _line(name: str, x: list[float], y: list[float], style: object) -> Figure:
    return {"mode": "lines", "name": name, "x": x, "y": y, "line": style}


def _across(title: str) -> Figure:
    return {"title": {"text": title}, "automargin": True}
