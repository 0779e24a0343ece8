"""Charts of plans, as Plotly figures."""

from trimtab_models.evidence.figures import (
    BLUE,
    EQUAL_LINE,
    GREY,
    MOST_BARS,
    OTHERS,
    OWN_LINE,
    PERCENT,
    Figure,
    as_label,
    figure,
)
from trimtab_models.planning.goal import GoalPlan
from trimtab_models.planning.horizon import HorizonPlan
from trimtab_models.planning.invisible_hand import InvisibleHand
from trimtab_models.planning.protection import ProtectionPlan

MONEY = {"hoverformat": ",.2f"}


def fan(plan: GoalPlan) -> Figure:
    years = [0, *(each.end for each in plan.periods)]

    def wealth(percentile: str) -> list[float]:
        return [plan.start, *(getattr(each.wealth, percentile) for each in plan.periods)]

    traces = []
    for name, low, high, colour in (("9 futures in 10", "p5", "p95", "#dbeafe"), ("Half", "p25", "p75", "#93c5fd")):
        edge = _line(name, years, wealth(low), {"width": 0, "color": colour}) | {"legendgroup": name}
        traces += [edge | {"showlegend": False}, edge | {"y": wealth(high), "fill": "tonexty", "fillcolor": colour}]
    path = _line("Path to the goal", years, [plan.start, *(each.target for each in plan.periods)], EQUAL_LINE)
    return figure(
        [*traces, path, _line("Median", years, wealth("p50"), OWN_LINE)], "Wealth", MONEY, xaxis=_across("Years")
    )


def exposures(plan: ProtectionPlan) -> Figure:
    """Today, and at up to three later rebalances."""
    today, last = plan.rule[0], len(plan.rule) - 1
    later = [plan.rule[step] for step in sorted({last // 3, 2 * last // 3, last} - {0})]
    lines = [
        _line(f"After {each.years:.2g} years", each.values, each.exposures, {"color": colour})
        for each, colour in zip(later, OTHERS, strict=False)
    ]
    point = {"mode": "markers", "name": "Today", "x": today.values, "y": today.exposures, "marker": {"color": BLUE}}
    return figure([*lines, point], "Exposure", PERCENT, xaxis=_across("Value if left alone"), hovermode="closest")


def reversion(hand: InvisibleHand) -> Figure:
    """The assets with the highest scores."""
    symbols = sorted(hand.assets, key=lambda symbol: -hand.assets[symbol].score)[:MOST_BARS]
    bars = {"type": "bar", "name": "Score", "x": list(map(as_label, symbols))}
    marks = {"marker": {"color": [BLUE if symbol in hand.trusted else GREY for symbol in symbols]}}
    needed = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": hand.score_needed, "y1": hand.score_needed}
    return figure(
        [bars | marks | {"y": [hand.assets[symbol].score for symbol in symbols]}],
        "Evidence of reversion",
        {"hoverformat": ".2f"},
        xaxis={"type": "category", "automargin": True},
        shapes=[needed | {"line": EQUAL_LINE, "label": {"text": "Needed to pass", "textposition": "end"}}],
    )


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
