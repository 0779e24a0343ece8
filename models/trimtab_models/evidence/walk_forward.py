"""Tests an agent out of sample: fit on the past, trade what follows, fit again."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta

from trimtab_models.agents.policy import Policy, Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.study import Study, study
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.terms import Terms
from trimtab_models.prices.calendar import require_one_rhythm
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, part, silent, steps

FIRST_FIT_SHARE = 0.4
REFIT_GROWTH = 1.25
"""Refit when history has grown by this factor. It depends on the past alone, so later rows move no refit."""

REFITTED = (
    "After this test the model was refitted on all the prices, up to {}, and that fit is the one that would serve. "
    "The figures come from earlier fits: they test the method, not the final weights."
)

Fits = Mapping[date, Policy]
"""By the last date that each saw, ascending."""

Fitter = Callable[[type[Policy], Panel, Training, Progress], Policy]
"""Makes one fit, or recalls it: that is how long work resumes."""


def fit_anew(agent: type[Policy], panel: Panel, training: Training, progress: Progress) -> Policy:
    return agent.fit(panel, training, progress)


def first_test_row(panel: Panel, agent: type[Policy], terms: Terms, start: date | None = None) -> int:
    """The row of `start`; by default 40% of the way in, or later if the agent needs more history."""
    require_one_rhythm(panel.dates)
    needed = agent.rows_needed(panel, terms)
    row = panel.row_from(start) if start else max(int(len(panel) * FIRST_FIT_SHARE), needed - 1)
    if start and row + 1 < needed:
        raise InputError(f"{agent.name} needs {needed} rows of prices up to the start, and has {row + 1}")
    if row + terms.delay + 1 >= len(panel):
        raise InputError(
            f"too few rows of prices: of {len(panel)}, {agent.name} trains on {row + 1}, "
            f"and needs at least {terms.delay + 1} more to be tested on"
        )
    return row


def fit_rows(panel: Panel, agent: type[Policy], terms: Terms, start: date | None = None) -> list[int]:
    """The last row that each fit of a walk-forward sees."""
    rows = [first_test_row(panel, agent, terms, start)]
    while agent.learns and (row := int(rows[-1] * REFIT_GROWTH) + 1) + terms.delay < len(panel):
        rows.append(row)
    return rows


def walk_forward(
    panel: Panel,
    agent: type[Policy],
    training: Training,
    start: date | None = None,
    progress: Progress = silent,
    fit: Fitter = fit_anew,
) -> Study:
    """One unbroken backtest, in which each fit has seen only the closes up to the row where it takes over."""
    require_feasible(training.mandate, panel.symbols, held=training.mandate.restricted)
    training.terms.require_known(panel.symbols)
    rows = fit_rows(panel, agent, training.terms, start)
    fits = fit_in_turn(panel, agent, training, [panel.day(row) for row in rows], part(progress, 0, 0.9), fit)
    return study(panel, in_charge(fits, panel, rows[0]), training, rows[0], progress=part(progress, 0.9, 1))


def fit_in_turn(
    panel: Panel,
    agent: type[Policy],
    training: Training,
    days: Sequence[date],
    progress: Progress = silent,
    fit: Fitter = fit_anew,
) -> Fits:
    return {day: fit(agent, panel.until(day), training, share) for day, share in steps(days, progress)}


def in_charge(fits: Fits, panel: Panel, start: int) -> dict[int, Policy]:
    """The fit that takes over at each row from `start` on. The panel need not be the one that they were made on."""
    return {max(start, panel.row_from(day)): fit for day, fit in fits.items() if day < panel.day(-1)}


def next_refit(first: date, last: date) -> date:
    """When a walk-forward would replace a fit on the prices from `first` to `last`."""
    return first + (last - first) * REFIT_GROWTH + timedelta(days=1)
