"""Features in the form that the networks take."""

from typing import NamedTuple

import torch
from torch import Tensor

from trimtab_models.agents.features import Features
from trimtab_models.market.bounds import equal_weights

LARGEST_INPUT = 5


class Observation(NamedTuple):
    """All have the same leading dimensions."""

    own: Tensor
    """(..., assets, inputs) each asset's features less their mean over assets."""
    pooled: Tensor
    """(..., 1, inputs - 1) that mean, without the level of volatility."""
    path: Tensor
    """(..., assets, steps) recent returns, less their mean over assets."""
    usable: Tensor
    """(..., assets)"""
    prior: Tensor
    """(..., assets) the weights to hold when nothing has been learned."""

    def at(self, index: int | slice) -> "Observation":
        return Observation._make(part[index] for part in self)

    def on_rows(self, rows: Tensor) -> "Observation":
        return Observation._make(torch.unflatten(part.index_select(0, rows.flatten()), 0, rows.shape) for part in self)

    def to(self, device: torch.device, dtype: torch.dtype) -> "Observation":
        return Observation._make(part.to(device, dtype if part.is_floating_point() else None) for part in self)


def observation_of(features: Features) -> Observation:
    shares = equal_weights(features.usable)[..., None]

    def split(values: Tensor) -> tuple[Tensor, Tensor]:
        mean = (values * shares).sum(-2, keepdim=True)
        return (values - mean).clamp(-LARGEST_INPUT, LARGEST_INPUT) * features.usable[..., None], mean

    scaled, log_volatility = features.values[..., :-2].clamp(-LARGEST_INPUT, LARGEST_INPUT), features.values[..., -2:-1]
    own, pooled = split(torch.cat([scaled, log_volatility], -1))
    return Observation(
        own, pooled[..., :-1], split(features.path)[0], features.usable, shares[..., 0] * features.exposure
    )
