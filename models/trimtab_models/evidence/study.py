"""Sets a policy's backtest beside the baselines, and says what that shows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Self

from pydantic import BaseModel, Field

from trimtab_models.agents.baselines import BuyAndHold, EqualAmong, EqualWeight
from trimtab_models.agents.policy import Policy, Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import Run, backtest
from trimtab_models.evidence.luck import Luck, Overfitting
from trimtab_models.evidence.metrics import Metrics
from trimtab_models.evidence.verdict import Interval, Verdict, sharpe_difference, verdict_on
from trimtab_models.market.bounds import share_moved
from trimtab_models.market.costs import Tariff
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.projection import idle_cash_notes
from trimtab_models.market.terms import CAPITAL, Terms
from trimtab_models.prices.notes import notes_on
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent

SENTENCES: dict[Verdict | None, str] = {
    "beats_baseline": "Out of sample and after costs, {} beat equal weight by more than luck explains.",
    "no_evidence": "There is no evidence that {} beats equal weight.",
    "worse": "Out of sample and after costs, {} did worse than equal weight by more than luck explains.",
    None: "In-sample: {} was trained on these dates, so these figures are no evidence of skill.",
}
PRIOR = "its fixed rule of holding less while the market is volatile"
HINDERED = "limits on the number of assets, the smallest order and the least commission"
NEAR_ON_AVERAGE, NEAR_AT_WORST = 0.01, 0.2
"""The share of the portfolio that two runs may place differently, and still be in effect the same."""


class Evidence(BaseModel):
    """What a backtest showed, after costs."""

    agent: str
    summary: str
    verdict: Verdict | None = Field(description="Null for an in-sample run, which shows nothing.")
    in_sample: bool
    in_effect_equal_weight: bool
    start: date
    end: date
    assets: int
    notes: list[str] = Field(description="What to know about the prices: gaps, late starts, very large moves.")
    terms: Terms
    capital: float = CAPITAL
    metrics: Metrics
    baselines: dict[str, Metrics]
    sharpe_difference: Interval | None
    luck: Luck | None = Field(None, description="Null where `sharpe_difference` is.")
    fallbacks: dict[str, int] = Field(description="Decisions that fell back to equal weight, by cause.")
    final_fit: str | None = Field(None, description="How the figures relate to a registered model.")
    refits: list[date] = Field(description="In a walk-forward run, the last date that each fit saw.")

    def among(self, trials: int, overfitting: Overfitting | None = None) -> Self:
        """As one of this many trials, or the pick of a sweep. That can only take `beats_baseline` away."""
        if not self.luck:
            return self
        luck = self.luck.model_copy(update={"trials": trials, "overfitting": overfitting or self.luck.overfitting})
        if self.verdict != "beats_baseline" or not luck.doubt:
            return self.model_copy(update={"luck": luck})
        subject = _subject(self.agent, learns=bool(self.refits))
        doubted = f"{SENTENCES['no_evidence'].format(subject)} Its Sharpe ratio was higher, but {luck.doubt}."
        summary = doubted + self.summary.partition(".")[2]
        return self.model_copy(update={"luck": luck, "verdict": "no_evidence", "summary": summary})


class Curves(BaseModel):
    """The value of 1 invested, for the policy and then each baseline."""

    dates: list[date]
    values: dict[str, list[float]]


@dataclass(frozen=True)
class Study:
    evidence: Evidence
    run: Run
    curves: Curves
    fits: dict[date, Policy]
    """By the date on which each took over."""


def study(
    panel: Panel,
    policy: Policy | Mapping[int, Policy],
    training: Training,
    start: int = 0,
    trained_through: date | None = None,
    progress: Progress = silent,
) -> Study:
    """Backtest a policy and the baselines on the same terms. `trained_through` marks a run as in-sample."""
    policies = {start: policy} if isinstance(policy, Policy) else policy
    name, learns = policies[start].name, policies[start].learns

    def tested(policy: Policy | Mapping[int, Policy], progress: Progress = silent) -> Run:
        return backtest(panel, policy, training.terms, training.mandate, start, progress, training.capital)

    run = tested(policies, progress)
    baselines = {kind.name: run if kind.name == name else tested(kind()) for kind in (EqualWeight, BuyAndHold)}
    equal = baselines[EqualWeight.name]
    in_sample = learns and trained_through is not None and trained_through > panel.day(start)

    def lead_over(other: Run) -> Interval | None:
        return sharpe_difference(run.returns, other.returns, panel.periods_per_year)

    difference = lead_over(equal)
    verdict, near, remark = None if in_sample else verdict_on(difference), _is_near(run, equal), ""
    if policies[start].needs_history and not panel.priced.all():
        # An agent skips assets that have too little history. That rule is not learned, so it earns no credit.
        alike = tested({row: EqualAmong(each) for row, each in policies.items()})
        near = near or _is_near(run, alike)
        if verdict == "beats_baseline" and verdict_on(lead_over(alike)) != "beats_baseline":
            verdict, remark = "no_evidence", " Its lead comes from skipping new listings, not from what it learned."
    if verdict == "beats_baseline" and (freer := _unhindered(training)) != training:
        spread = backtest(panel, EqualWeight(), freer.terms, freer.mandate, start, capital=training.capital)
        if verdict_on(lead_over(spread)) != "beats_baseline":
            verdict, remark = "no_evidence", f" Its lead is gone once {HINDERED} no longer hold equal weight back."
    if not near and (priors := {row: prior for row, each in policies.items() if (prior := each.prior)}):
        if _is_near(run, unlearned := run if priors == policies else tested(priors)):
            remark += f" In this test it only followed {PRIOR}, and used nothing that it learned."
        elif verdict == "beats_baseline" and verdict_on(lead_over(unlearned)) != "beats_baseline":
            remark += f" It did not beat {PRIOR}, so learning may have added nothing."
    if not difference and not in_sample:
        remark += " The test is too short, or too flat, to show whether it does better or worse."
    summary = SENTENCES[verdict].format(_subject(name, learns)) + remark
    if name == EqualWeight.name:
        summary = "Equal weight is the baseline that agents are measured against."
    evidence = Evidence(
        agent=name,
        summary=summary + (" In this test it was in effect equal weight." if near and learns else ""),
        verdict=verdict,
        in_sample=in_sample,
        in_effect_equal_weight=near,
        start=panel.day(start),
        end=panel.day(-1),
        assets=len(panel.symbols),
        notes=notes_on(panel) + _notes_on_trading(panel, training, equal, baselines[BuyAndHold.name]),
        terms=training.terms,
        capital=training.capital,
        metrics=run.metrics,
        baselines={label: baseline.metrics for label, baseline in baselines.items()},
        sharpe_difference=difference,
        luck=difference and Luck.of(run.returns, equal.returns),
        fallbacks=run.fallbacks,
        refits=[] if isinstance(policy, Policy) or not learns else [panel.day(row) for row in policies],
    )
    values = {label: each.values.tolist() for label, each in ({name: run} | baselines).items()}
    curves = Curves(dates=panel.dates[start:].tolist(), values=values)
    return Study(evidence.among(1), run, curves, {panel.day(row): each for row, each in policies.items()})


def _subject(name: str, learns: bool) -> str:
    return f"the {name} agent" if learns else name


def _unhindered(training: Training) -> Training:
    """Without what makes it dear, or impossible, to hold a little of everything."""
    terms, mandate = training.terms, training.mandate
    overrides = {symbol: each.model_copy(update={"min_commission": None}) for symbol, each in terms.overrides.items()}
    return replace(
        training,
        terms=terms.model_copy(update={"min_commission": 0, "overrides": overrides}),
        mandate=mandate.model_copy(update={"max_assets": None, "min_order": Decimal(0)}),
    )


def _notes_on_trading(panel: Panel, training: Training, equal: Run, held: Run) -> list[str]:
    notes = list(Tariff(panel, training.terms).notes)
    if len(invested := equal.weights.iloc[training.terms.delay :].sum(axis=1)):
        notes += idle_cash_notes(invested.median(), training.mandate)
        if (bought := held.weights.iloc[training.terms.delay].sum()) < invested.median() - 0.1:
            notes.append(f"Buy-and-hold trades once, and could place only {bought:.0%} of the capital then.")
    if (most := training.mandate.max_assets) and most < len(panel.symbols):
        notes.append(f"Equal weight may hold only {most} assets too, and takes the first {most} by symbol.")
    try:
        require_feasible(training.mandate, panel.symbols)
    except InputError as error:
        notes.append(f"A test starts in cash, so it misses a floor that a restricted holding meets: {error}.")
    return notes


def _is_near(run: Run, other: Run) -> bool:
    moved = share_moved((run.weights - other.weights).to_numpy())
    return bool(moved.mean() < NEAR_ON_AVERAGE and moved.max() < NEAR_AT_WORST)
