"""Puts a model card together."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field

from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.catalog import POLICIES, policy_class
from trimtab_models.agents.devices import one_thread
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import Run
from trimtab_models.evidence.card.coverage import Coverage, coverage
from trimtab_models.evidence.card.labels import Label, labels
from trimtab_models.evidence.card.manipulation import Manipulation, manipulation
from trimtab_models.evidence.card.paths import Paths, Stress, stresses
from trimtab_models.evidence.card.record import Holdings, Year, by_year
from trimtab_models.evidence.card.reliability import Learning, Reliability, dispersion, lower_cvar
from trimtab_models.evidence.card.replays import Episode, Friction, crises, frictions
from trimtab_models.evidence.card.subject import Subject
from trimtab_models.evidence.metrics import Metrics
from trimtab_models.evidence.study import Curves, Evidence
from trimtab_models.evidence.verdict import Interval, sharpe_difference
from trimtab_models.evidence.walk_forward import Fitter, fit_anew, fit_in_turn, in_charge
from trimtab_models.progress import Progress, part, silent, steps

SEEDS = 5


class Result(BaseModel):
    """A backtest over the test's dates, on its terms and under its mandate."""

    metrics: Metrics
    compound_return: float = Field(description="A year, or in all if the test is shorter.")
    sharpe_difference: Interval | None
    fallbacks: dict[str, int]


class Card(BaseModel):
    evidence: Evidence = Field(description="The verdict, and the test that gave it.")
    policy: str = Field(description="What the model that would serve does.")
    labels: dict[Label, str]
    seeds: dict[int, Result] = Field(description="The model's own first. Empty for a strategy, which has none.")
    strategies: dict[str, Result] = Field(description="The model first, then the baselines and classical strategies.")
    curves: Curves = Field(description="Of the strategies, and then of the other seeds.")
    years: list[Year]
    holdings: Holdings
    reliability: Reliability
    crises: list[Episode]
    paths: list[Stress] = Field(description="Made of the prices that it trained on: they show risk, and no skill.")
    frictions: list[Friction]
    manipulation: Manipulation
    coverage: Coverage | None
    notes: list[str]


@one_thread()
def make_card(subject: Subject, seeds: int = SEEDS, progress: Progress = silent, fit: Fitter = fit_anew) -> Card:
    """The other seeds show how much of the result is the seed's. The verdict stays that of the model's own."""
    by_seed, learning = _seeds(subject, seeds, part(progress, 0, 0.55), fit)
    runs, notes = _strategies(subject, part(progress, 0.55, 0.75))
    traded = Paths(subject).under_each_shock(part(progress, 0.75, 0.88))
    rollouts = next((each.model[:, -1] - 1 for each in traded.values()), None)
    wishes = np.vstack([each.wishes for each in traded.values()] or [np.full(1, np.nan)])
    lines = runs | {f"seed {seed}": run for seed, run in list(by_seed.items())[1:]}

    def result(run: Run) -> Result:
        lead = sharpe_difference(run.returns, subject.equal.returns, subject.panel.periods_per_year)
        compound = run.values.iloc[-1] ** min(1, subject.panel.periods_per_year / len(run.returns)) - 1
        return Result(metrics=run.metrics, compound_return=compound, sharpe_difference=lead, fallbacks=run.fallbacks)

    return Card(
        evidence=subject.evidence,
        policy=subject.final.summary,
        labels=labels(subject, wishes),
        seeds={seed: result(run) for seed, run in by_seed.items()},
        strategies={name: result(run) for name, run in runs.items()},
        curves=Curves(
            dates=subject.panel.dates[subject.start :].tolist(),
            values={name: run.values.tolist() for name, run in lines.items()},
        ),
        years=by_year(runs),
        holdings=Holdings.of(subject.run, subject.training.terms.delay),
        reliability=Reliability(
            learning=learning,
            dispersion_across_rollouts=None if rollouts is None else dispersion(rollouts),
            risk_across_rollouts=None if rollouts is None else lower_cvar(rollouts),
        ),
        crises=crises(subject),
        paths=stresses(traded),
        frictions=frictions(subject, part(progress, 0.88, 0.96)),
        manipulation=manipulation(subject, part(progress, 0.96, 1)),
        coverage=coverage(subject),
        notes=notes,
    )


def _seeds(subject: Subject, count: int, progress: Progress, fit: Fitter) -> tuple[dict[int, Run], Learning | None]:
    """The same walk-forward with the seeds that follow the model's own."""
    if not subject.final.learns:
        return {}, None
    panel, training = subject.source
    runs, fits = {training.seed: subject.run}, {training.seed: subject.fits}
    for seed, share in steps(range(training.seed + 1, training.seed + count), progress):
        reseeded = replace(training, seed=seed)
        fits[seed] = fit_in_turn(panel, type(subject.final), reseeded, list(subject.fits), share, fit)
        runs[seed] = subject.tested(in_charge(fits[seed], subject.panel, subject.start))
    curves = {seed: each[max(each)].learning_curve for seed, each in fits.items()}
    return runs, Learning.of(curves) if all(curves.values()) else None


def _strategies(subject: Subject, progress: Progress) -> tuple[dict[str, Run], list[str]]:
    """Each with its default options, and notes on any that could not be tested."""
    runs, notes = {subject.evidence.agent: subject.run, EqualWeight.name: subject.equal}, []
    kinds = [kind for kind in map(policy_class, POLICIES) if not kind.learns and kind.name not in runs]
    for kind, _ in steps(kinds, progress):
        try:
            runs[kind.name] = subject.tested(kind.fit(subject.panel, replace(subject.training, options={})))
        except InputError as error:
            notes.append(f"{kind.name} is left out: {error}.")
    return runs, notes
