"""Sets finished tests side by side: the trials of a sweep, or any models."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.errors import InputError
from trimtab_models.evidence.luck import Overfitting
from trimtab_models.evidence.metrics import Metrics, measure, returns_of
from trimtab_models.evidence.study import Curves, Evidence
from trimtab_models.evidence.verdict import Interval, sharpe_difference
from trimtab_models.prices import calendar
from trimtab_models.prices.panel import Table


@dataclass(frozen=True)
class Tested:
    evidence: Evidence
    curves: Curves

    def on(self, dates: calendar.Dates, name: str | None = None) -> tuple[Table, Table]:
        """Its value from 1, or a baseline's, on some of its dates, and that of cash."""
        rows = np.searchsorted(np.array(self.curves.dates, "datetime64[D]"), dates)
        # The first value is already net of any fee paid on that row, which belongs in the first return.
        values = np.array([1, *self.curves.values[name or self.evidence.agent][1:]])[rows]
        return values / values[0], calendar.cash_levels(dates, self.evidence.terms.cash_rate)

    def returns_on(self, dates: calendar.Dates, name: str | None = None) -> Table:
        return returns_of(np.divide(*self.on(dates, name)))


class Standing(BaseModel):
    metrics: Metrics = Field(description="Over the dates that all tests share, but for turnover, which is its own.")
    over_equal_weight: Interval | None
    over_first: Interval | None = Field(description="Its Sharpe ratio less that of the first in the comparison.")


class Comparison(BaseModel):
    start: date
    end: date
    standings: dict[str, Standing]
    curves: Curves = Field(description="Each test's, and then the first one's equal weight.")


def compare(tests: Mapping[str, Tested]) -> Comparison:
    dates, first = _shared_dates(tests), next(iter(tests.values()))
    per_year = calendar.periods_per_year(dates)

    def standing(test: Tested) -> Standing:
        (values, cash), returns = test.on(dates), test.returns_on(dates)
        metrics = measure(values, per_year, cash=cash).model_copy(update={"turnover": test.evidence.metrics.turnover})
        return Standing(
            metrics=metrics,
            over_equal_weight=sharpe_difference(returns, test.returns_on(dates, EqualWeight.name), per_year),
            over_first=None if test is first else sharpe_difference(returns, first.returns_on(dates), per_year),
        )

    values = {name: test.on(dates)[0].tolist() for name, test in tests.items()}
    return Comparison(
        start=dates[0].item(),
        end=dates[-1].item(),
        standings={name: standing(test) for name, test in tests.items()},
        curves=Curves(
            dates=dates.tolist(), values=values | {EqualWeight.name: first.on(dates, EqualWeight.name)[0].tolist()}
        ),
    )


def rank(trials: Mapping[str, Tested]) -> tuple[list[str], Overfitting | None]:
    """Trials on the same dates and terms, by falling Sharpe ratio, and how far taking the first is overfitting."""
    sharpes = pd.Series({name: trial.evidence.metrics.sharpe for name, trial in trials.items()}, dtype=float)
    order = sharpes.sort_values(ascending=False, kind="stable").index.tolist()
    best, dates = trials[order[0]], _shared_dates(trials)
    if len(trials) == 1 or not best.evidence.luck:
        return order, None
    returns = np.column_stack([trial.returns_on(dates) for trial in trials.values()])
    return order, Overfitting.of(returns, best.returns_on(dates, EqualWeight.name))


def _shared_dates(tests: Mapping[str, Tested]) -> calendar.Dates:
    shared = set.intersection(*(set(test.curves.dates) for test in tests.values()))
    if len(shared) < 2:
        raise InputError("these tests cover different dates, so they cannot be compared")
    return np.array(sorted(shared), "datetime64[D]")
