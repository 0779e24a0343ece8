"""A proposal's traits, and a score over them. Both are written in torch, so that a reward can differentiate them."""

from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

Trait = Literal["turnover", "largest_trade", "largest_weight", "concentration", "volatility", "risk_change", "cash"]


class Traits(BaseModel):
    """What an officer may object to. Weights are shares of the portfolio's value: 0.25 is 25%."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    turnover: float = Field(ge=0, le=1, description="The larger of the buys and the sells.")
    largest_trade: float = Field(ge=0, le=1, description="The largest change in one weight.")
    largest_weight: float = Field(ge=0, le=1, description="The largest weight after the trades.")
    concentration: float = Field(ge=0, le=1, description="The sum of the squared weights: 0.1 for ten equal ones.")
    volatility: float = Field(ge=0, le=100, description="Yearly, after the trades.")
    risk_change: float = Field(ge=-100, le=100, description="Yearly volatility after the trades, less that before.")
    cash: float = Field(ge=0, le=1, description="The share in cash after the trades.")

    def row(self) -> list[float]:
        return list(self.model_dump().values())


NAMES = list(Traits.model_fields)


def measure_traits(current: Tensor, proposed: Tensor, covariance: Tensor) -> Tensor:
    """(..., traits) in the order of `Traits`, from weights (..., assets) and a yearly (..., assets, assets)."""

    def volatility(weights: Tensor) -> Tensor:
        # The root has no slope at 0, which is all cash.
        return torch.einsum("...i,...ij,...j->...", weights, covariance, weights).clamp(min=1e-18).sqrt()

    trades, after = proposed - current, volatility(proposed)
    traits = {
        "turnover": (trades.abs().sum(-1) + trades.sum(-1).abs()) / 2,
        "largest_trade": trades.abs().amax(-1),
        "largest_weight": proposed.amax(-1),
        "concentration": proposed.square().sum(-1),
        "volatility": after,
        "risk_change": after - volatility(current),
        "cash": 1 - proposed.sum(-1),
    }
    return torch.stack([traits[name].expand_as(traits["risk_change"]) for name in NAMES], -1)


class Hinge(BaseModel):
    """A part of the score: nothing up to a level of one trait, and a straight line beyond it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    trait: Trait = Field(description="Which trait it reads.")
    side: Literal["above", "below"] = Field(description="The side of the level that is disliked.")
    level: float = Field(ge=-100, le=100, description="Where the dislike starts, in the trait's unit.")
    slope: float = Field(ge=0, description="The log odds of rejection that each unit beyond the level adds.")


class Score(BaseModel):
    """The log odds that the officer rejects a proposal: the base, plus every hinge."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    base: float = Field(description="The log odds of rejection where no hinge adds anything.")
    hinges: list[Hinge] = Field(max_length=200, description="What is disliked, from where, and how much.")

    def parts(self, traits: Tensor) -> Tensor:
        """(..., hinges) what each adds, for traits (..., traits)."""
        columns = [NAMES.index(each.trait) for each in self.hinges]
        levels = traits.new_tensor([each.level for each in self.hinges])
        slopes = traits.new_tensor([each.slope if each.side == "above" else -each.slope for each in self.hinges])
        return (slopes * (traits[..., columns] - levels)).relu()

    def log_odds(self, traits: Tensor) -> Tensor:
        return self.base + self.parts(traits).sum(-1)

    def penalty(self, current: Tensor, proposed: Tensor, covariance: Tensor) -> Tensor:
        """(...) minus the log of the chance of approval, to take from a reward. It fades as approval becomes sure."""
        return torch.nn.functional.softplus(self.log_odds(measure_traits(current, proposed, covariance)))
