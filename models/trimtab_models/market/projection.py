"""Turns the weights that a policy wants into the nearest that the mandate allows.

Weights are (..., assets) and leave the rest in cash. Masks have the same shape.
"""

import torch
from torch import Tensor

from trimtab_models.market.ledger import TINY
from trimtab_models.market.mandate import Mandate


def equal_weights(among: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
    return among.to(dtype) / among.sum(-1, keepdim=True).clamp(min=1)


def cap_weights(weights: Tensor, among: Tensor, cap: Tensor | float, total: Tensor | float) -> Tensor:
    """The Euclidean projection onto weights of at most `cap` that sum to `total`, or as near as the cap allows.

    `weights` must be zero outside `among` and sum to no more than `total`. The answer is
    min(cap, weights + shift). Capping the k largest bounds the shift from below for every k, and the
    right k attains the bound, so the shift is the largest of them. Differentiable, with fixed shapes.
    """
    ranked = weights.sort(-1, descending=True).values
    capped = torch.arange(weights.shape[-1], device=weights.device, dtype=weights.dtype)
    free = among.sum(-1, keepdim=True) - capped
    uncapped_sum = ranked.flip(-1).cumsum(-1).flip(-1)
    shifts = (total - capped * cap - uncapped_sum) / free.clamp(min=1)
    shift = (shifts * (free > 0)).amax(-1, keepdim=True).clamp(min=0)
    return (weights + shift).clamp(max=cap) * among


def set_aside(holdings: Tensor, usable: Tensor, priced: Tensor, mandate: Mandate) -> tuple[Tensor, Tensor]:
    """The weights that are out of the policy's hands, and the budget (..., 1) left for it.

    An asset without a price is frozen. One that the policy cannot judge is kept, and only trimmed to the limits.
    """
    frozen = holdings * ~priced
    room = (1 - mandate.min_cash - frozen.sum(-1, keepdim=True)).clamp(min=0)
    kept = holdings.clamp(max=mandate.cap) * (priced & ~usable)
    kept = kept * (room / kept.sum(-1, keepdim=True).clamp(min=TINY)).clamp(max=1)
    return frozen + kept, (room - kept.sum(-1, keepdim=True)).clamp(min=0)


def project(wish: Tensor, holdings: Tensor, usable: Tensor, priced: Tensor, mandate: Mandate) -> Tensor:
    """The portfolio's target, where `wish` divides the budget among the usable assets."""
    aside, budget = set_aside(holdings, usable, priced, mandate)
    wanted = wish * budget
    least = 1 - mandate.max_cash - aside.sum(-1, keepdim=True)
    return aside + cap_weights(wanted, usable, mandate.cap, wanted.sum(-1, keepdim=True).maximum(least))
