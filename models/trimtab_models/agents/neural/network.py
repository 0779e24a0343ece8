"""The actor and the critic, and what an action means.

An action is (..., assets + 2): a score for each asset, then the logits of the exposure and of the trading rate.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from trimtab_models.agents.neural.encoders import ENCODERS, EncoderName, Layers
from trimtab_models.agents.neural.observation import Observation
from trimtab_models.market.ledger import TINY

FIRST_EXPOSURE_LOGIT = 2
EXPOSURE_GAIN = 3
"""One logit must span all cash to fully invested, in the steps that scores take to tilt a mix."""


class Actor(nn.Module):
    """It starts at the prior's mix: everything that reaches the scores is zero."""

    def __init__(self, layers: Layers, encoder: EncoderName) -> None:
        super().__init__()
        self.encoder = ENCODERS[encoder](layers)
        self.linear = layers.zero(layers.inputs, 1, bias=False)
        self.out = layers.zero(layers.hidden, 1, bias=False)
        self.exposure = layers.zero(layers.inputs - 1, 1)
        self.rate = nn.Parameter(torch.zeros(layers.folds, 1, 1))

    def forward(self, seen: Observation) -> Tensor:
        scores, exposure = self.linear(seen.own) + self.out(self.encoder(seen)), self.exposure(seen.pooled)[..., 0]
        return torch.cat(
            [scores[..., 0], EXPOSURE_GAIN * exposure + FIRST_EXPOSURE_LOGIT, self.rate.expand_as(exposure)], -1
        )

    def penalty(self, decay: float, hidden_decay: float) -> Tensor:
        linear = self.linear.weight.square().sum() + self.exposure.weight.square().sum()
        return decay * linear + hidden_decay * self.out.weight.square().sum()


class Critic(nn.Module):
    """Values (..., 1) of going from `held` to `target`. With the two the same, it values a state.

    A portfolio's worth is near a quadratic in its weights, less the cost of trading. The network gives the
    coefficients, which it learns from far fewer noisy returns than the whole function would take.
    """

    def __init__(self, layers: Layers, encoder: EncoderName) -> None:
        super().__init__()
        self.encoder = ENCODERS[encoder](layers)
        self.linear = layers.zero(layers.inputs, 1, bias=False)
        self.by_asset = layers.zero(layers.hidden, 3)
        self.whole = layers.zero(layers.inputs, 3)

    def forward(self, seen: Observation, sharpe: Tensor, held: Tensor, target: Tensor) -> Tensor:
        """`sharpe` (..., 1) is the objective's own state: the moving Sharpe ratio."""
        slope, curve, cost = self.by_asset(self.encoder(seen)).chunk(3, -1)
        weights, traded = target[..., None], (target - held).abs()[..., None]
        # These two are small beside the slope, and are scaled so that the optimiser's steps do not swamp them.
        by_asset = weights * (self.linear(seen.own) + slope + 0.3 * weights * curve) + 0.1 * traded * cost
        state = torch.cat([seen.pooled.expand(*sharpe.shape, -1), sharpe[..., None]], -1)
        level, by_exposure, by_square = self.whole(state)[..., 0, :].chunk(3, -1)
        exposure = target.sum(-1, keepdim=True)
        value: Tensor = by_asset.sum(-2) + level + exposure * (by_exposure + exposure * by_square)
        return value


class Trust(NamedTuple):
    """How far the network is followed, from 0 to 1."""

    selection: float
    """In its choice among assets."""
    timing: float
    """In its choice of how much to invest."""


class Aim(NamedTuple):
    weights: Tensor
    """(..., assets)"""
    rate: Tensor
    """(..., 1) the share of each holding that is sold to buy the aim."""
    exposure_rate: Tensor
    """(..., 1) the share of the gap in the total invested that is closed."""


def aim_of(action: Tensor, seen: Observation, trust: Trust) -> Aim:
    """The prior, tilted by the scores and scaled by the exposure, each as far as it is trusted."""
    scores, (exposure, rate) = action[..., :-2], action[..., -2:].sigmoid().chunk(2, -1)
    mix = (trust.selection * scores + seen.prior.clamp(min=1e-30).log()).softmax(-1) * seen.usable
    total = seen.prior.sum(-1, keepdim=True) * (1 - trust.timing * (1 - exposure))
    untrusted = torch.ones_like(rate)
    return Aim(mix * total, rate if trust.selection else untrusted, rate if trust.timing else untrusted)


def approach(aim: Aim, holdings: Tensor) -> Tensor:
    """The target: part of the way from the holdings to the aim, or from all cash the whole way."""
    invested, wanted = holdings.sum(-1, keepdim=True), aim.weights.sum(-1, keepdim=True)
    total = torch.where(invested > TINY, invested.lerp(wanted, aim.exposure_rate), wanted)
    kept = (1 - aim.rate) * (total / invested.clamp(min=TINY)).clamp(max=1)
    return kept * holdings + aim.weights * ((total - kept * invested).clamp(min=0) / wanted.clamp(min=TINY))
