"""Charts of evidence, as Plotly figures. Plotly reads markup in names, so users' text is escaped."""

from collections.abc import Iterable
from html import escape
from itertools import cycle
from typing import Any

import numpy as np

from trimtab_models.evidence.card.coverage import Coverage
from trimtab_models.evidence.card.record import Holdings, Year
from trimtab_models.evidence.card.reliability import Learning
from trimtab_models.evidence.metrics import drawdowns
from trimtab_models.evidence.study import Curves

Figure = dict[str, Any]

BLUE, AMBER, GREY, RED = "#1d4ed8", "#d97706", "#94a3b8", "#b42318"
OWN_LINE, EQUAL_LINE = {"color": BLUE, "width": 2}, {"color": AMBER, "width": 1.5}
OTHERS = ("#0f766e", "#9333ea", "#be185d", "#4d7c0f", "#0284c7", "#78350f", "#475569")
MOST_POINTS, MOST_BARS = 800, 40
PERCENT = {"tickformat": ".1~%", "hoverformat": ".1%"}


def as_label(text: str) -> str:
    """Plotly would show `&quot;` as it is written."""
    return escape(text, quote=False)


def equity(curves: Curves) -> Figure:
    """On a log scale."""
    rows = _ends(curves)
    every = np.array(list(curves.values.values()))
    axis = {"type": "log", "dtick": "D2" if every.max() > 6 * every.min() else None, "tickformat": ".3~r"}
    return figure(_lines(curves, every[:, rows]), "Value of 1 invested", axis | {"hoverformat": ".3f"})


def drawdown(curves: Curves) -> Figure:
    """Of the first two curves. Each point is the deepest since the one before."""
    firsts = np.append(0, _ends(curves)[:-1] + 1)
    deepest = (-np.maximum.reduceat(drawdowns(np.array(each)), firsts) for each in list(curves.values.values())[:2])
    return figure(_lines(curves, deepest), "Below the peak", PERCENT)


def years(found: list[Year]) -> Figure:
    labels = [f"{each.year}{'*' * each.partial}" for each in found]
    bars = [
        {"type": "bar", "name": name, "x": labels, "y": _short([each.returns[name] for each in found])}
        | {"marker": {"color": colour}}
        for name, colour in zip(found[0].returns, (BLUE, AMBER), strict=False)
    ]
    return figure(bars, "Return", PERCENT, xaxis={"type": "category", "automargin": True})


def weights(holdings: Holdings) -> Figure:
    layers = [
        (name, values, f"hsl({(220 + 137 * place) % 360},45%,{52 + 10 * (place % 3)}%)")
        for place, (name, values) in enumerate(holdings.weights.items())
    ]
    layers += [("(others)", holdings.others, GREY), ("(cash)", holdings.cash, "#e5e7eb")]
    dates = [day.isoformat() for day in holdings.dates]
    areas = [
        {"x": dates, "y": values, "name": as_label(name), "stackgroup": "all", "fillcolor": colour}
        | {"line": {"width": 0, "color": colour}}
        for name, values, colour in layers
        if any(values)
    ]
    legend = {"orientation": "h", "y": -0.1, "traceorder": "normal"}
    return figure(areas, "Weight", PERCENT | {"range": [0, 1]}, legend=legend, hovermode="closest")


def mean_weights(holdings: Holdings) -> Figure:
    assets = holdings.assets[:MOST_BARS]
    names = [as_label(each.symbol) for each in assets]
    spreads = {"type": "bar", "name": "9 dates in 10", "x": names, "base": _short([each.low for each in assets])}
    spreads |= {"y": _short([each.high - each.low for each in assets]), "marker": {"color": "#bfdbfe"}}  # type: ignore[dict-item]
    means = {"mode": "markers", "name": "Mean", "x": names, "y": _short([each.mean for each in assets])}
    traces: list[Figure] = [spreads | {"hoverinfo": "skip"}, means | {"marker": {"color": BLUE}}]
    return figure(traces, "Weight", PERCENT | {"rangemode": "tozero"}, xaxis={"type": "category", "automargin": True})


def states(coverage: Coverage) -> Figure:
    kinds = {None: ("Before the test", GREY), False: ("Test", BLUE), True: ("Test, outside training", RED)}
    points = [
        {
            "mode": "markers",
            "name": name,
            "x": _short([each.volatility for each in found]),
            "y": _short([each.trend for each in found]),
            "text": [each.day.isoformat() for each in found],
            "marker": {"color": colour, "size": 5, "opacity": 0.6},
        }
        for outside, (name, colour) in kinds.items()
        if (found := [each for each in coverage.states if each.outside is outside])
    ]
    across = PERCENT | {"title": {"text": "Market volatility"}, "automargin": True}
    return figure(points, "Market return in a quarter", PERCENT, xaxis=across, hovermode="closest")


def learning(found: Learning) -> Figure:
    lines = [
        {"mode": "lines", "name": f"seed {seed}", "x": found.updates, "y": curve, "line": {"color": colour}}
        for (seed, curve), colour in zip(found.curves.items(), cycle((BLUE, *OTHERS)))
    ]
    across = {"title": {"text": "Training updates"}, "automargin": True}
    return figure(lines, "Sharpe ratio gained", {"hoverformat": "+.2f"}, xaxis=across)


def _ends(curves: Curves) -> Any:
    """Evenly spaced rows, with the first and the last."""
    return np.unique(np.linspace(0, len(curves.dates) - 1, MOST_POINTS).astype(int))


def _lines(curves: Curves, values: Iterable[Any]) -> list[Figure]:
    """The first curve stands out and is drawn last, and equal weight is always the same colour."""
    dates, colours = [curves.dates[row].isoformat() for row in _ends(curves)], cycle(OTHERS)
    lines: list[Figure] = []
    for place, (name, each) in enumerate(zip(curves.values, values, strict=False)):
        line: Figure = {"x": dates, "y": _short(each), "name": as_label(name), "mode": "lines", "legendrank": place}
        if place == 0:
            line |= {"line": OWN_LINE}
        elif name == "equal-weight":
            line |= {"line": EQUAL_LINE}
        elif name.startswith("seed "):
            first = not any("legendgroup" in earlier for earlier in lines)
            line |= {"line": {"color": "#93c5fd", "width": 1}, "name": "other seeds", "hoverinfo": "skip"}
            line |= {"legendgroup": "seeds", "showlegend": first}
        else:
            line |= {"line": {"color": next(colours), "width": 0.8}}
        lines.append(line)
    return lines[::-1]


def _short(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def figure(traces: list[Any], title: str, axis: Figure, **layout: object) -> Figure:
    usual = {
        "yaxis": axis | {"title": {"text": title}},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "margin": {"l": 60, "r": 10, "t": 10, "b": 30},
        "hovermode": "x unified",
    }
    return {"data": traces, "layout": usual | layout}
