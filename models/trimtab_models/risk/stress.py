"""What today's weights would lose, bought and held through past falls and through made-up ones."""

from collections.abc import Iterator
from datetime import date

import numpy as np
from pydantic import BaseModel, Field

from trimtab_models.prices.crises import CRISES, Crisis
from trimtab_models.prices.panel import Table
from trimtab_models.risk.history import MOST_PROXIED, History, Proxied

FARTHEST = np.timedelta64(35, "D")
"""Bars further than this from a crisis's peak or trough would measure something else."""
STRETCHES = {"Worst month": 1 / 12, "Worst year": 1}
TOO_YOUNG = "Most of what is held had no prices then."


class Stress(BaseModel):
    name: str
    loss: float | None = Field(description="A share of the value. A gain is negative.")
    reason: str | None = Field(None, description="Why `loss` is null.")
    first: date | None = Field(None, description="Null for a made-up shock.")
    last: date | None = None
    proxied: Proxied | None = None


def past_stresses(history: History, weights: Table) -> Iterator[Stress]:
    """Which are given depends on the history alone, so those of different weights line up."""
    for crisis in CRISES:
        if rows := _rows_of(crisis, history):
            yield _held_through(history, weights, crisis.name, *rows)
    levels = history.levels
    for name, years in STRETCHES.items():
        if 0 < (span := round(years * history.periods)) < len(levels):
            first = int(((levels[span:] / levels[:-span]) @ weights).argmin())
            yield _held_through(history, weights, name, first, first + span)


def shocks(history: History, weights: Table, unmeasured: str | None) -> list[Stress]:
    """`unmeasured` is why the assets' volatilities cannot be relied on, if they cannot."""
    name = "Every asset falls by three monthly standard deviations"
    together = Stress(name=name, loss=None, reason=unmeasured)
    if not unmeasured:
        falls = (3 * history.volatility * np.sqrt(history.periods / 12)).clip(max=1)
        proxied = history.proxied(weights, history.counts < len(history.own))
        together = Stress(name=name, loss=falls @ weights, proxied=proxied)
    return [
        Stress(name="Every asset falls by 20%", loss=0.2 * weights.sum()),
        Stress(name="The largest holding halves", loss=0.5 * weights.max()),
        together,
    ]


def _rows_of(crisis: Crisis, history: History) -> tuple[int, int] | None:
    if not (rows := crisis.rows_in(history.panel)):
        return None
    (first, last), dates, trough = rows, history.panel.dates, np.datetime64(crisis.trough)
    # A trough between two bars ends at the lower one, or monthly bars would stop short of March 2020.
    if dates[last] < trough and history.market_levels[last + 1] < history.market_levels[last]:
        last += 1
    near = np.datetime64(crisis.peak) - dates[first] <= FARTHEST and abs(dates[last] - trough) <= FARTHEST
    return (first, last) if near else None


def _held_through(history: History, weights: Table, name: str, first: int, last: int) -> Stress:
    panel = history.panel
    proxied = history.proxied(weights, ~(panel.priced[first] & panel.priced[last]))
    young = proxied and proxied.weight > MOST_PROXIED * weights.sum()
    return Stress(
        name=name,
        loss=None if young else (1 - history.levels[last] / history.levels[first]) @ weights,
        reason=TOO_YOUNG if young else None,
        first=panel.day(first),
        last=panel.day(last),
        proxied=proxied,
    )
