"""How often the guards fire in ordinary weeks of real prices, and what share of planted faults they catch.

    python benchmarks/guards.py [FILE...]

With no file it uses skfolio's 20 US stocks. A week is ordinary unless it touches one of the named crises.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from skfolio.datasets import load_sp500_dataset

from trimtab_models.agents.decision import Fault, observe
from trimtab_models.agents.direct import Direct
from trimtab_models.agents.policy import Training
from trimtab_models.evidence.walk_forward import walk_forward
from trimtab_models.prices.crises import CRISES
from trimtab_models.prices.guards import suspects
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.quotes import PriceFile
from trimtab_models.prices.reader import read_prices

PLANTED = {"-20%": 0.8, "+30%": 1.3, "+60%": 1.6, "x10": 10, "/10": 0.1, "3-for-2": 2 / 3, "2-for-1": 1 / 2}
TRIALS = 300


def weeks_of(days) -> set[pd.Period]:
    return set(pd.DatetimeIndex(days).to_period("W"))


def out_of_range(panel: Panel) -> tuple[int, np.ndarray]:
    """The row where the default agent's walk-forward starts, and the dates of its decisions that were out of range."""
    fits = {}

    class Kept(Direct):
        @classmethod
        def fit(cls, seen, *others):
            return fits.setdefault(len(seen) - 1, Direct.fit(seen, *others))

    walk_forward(panel, Kept, Training())
    starts = list(fits)
    rows = panel.schedule("weekly", 0, starts[0])[0]
    spells = zip(fits.values(), np.split(rows, np.searchsorted(rows, starts[1:])), strict=True)
    faults = torch.cat([observe(fit, panel, torch.tensor(own)).fault for fit, own in spells if len(own)])
    return starts[0], panel.dates[rows[faults.numpy() == Fault.INPUTS_OUT_OF_RANGE]]


def caught(panel: Panel, factor: float) -> float:
    """Each trial multiplies one close, on the last row that the guards see."""
    cells, hits = np.argwhere(~np.isnan(panel.growth)), 0
    for row, column in np.random.default_rng(0).choice(cells, TRIALS):
        seen = panel.rows(np.arange(max(0, row - 130), row + 1))
        seen.close[-1, column] *= factor
        hits += panel.symbols[column] in {suspect.symbol for suspect in suspects(seen, len(seen) - 1)}
    return hits / TRIALS


def measure(name: str, panel: Panel) -> None:
    crises = weeks_of([day for crisis in CRISES for day in pd.date_range(crisis.peak, crisis.trough)])
    found, (start, strange) = suspects(panel), out_of_range(panel)
    fired = {
        "bad tick": weeks_of([suspect.day for suspect in found if not suspect.split]),
        "split": weeks_of([suspect.day for suspect in found if suspect.split]),
    }
    print(name)
    for period, first, more in (("all", 0, {}), ("walked forward", start, {"out of range": weeks_of(strange)})):
        ordinary, guards = weeks_of(panel.dates[first:]) - crises, fired | more
        guards["any"] = set().union(*guards.values())
        shares = ", ".join(f"{guard} {len(weeks & ordinary) / len(ordinary):.1%}" for guard, weeks in guards.items())
        print(f"  {period}, {len(ordinary)} ordinary weeks: {shares}")
    print(
        "  caught:", ", ".join(f"{fault} {caught(panel, factor):.0%}" for fault, factor in PLANTED.items()), flush=True
    )


if __name__ == "__main__":
    if not sys.argv[1:]:
        measure("skfolio's 20 US stocks", Panel.from_frames(load_sp500_dataset()))
    for path in map(Path, sys.argv[1:]):
        measure(path.name, read_prices([PriceFile.open(path)]).panel)
