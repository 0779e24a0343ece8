"""The one simulator: drift and settlement over any leading dimensions, for training and backtests alike.

Weights are (..., assets), as shares of the portfolio's value; the rest is cash. Because a target holds
after its fee, weights do not depend on fees, so only the weights run step by step and fees are solved
for all steps at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab_models.market.projection import TINY
from trimtab_models.prices.panel import Panel


class Move(NamedTuple):
    """What one unit of each asset turns into over a stretch of rows. Both are (..., assets)."""

    gain: Tensor
    """Its return, whether it is still held or has turned into cash."""
    held: Tensor
    """The value that is still in the asset."""


class Market:
    """A panel's returns, resident on one device."""

    def __init__(self, panel: Panel, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float64) -> None:
        self.dtype = dtype
        self.level = torch.tensor(np.nan_to_num(panel.growth, nan=1.0).cumprod(axis=0), device=device)
        self.priced = torch.tensor(panel.priced, device=device)
        gaps = (panel.last_priced >= 0) & ~panel.priced
        self.has_gaps = bool(gaps.any())
        # The first row from each row on at which a holding has gone unpriced too long, and turns into cash.
        written_off = np.where(gaps & ~panel.listed, np.arange(len(panel))[:, None], len(panel))
        self.exit = torch.tensor(np.minimum.accumulate(written_off[::-1], axis=0)[::-1].copy(), device=device)

    def move(self, start: Tensor, end: Tensor) -> Move:
        """From the close of rows `start` to the close of rows `end`, both (...)."""
        if not self.has_gaps:
            growth = self.level[end] / self.level[start]
            return Move((growth - 1).to(self.dtype), growth.to(self.dtype))
        exits, ends = self.exit[start], end[..., None]
        reached = self.level.gather(0, exits.minimum(ends).flatten(0, -2)).view(exits.shape)
        growth = reached / self.level[start]
        return Move((growth - 1).to(self.dtype), (growth * (ends < exits)).to(self.dtype))


@dataclass(frozen=True)
class Schedule:
    """When a run decides and fills."""

    decisions: Tensor
    """(steps, ...) rows whose closes each decision uses."""
    fills: Tensor
    """(steps, ...) rows at whose close each is filled."""
    filled_before: Sequence[int]
    """How many earlier decisions have been filled when each is taken."""

    @classmethod
    def on_rows(cls, decisions: Tensor, fills: Tensor) -> "Schedule":
        """One run, deciding and filling on these ascending rows."""
        filled = torch.searchsorted(fills, decisions, right=True).minimum(torch.arange(len(decisions)))
        return cls(decisions, fills, filled.tolist())

    @classmethod
    def episodes(cls, starts: Tensor, steps: int, stride: int, delay: int) -> "Schedule":
        """Runs from rows `starts` (...), each deciding every `stride` rows."""
        decisions = starts + stride * torch.arange(steps, device=starts.device).view(-1, *[1] * starts.dim())
        pending = max(0, delay - 1) // stride
        return cls(decisions, decisions + delay, [max(0, step - pending) for step in range(steps)])

    @property
    def anchors(self) -> Tensor:
        """(steps + 1, ...) rows at which weights are set: the start, then each fill."""
        return torch.cat([self.decisions[:1], self.fills])


class Trades(NamedTuple):
    """A simulated run, fill by fill."""

    weights: Tensor
    """(steps + 1, ..., assets) at each of the schedule's anchors, after fees."""
    growth: Tensor
    """(steps, ...) value after each fill over value at the anchor before it."""
    traded: Tensor
    """(steps, ...) bought plus sold, as a share of the value before the fill."""


def drift(weights: Tensor, move: Move) -> tuple[Tensor, Tensor]:
    """The weights after a move, and the portfolio's growth (..., 1)."""
    growth = 1 + (weights * move.gain).sum(-1, keepdim=True)
    return weights * move.held / growth, growth


def settle(before: Tensor, target: Tensor, fee: float) -> Tensor:
    """The share of value (..., 1) that is left after paying to trade from `before` to `target`.

    It solves left = 1 - fee * sum|left * target - before|. That is linear once it is known which assets
    are bought and which sold, so Newton's method only has to find the sides, and they need no gradient.
    """

    def left_with(sides: Tensor) -> Tensor:
        return (1 + fee * (sides * before).sum(-1, keepdim=True)) / (1 + fee * (sides * target).sum(-1, keepdim=True))

    with torch.no_grad():
        sides = (target - before).sign()
        for _ in range(3):
            sides = (left_with(sides) * target - before).sign()
    return left_with(sides)


def trade_around(before: Tensor, target: Tensor, frozen: Tensor, fee: float) -> Tensor:
    """The weights after a fill in which the frozen assets keep their value, and the rest pays the fee."""
    stuck = before * frozen
    free = (1 - stuck.sum(-1, keepdim=True)).clamp(min=TINY)
    wanted = target * ~frozen
    # A sale that cannot happen pays for nothing, so buying gives way before the target's cash does.
    room = (target.sum(-1, keepdim=True) - stuck.sum(-1, keepdim=True)).clamp(min=0)
    wanted = wanted * (room / wanted.sum(-1, keepdim=True).clamp(min=TINY)).clamp(max=1) / free
    left = free * settle((before - stuck) / free, wanted, fee)
    return (stuck + left * wanted) / (1 - free + left)


def simulate(
    market: Market, schedule: Schedule, start: Tensor, targets: Tensor | Callable[[int, Tensor], Tensor], fee: float
) -> Trades:
    """Trade from the weights `start`.

    `targets` is either (steps, ..., assets), or a function of the step and the weights at its decision.
    """
    anchors = schedule.anchors
    to_fill = market.move(anchors[:-1], schedule.fills)
    if isinstance(targets, Tensor) and not market.has_gaps:
        weights = torch.cat([start[None], targets])
    else:
        rows = anchors.unbind()
        to_decision = market.move(torch.stack([rows[filled] for filled in schedule.filled_before]), schedule.decisions)
        frozen = ~(market.priced[schedule.decisions] & market.priced[schedule.fills])
        held = [start]
        for step, filled in enumerate(schedule.filled_before):
            if isinstance(targets, Tensor):
                target = targets[step]
            else:
                target = targets(step, drift(held[filled], _at(to_decision, step))[0])
            if market.has_gaps:
                target = trade_around(drift(held[-1], _at(to_fill, step))[0], target, frozen[step], fee)
            held.append(target)
        weights = torch.stack(held)
    before, growth = drift(weights[:-1], to_fill)
    left = settle(before, weights[1:], fee)
    return Trades(weights, (growth * left)[..., 0], (left * weights[1:] - before).abs().sum(-1))


def mark(market: Market, schedule: Schedule, trades: Trades, rows: Tensor) -> tuple[Tensor, Tensor]:
    """One run's value (rows,), from 1, and weights (rows, assets), after each row's trades and fees."""
    filled = torch.searchsorted(schedule.fills, rows, right=True)
    weights, growth = drift(trades.weights[filled], market.move(schedule.anchors[filled], rows))
    at_anchors = torch.cat([trades.growth.new_ones(1), trades.growth.cumprod(0)])
    return at_anchors[filled] * growth[:, 0], weights


def _at(move: Move, step: int) -> Move:
    return Move(move.gain[step], move.held[step])
