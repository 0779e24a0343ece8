"""Stress on real prices: the named crises, and the whole test again on worse terms."""

from datetime import date
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.policy import Policy
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import Run, backtest
from trimtab_models.evidence.card.subject import Subject
from trimtab_models.evidence.metrics import Metrics, deepest_drawdown
from trimtab_models.evidence.verdict import Interval, sharpe_difference
from trimtab_models.market.terms import Override, Terms
from trimtab_models.prices.crises import CRISES
from trimtab_models.progress import Progress, steps

COSTS = sorted(set(Override.model_fields) - {"max_volume_share"})


class Fall(BaseModel):
    total_return: float
    max_drawdown: float

    @classmethod
    def of(cls, run: Run, first: date, last: date) -> "Fall":
        values = np.asarray(run.values.loc[str(first) : str(last)], np.float64)
        return cls(total_return=values[-1] / values[0] - 1, max_drawdown=deepest_drawdown(values))


class Episode(BaseModel):
    name: str
    start: date
    end: date
    sample: Literal["out_of_sample", "in_sample"] = Field(description="In sample if its fit had seen any of it.")
    model: Fall | None = Field(description="Null where the prices before it are too few for the model.")
    equal_weight: Fall


def crises(subject: Subject) -> list[Episode]:
    """Those within the test are cut from it. An earlier one is traded by the first fit, from a quarter before."""
    panel, training, found = subject.panel, subject.training, []
    ready, delay = subject.final.rows_needed(panel, training.terms) - 1, training.terms.delay

    def fall(policy: Policy, tested: Run, rows: tuple[int, int], earliest: int) -> Fall:
        first, last = map(panel.day, rows)
        if rows[0] < subject.start + delay:
            start = max(earliest, rows[0] - panel.periods_per_year // 4 - delay)
            tested = backtest(
                panel.until(last), policy, training.terms, training.mandate, start, capital=training.capital
            )
        return Fall.of(tested, first, last)

    for crisis in CRISES:
        if rows := crisis.rows_in(panel):
            first_fit, runs = next(iter(subject.fits.values())), rows[0] >= ready + delay
            seen = subject.final.learns and panel.day(rows[0]) < min(subject.fits)
            episode = Episode(
                name=crisis.name,
                start=panel.day(rows[0]),
                end=panel.day(rows[1]),
                sample="in_sample" if seen else "out_of_sample",
                model=fall(first_fit, subject.run, rows, ready) if runs else None,
                equal_weight=fall(EqualWeight(), subject.equal, rows, 0),
            )
            found.append(episode)
    return found


class Friction(BaseModel):
    """The same fits, and equal weight, on worse terms than they were trained for."""

    name: str
    model: Metrics | None = None
    equal_weight: Metrics | None = None
    sharpe_difference: Interval | None = None
    error: str | None = Field(None, description="Why there are no figures.")


def frictions(subject: Subject, progress: Progress) -> list[Friction]:
    terms = subject.training.terms
    worse = {f"Costs x{factor}": dearer(terms, factor) for factor in (2, 5)}
    for rows, words in ((1, "1 row"), (5, "5 rows")):
        worse[f"Fills {words} later"] = terms.model_copy(update={"delay": terms.delay + rows})
    found = []
    for name, _ in steps(list(worse), progress):
        try:
            run, equal = (subject.tested(policy, worse[name]) for policy in (subject.policies, EqualWeight()))
        except InputError as error:
            found.append(Friction(name=name, error=str(error)))
        else:
            lead = sharpe_difference(run.returns, equal.returns, subject.panel.periods_per_year)
            found.append(Friction(name=name, model=run.metrics, equal_weight=equal.metrics, sharpe_difference=lead))
    return found


def dearer(terms: Terms, factor: float) -> Terms:
    def scaled(costs: Terms | Override) -> dict[str, float]:
        return {name: factor * cost for name in COSTS if (cost := getattr(costs, name))}

    overrides = {symbol: each.model_copy(update=scaled(each)) for symbol, each in terms.overrides.items()}
    return terms.model_copy(update={**scaled(terms), "overrides": overrides})
