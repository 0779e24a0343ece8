"""What an officer is likely to object to in a new proposal. It is advice, and decides nothing."""

import math

import torch
from pydantic import BaseModel, Field

from trimtab_models.errors import some
from trimtab_models.preferences.officer import CONCERNS, Learned, Preferences
from trimtab_models.preferences.score import NAMES, Trait, Traits

LEAST_CHANCE = 0.25
"""Of rejection. Below it, no objection is likely."""
LEAST_PART = 0.25
"""Of what the strongest objection adds to the log odds."""
WORDS = {
    "turnover": ("it turns over {} of the portfolio", ".1%"),
    "largest_trade": ("its largest trade is {} of the portfolio", ".1%"),
    "largest_weight": ("its largest position is {}", ".1%"),
    "concentration": ("its squared weights sum to {}", ".3f"),
    "volatility": ("its volatility is {} a year", ".1%"),
    "risk_change": ("it moves yearly volatility by {}", "+z.1%"),
    "cash": ("it leaves {} in cash", ".1%"),
}


class Objection(BaseModel):
    trait: Trait = Field(description="The trait objected to.")
    value: float = Field(description="The proposal's, in the trait's unit.")
    usual: float = Field(description="The median among approved proposals.")
    log_odds: float = Field(gt=0, description="What it adds to the log odds of rejection, over the usual value.")
    words: str = Field(description="The objection, as a sentence.")


class Advice(BaseModel):
    chance_of_rejection: float | None = Field(ge=0, le=1, description="Null if the decisions cannot tell.")
    objections: list[Objection] = Field(description="The strongest first.")
    unfamiliar: list[Trait] = Field(description="The traits that lie far outside every past decision.")
    summary: str = Field(description="The advice in words.")


def likely_objections(preferences: Preferences, proposal: Traits) -> Advice:
    if (learned := preferences.learned) is None:
        return Advice(chance_of_rejection=None, objections=[], unfamiliar=[], summary=preferences.summary)
    traits = torch.tensor(proposal.row(), dtype=torch.float64)
    chance = float(learned.score.log_odds(traits).sigmoid())
    objections = _objections(learned, proposal) if chance >= LEAST_CHANCE else []
    said = [each.words for each in objections]
    if unfamiliar := [name for name in NAMES if _is_unfamiliar(learned, proposal, name)]:
        novelty = some((_in_words(proposal, name) for name in unfamiliar), len(NAMES))
        said.append(f"No past proposal was like this one, so no chance of rejection is given: {novelty}.")
    else:
        said = said or ["No objection stands out."]
        odds = "under 5%" if chance < 0.05 else "over 95%" if chance > 0.95 else f"about {round(20 * chance) / 20:.0%}"
        said.append(f"Going by past decisions, the chance of rejection is {odds}.")
    return Advice(
        chance_of_rejection=None if unfamiliar else chance,
        objections=objections,
        unfamiliar=unfamiliar,
        summary=" ".join(said),
    )


def _objections(learned: Learned, proposal: Traits) -> list[Objection]:
    own, usual = learned.score.parts(torch.tensor([proposal.row(), learned.usual.row()], dtype=torch.float64))
    added = dict.fromkeys(CONCERNS, 0.0)
    for hinge, extra in zip(learned.score.hinges, (own - usual).tolist(), strict=True):
        added[hinge.trait, hinge.side] += extra
    least, found = max(math.log(2), LEAST_PART * max(added.values())), []
    for (trait, side), extra in sorted(added.items(), key=lambda item: -item[1]):
        if extra >= least:
            value, typical = getattr(proposal, trait), getattr(learned.usual, trait)
            words = (
                f"{CONCERNS[trait, side].capitalize()}: {_in_words(proposal, trait)}, "
                f"against {typical:{WORDS[trait][1]}} in the usual approved proposal."
            )
            found.append(Objection(trait=trait, value=value, usual=typical, log_odds=extra, words=words))
    return found


def _is_unfamiliar(learned: Learned, proposal: Traits, name: str) -> bool:
    """Outside the decisions' range by more than a quarter of it, and by more than one point."""
    value, low, high = (getattr(each, name) for each in (proposal, learned.lowest, learned.highest))
    return bool(max(low - value, value - high) > max((high - low) / 4, 0.01))


def _in_words(proposal: Traits, name: str) -> str:
    sentence, form = WORDS[name]
    return sentence.format(format(getattr(proposal, name), form))
