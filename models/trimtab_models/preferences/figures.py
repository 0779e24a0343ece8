"""Charts of preferences, as Plotly figures."""

from itertools import cycle

import numpy as np
import torch

from trimtab_models.evidence.figures import BLUE, OTHERS, PERCENT, Figure, as_label, figure
from trimtab_models.preferences.investor import Profiles
from trimtab_models.preferences.officer import Learned
from trimtab_models.preferences.score import NAMES, Traits

POINTS = 61


def dislikes(learned: Learned, proposal: Traits | None = None) -> Figure:
    """The chance of rejection as one trait moves over its past range, with the others at their usual values."""
    traces: list[Figure] = []
    disliked = dict.fromkeys(each.trait for each in learned.concerns)
    for trait, colour in zip(disliked, (BLUE, *OTHERS), strict=False):
        values = np.linspace(getattr(learned.lowest, trait), getattr(learned.highest, trait), POINTS).tolist()
        values += [getattr(proposal, trait)] if proposal else []
        rows = np.tile(learned.usual.row(), (len(values), 1))
        rows[:, NAMES.index(trait)] = values
        chances = learned.score.log_odds(torch.tensor(rows)).sigmoid().tolist()
        shared = {"name": trait.replace("_", " ").capitalize(), "legendgroup": trait}
        traces.append(
            shared | {"mode": "lines", "x": values[:POINTS], "y": chances[:POINTS], "line": {"color": colour}}
        )
        if proposal:
            point = {"mode": "markers", "x": values[POINTS:], "y": chances[POINTS:], "showlegend": False}
            traces.append(shared | point | {"marker": {"color": colour, "size": 9}})
    across = PERCENT | {"title": {"text": "The trait's value"}, "automargin": True}
    return figure(traces, "Chance of rejection", PERCENT | {"range": [0, 1.02]}, xaxis=across, hovermode="closest")


def investors(found: Profiles) -> Figure:
    """A point for each investor and a colour for each group. The bars reach two standard errors."""
    by_name, traces = {each.investor: each for each in found.profiles}, []
    for number, (group, colour) in enumerate(zip(found.groups, cycle((BLUE, *OTHERS))), 1):
        members = [by_name[name] for name in group.investors]
        trace: Figure = {"mode": "markers", "name": f"Group {number}", "marker": {"color": colour, "size": 8}}
        for axis, estimates in (("x", [m.risk_aversion for m in members]), ("y", [m.growth_target for m in members])):
            trace[axis] = [each.value for each in estimates]
            trace[f"error_{axis}"] = {"array": [2 * each.standard_error for each in estimates], "thickness": 1}
        traces.append(trace | {"text": [as_label(name) for name in group.investors]})
    across = {"type": "log", "tickformat": ".3~r", "title": {"text": "Risk aversion"}, "automargin": True}
    return figure(traces, "Growth target a year", PERCENT, xaxis=across, hovermode="closest")
