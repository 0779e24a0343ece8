"""Learns an officer's score from approved and rejected proposals, and tests it on decisions that it was not shown."""

from collections import deque
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import mannwhitneyu

from trimtab_models.errors import some
from trimtab_models.preferences.inverse import from_failure, max_ent, one_step, t_rex
from trimtab_models.preferences.score import NAMES, Hinge, Score, Trait, Traits
from trimtab_models.tabular.problem import Array

Method = Literal["t-rex", "max-ent", "failure"]
Flags = NDArray[np.bool_]

CONCERNS: dict[tuple[Trait, Literal["above", "below"]], str] = {
    ("turnover", "above"): "high turnover",
    ("largest_trade", "above"): "a large single trade",
    ("largest_weight", "above"): "a large position",
    ("concentration", "above"): "concentration",
    ("volatility", "above"): "high volatility",
    ("risk_change", "above"): "added risk",
    ("risk_change", "below"): "a cut in risk",
    ("cash", "above"): "idle cash",
    ("cash", "below"): "little cash",
}
FEWEST_DECISIONS, FEWEST_OF_EACH = 30, 10
FOLDS, MOST_PAIRS = 5, 20_000
QUANTILES = (0, 0.2, 0.4, 0.55, 0.7, 0.8, 0.9)
"""Of each trait, counted from its liked end: where a hinge may start."""
LEAST_SPREAD = 1e-4
"""A hinge that varies by less than a basis point shows nothing."""
REPEAT, MEMORY = 0.002, 50
"""A decision is a repeat if no trait is further than this from one of the last few that went the same way."""
RESTRAINT = 10
"""Learning from failure blames every trait that goes with a rejection, guilty or not, so it is given little say."""
LEVEL = 0.001
"""Folds share their training decisions, so luck passes the rank test more often than this."""


