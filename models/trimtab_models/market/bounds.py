"""The smooth part of a mandate: differentiable, batched and of fixed shape, so that training can obey it.

Weights are (..., assets) and leave the rest in cash. Masks have the same shape.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from trimtab_models.market.mandate import Mandate

GROUP_ROUNDS = 3


def equal_weights(among: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
    return among.to(dtype) / among.sum(-1, keepdim=True).clamp(min=1)


def share_moved(gaps: Any) -> Any:
    """The share (...) of a portfolio that is placed differently, cash included, given the gaps in its weights."""
    return (abs(gaps).sum(-1) + abs(gaps.sum(-1))) / 2


def fit_box(weights: Tensor, low: Tensor, high: Tensor, total: Tensor) -> Tensor:
    """The Euclidean projection onto weights from `low` to `high` that sum to `total` (..., 1), or as near as they can.

    The answer is clamp(weights + shift). Its sum is piecewise linear in the shift, with a bend wherever an
    asset leaves `low` or reaches `high`, so sorting the bends finds the shift exactly.
    """
    bends, order = torch.cat([low - weights, high - weights], -1).sort(dim=-1, stable=True)
    moving = (1 - 2 * (order >= weights.shape[-1]).to(weights.dtype)).cumsum(-1)
    gains = (moving[..., :-1] * bends.diff()).cumsum(-1)
    sums = low.sum(-1, keepdim=True) + torch.nn.functional.pad(gains, (1, 0))
    last = ((sums <= total).sum(-1, keepdim=True) - 1).clamp(min=0)
    shift = bends.gather(-1, last) + (total - sums.gather(-1, last)) / moving.gather(-1, last).clamp(min=1)
    return (weights + shift).clamp(low, high)


class SmoothLimits:
    """Bounds, the restricted list and the cash range exactly, and groups nearly."""

    def __init__(
        self,
        mandate: Mandate,
        symbols: Sequence[str],
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float64,
    ) -> None:
        def tensor(values: object) -> Tensor:
            return torch.tensor(values, device=device, dtype=dtype)

        caps = [0.0 if symbol in mandate.restricted else mandate.cap_of(symbol) for symbol in symbols]
        self.high, self.low = tensor(caps), tensor(list(map(mandate.floor_of, symbols)))
        self.least, self.most = 1 - mandate.max_cash, 1 - mandate.min_cash
        groups = mandate.groups.values()
        self.members = tensor([[symbol in group.symbols for symbol in symbols] for group in groups])
        self.floors, self.caps = tensor([group.min for group in groups]), tensor([group.max for group in groups])
        self.binds = bool(groups or self.least or min(caps) < 1 or any(map(mandate.floor_of, symbols)))

    def __call__(self, wish: Tensor, among: Tensor) -> Tensor:
        """`wish` divides the money above the cash floor among the assets marked in `among`."""
        wanted = wish * self.most
        if not self.binds:
            return wanted
        high = self.high * among
        low, total = self.low.minimum(high), wanted.sum(-1, keepdim=True).clamp(min=self.least)
        total = total.maximum(low.sum(-1, keepdim=True))
        weights = fit_box(wanted, low, high, total)
        # Each round pins the groups that are out of range at their limit, and shares the rest out again.
        for _ in range(GROUP_ROUNDS if len(self.members) else 0):
            sums = weights @ self.members.T
            cut = (1 - self.caps / sums.clamp(min=1e-6)).clamp(min=0) * (sums > self.caps) @ self.members
            room = high - weights
            added = ((self.floors - sums).clamp(min=0) / (room @ self.members.T).clamp(min=1e-6)) @ self.members * room
            high = torch.where(cut > 0, (weights * (1 - cut)).clamp(low, high), high)
            low = torch.where(added > 0, (weights + added).minimum(high), low)
            weights = fit_box(weights, low, high, total)
        return weights * (self.most / weights.sum(-1, keepdim=True).clamp(min=self.most))