class Decision(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    traits: Traits = Field(description="Of the proposal, as it was when it was decided.")
    approved: bool = Field(description="False if it was rejected. Leave out proposals that lapsed.")


class PreferencesRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    decisions: list[Decision] = Field(max_length=20_000, description="The officer's decisions, oldest first.")
    method: Method = Field(
        "t-rex",
        description="t-rex ranks approved proposals above rejected ones, max-ent imitates the approved ones, "
        "and failure also moves away from the rejected ones.",
    )


class Concern(BaseModel):
    trait: Trait = Field(description="The trait that is disliked.")
    side: Literal["above", "below"] = Field(description="Whether high or low values are disliked.")
    name: str = Field(description="In the desk's words.")
    share: float = Field(ge=0, le=1, description="Its part of the score's gap between rejected and approved proposals.")


class Learned(BaseModel):
    score: Score = Field(description="The log odds of rejection.")
    auc: float = Field(
        ge=0, le=1, description="How often a held-back rejected proposal scored worse than an approved one."
    )
    concerns: list[Concern] = Field(description="What the score is made of, the weightiest first.")
    usual: Traits = Field(description="The median of each trait among approved proposals.")
    lowest: Traits = Field(description="The least of each trait among all the decisions.")
    highest: Traits = Field(description="The most of each trait among all the decisions.")


class Preferences(BaseModel):
    method: Method = Field(description="How the score was learned.")
    approved: int = Field(ge=0, description="How many proposals were approved, not counting repeats.")
    rejected: int = Field(ge=0, description="How many proposals were rejected, not counting repeats.")
    learned: Learned | None = Field(description="Null if the decisions are too few, or show no pattern.")
    summary: str = Field(description="What was learned, or why nothing was.")


def learn_preferences(request: PreferencesRequest) -> Preferences:
    """Each fifth of the decisions is scored by a fit to the rest. That gives the AUC, and turns the score into odds."""
    decisions = _without_repeats(request.decisions)
    rejected = np.array([not each.approved for each in decisions], bool)
    yes, no = int((~rejected).sum()), int(rejected.sum())

    def answer(summary: str, learned: Learned | None = None) -> Preferences:
        return Preferences(method=request.method, approved=yes, rejected=no, learned=learned, summary=summary)

    if yes + no < FEWEST_DECISIONS or min(yes, no) < FEWEST_OF_EACH:
        return answer(
            f"There are too few decisions to learn from: {yes} approved and {no} rejected, not counting repeats. "
            f"It takes {FEWEST_DECISIONS}, with at least {FEWEST_OF_EACH} of each."
        )
    no_pattern = answer(f"These {yes + no} decisions show no pattern in turnover, concentration, risk or cash.")
    traits = np.array([each.traits.row() for each in decisions])
    hinges, whole = _candidates(traits)
    parts = Score(base=0, hinges=hinges).parts(torch.tensor(traits)).numpy()
    centred, folds, held_back = parts - parts.mean(0), _folds(rejected), np.empty(len(parts))
    for fold in range(FOLDS):
        shown = folds != fold
        held_back[~shown] = centred[~shown] @ _fit(request.method, centred[shown], whole, rejected[shown])
    ranks = mannwhitneyu(held_back[rejected], held_back[~rejected], alternative="greater")
    base, scale = _odds(held_back, rejected)
    weights = scale * _fit(request.method, centred, whole, rejected)
    gaps = weights * (parts[rejected].mean(0) - parts[~rejected].mean(0))
    if not (ranks.pvalue < LEVEL and scale > 0 and gaps.sum() > 0):
        return no_pattern

    kept = [
        hinge.model_copy(update={"slope": hinge.slope * weight})
        for hinge, weight in zip(hinges, weights.tolist(), strict=True)
        if weight > 0
    ]
    usual, lowest, highest = (
        Traits(**dict(zip(NAMES, row.tolist(), strict=True)))
        for row in (np.median(traits[~rejected], 0), traits.min(0), traits.max(0))
    )
    learned = Learned(
        score=Score(base=base - parts.mean(0) @ weights, hinges=kept),
        auc=ranks.statistic / (yes * no),
        concerns=_concerns(hinges, gaps.clip(min=0)),
        usual=usual,
        lowest=lowest,
        highest=highest,
    )
    main = some(each.name for each in learned.concerns if each.share >= 0.1)
    return answer(
        f"In {yes + no} decisions, rejection went with {main}. On decisions that it was not shown, the score put a "
        f"rejected proposal behind an approved one {learned.auc:.0%} of the time.",
        learned,
    )


def _without_repeats(decisions: list[Decision]) -> list[Decision]:
    """Asking the same thing again adds no evidence, and would make a whim look like a rule."""
    kept, seen = [], {True: deque[list[float]](maxlen=MEMORY), False: deque[list[float]](maxlen=MEMORY)}
    for each in decisions:
        row, earlier = each.traits.row(), seen[each.approved]
        if not earlier or np.abs(np.array(earlier) - row).max(1).min() > REPEAT:
            kept.append(each)
            earlier.append(row)
    return kept


def _candidates(traits: Array) -> tuple[list[Hinge], Flags]:
    """Hinges that each have a standard deviation of 1, and which of them span their trait's whole range."""
    hinges, whole = [], []
    for trait, side in CONCERNS:
        values, sign = traits[:, NAMES.index(trait)], 1 if side == "above" else -1
        for place, level in enumerate(sign * np.unique(np.quantile(sign * values, QUANTILES))):
            if (spread := (sign * (values - level)).clip(min=0).std()) >= LEAST_SPREAD:
                hinges.append(Hinge(trait=trait, side=side, level=level, slope=1 / spread))
                whole.append(place == 0)
    return hinges, np.array(whole, bool)


def _folds(rejected: Flags) -> NDArray[np.int64]:
    """Runs of neighbours, since a proposal is often much like the one before."""
    folds = np.empty(len(rejected), np.int64)
    for among in (rejected, ~rejected):
        folds[among] = np.arange(among.sum()) * FOLDS // among.sum()
    return folds


def _fit(method: Method, parts: Array, whole: Flags, rejected: Flags) -> Array:
    """(hinges,) weights, none negative. The pull towards none fades as decisions add up."""
    bad, good = np.flatnonzero(rejected), np.flatnonzero(~rejected)
    cost = 0.15 / min(len(bad), len(good))
    ridge = cost / 50
    if method == "t-rex":
        count = len(good) * len(bad)
        pairs = np.random.default_rng(0).choice(count, min(count, MOST_PAIRS), replace=False)
        return t_rex(-parts, good[pairs // len(bad)], bad[pairs % len(bad)], ridge=ridge, cost=cost)
    # The options of the one decision are all the proposals that were put to the officer.
    approvals, rejections = ~rejected / len(good), rejected / len(bad)
    if method == "max-ent":
        return max_ent(one_step, -parts, approvals, ridge=ridge, cost=cost)
    weights = np.empty(len(whole))
    successes, failures = (-parts[:, ~whole], approvals), (-parts[:, whole], rejections)
    found = from_failure(one_step, successes, failures, restraint=RESTRAINT, ridge=ridge, cost=cost)
    weights[~whole], weights[whole] = found
    return weights


def _odds(scores: Array, rejected: Flags) -> tuple[float, float]:
    """The line from scores to log odds. Platt's softened targets keep it finite when the scores make no mistake."""
    targets = np.where(rejected, 1 - 1 / (rejected.sum() + 2), 1 / ((~rejected).sum() + 2))
    inputs = np.column_stack([np.ones(len(scores)), scores])

    def loss(line: Array) -> tuple[float, Array]:
        odds = inputs @ line
        return (np.logaddexp(0, odds) - targets * odds).mean(), (expit(odds) - targets) @ inputs / len(odds)

    base, scale = minimize(loss, np.zeros(2), jac=True).x
    return base, scale


def _concerns(hinges: list[Hinge], gaps: Array) -> list[Concern]:
    totals = {key: gaps[[(each.trait, each.side) == key for each in hinges]].sum() for key in CONCERNS}
    return [
        Concern(trait=trait, side=side, name=CONCERNS[trait, side], share=total / sum(totals.values()))
        for (trait, side), total in sorted(totals.items(), key=lambda item: -item[1])
        if total > 0
    ]
