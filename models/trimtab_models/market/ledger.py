"""The one simulator: drift and settlement over any leading dimensions, for training and backtests alike.

Weights are (..., assets), as shares of the portfolio's value; the rest is cash. Because a target holds
after its fee, weights do not as a rule depend on fees, so only the weights run step by step and fees are
solved for all steps at once. Frozen assets, and whatever depends on the value, bring them into the loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab_models.market.costs import Costs, Tariff
from trimtab_models.market.terms import CAPITAL, Terms
from trimtab_models.prices.calendar import cash_levels
from trimtab_models.prices.panel import Panel

TINY = 1e-12


class Move(NamedTuple):
    """What one unit of each asset, and of cash, turns into over a stretch of rows."""

    gain: Tensor
    """(..., assets) its return less that of cash, whether it is still held or has turned into cash."""
    held: Tensor
    """(..., assets) the value that is still in the asset."""
    cash: Tensor
    """(..., 1)"""

    def at(self, step: int) -> "Move":
        return Move(self.gain[step], self.held[step], self.cash[step])


class Market:
    """A panel's returns and costs, resident on one device."""

    def __init__(
        self,
        panel: Panel,
        terms: Terms,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float64,
        write_off: bool = True,
    ) -> None:
        self.dtype = dtype
        self.tariff = Tariff(panel, terms, device, dtype)
        self.cash = torch.tensor(cash_levels(panel.dates, terms.cash_rate), device=device)[:, None]
        self.level = torch.tensor(np.nan_to_num(panel.growth, nan=1.0).cumprod(axis=0), device=device)
        self.priced = torch.tensor(panel.priced, device=device)
        gaps = (panel.last_priced >= 0) & ~panel.priced
        self.has_gaps = bool(gaps.any())
        # The first row from each row on at which a holding has gone unpriced too long, and turns into cash.
        written_off = np.where(gaps & ~panel.listed & write_off, np.arange(len(panel))[:, None], len(panel))
        self.exit = torch.tensor(np.minimum.accumulate(written_off[::-1], axis=0)[::-1].copy(), device=device)

    def move(self, start: Tensor, end: Tensor) -> Move:
        """From the close of rows `start` to the close of rows `end`, both (...)."""
        cash = self.cash[end] / self.cash[start]
        if self.has_gaps:
            exits, ends = self.exit[start], end[..., None]
            last = exits.minimum(ends)
            growth = self.level.gather(0, last.flatten(0, -2)).view(exits.shape) / self.level[start]
            held, growth = growth * (ends < exits), growth * self.cash[end] / self.cash[last, 0]
        else:
            held = growth = self.level[end] / self.level[start]
        return Move((growth - cash).to(self.dtype), held.to(self.dtype), cash.to(self.dtype))


@dataclass(frozen=True)
class Schedule:
    """When a run decides and fills."""

    decisions: Tensor
    """(steps, ...) rows whose closes each decision uses."""
    fills: Tensor
    """(steps, ...) rows at whose close each is filled."""
    pending: Tensor
    """(steps, ...) how many earlier decisions are still unfilled when each is taken."""
    most_pending: int

    @classmethod
    def on_rows(cls, decisions: Tensor, fills: Tensor, longest_delay: int | None = None) -> "Schedule":
        """Both ascend in their first dimension. Giving `longest_delay` spares a read from the device."""
        longest_delay = int((fills - decisions).max()) if longest_delay is None else longest_delay
        pending, most = torch.zeros_like(fills), max(0, longest_delay - 1)
        for back in range(1, most + 1):
            pending[back:] += fills[:-back] > decisions[back:]
        return cls(decisions, fills, pending, most)

    def of_run(self, run: int) -> "Schedule":
        """One of those in (steps, runs)."""
        return Schedule(
            self.decisions[:, run], self.fills[:, run].contiguous(), self.pending[:, run], self.most_pending
        )

    @property
    def anchors(self) -> Tensor:
        """(steps + 1, ...) rows at which weights are set: the start, then each fill."""
        return torch.cat([self.decisions[:1], self.fills])

    @property
    def last_anchors(self) -> Tensor:
        """(steps, ...) the latest anchor when each decision is taken."""
        step = torch.arange(len(self.fills), device=self.fills.device).view(-1, *[1] * (self.fills.dim() - 1))
        return self.anchors.gather(0, step - self.pending)


class Fill(NamedTuple):
    weights: Tensor
    """(..., assets) after the fee."""
    left: Tensor
    """(..., 1) the share of the value that the fee leaves."""


class Trades(NamedTuple):
    """A simulated run, fill by fill."""

    weights: Tensor
    """(steps + 1, ..., assets) at each of the schedule's anchors, after fees."""
    growth: Tensor
    """(steps, ...) value after each fill over value at the anchor before it."""
    traded: Tensor
    """(steps, ...) bought plus sold, as a share of the value before the fill."""
    left: Tensor
    """(steps, ...) value after each fill over value just before it."""


Decide = Callable[[int, Tensor, Tensor], Tensor]
"""From the step, and the weights and the value (..., 1) at its decision, to a target."""
Execute = Callable[[int, Tensor, Tensor, Tensor, Costs[Tensor], Tensor], Fill]
"""From the step, the arguments of `trade_around`, and the value (..., 1) before the fill, to what is filled."""


def drift(weights: Tensor, move: Move) -> tuple[Tensor, Tensor]:
    """The weights after a move, and the portfolio's growth (..., 1)."""
    growth = move.cash + (weights * move.gain).sum(-1, keepdim=True)
    return weights * move.held / growth, growth


def settle(before: Tensor, target: Tensor, costs: Costs[Tensor]) -> Tensor:
    """The share of value (..., 1) that is left after paying to trade from `before` to `target`.

    It solves left = 1 - sum(cost(|left * target - before|)) by Newton's method. The tangent at the solution
    needs no gradient of its own, so only the last step is recorded. `costs` are in units of the value.
    """

    def tangent(trades: Tensor) -> tuple[Tensor, Tensor | float]:
        slope, intercept = costs.tangent(trades.abs())
        return slope * trades.sign(), intercept

    def left_on(slope: Tensor, intercept: Tensor | float) -> Tensor:
        return (1 + (slope * before - intercept).sum(-1, keepdim=True)) / (1 + (slope * target).sum(-1, keepdim=True))

    with torch.no_grad():
        line = tangent(target - before)
        for _ in range(3 if before.dtype == torch.float64 else 1):
            line = tangent(left_on(*line) * target - before)
    return left_on(*line).clamp(min=TINY)


def trade_around(before: Tensor, target: Tensor, frozen: Tensor, costs: Costs[Tensor]) -> Fill:
    """A fill in which the frozen assets keep their value, and the rest pays the fee."""
    stuck = before * frozen
    free = (1 - stuck.sum(-1, keepdim=True)).clamp(min=TINY)
    wanted = target * ~frozen
    # A sale that cannot happen pays for nothing, so buying gives way before the target's cash does.
    room = (target.sum(-1, keepdim=True).clamp(max=1) - stuck.sum(-1, keepdim=True)).clamp(min=0)
    wanted = wanted * (room / wanted.sum(-1, keepdim=True).clamp(min=TINY)).clamp(max=1) / free
    spent = free * settle((before - stuck) / free, wanted, costs.in_units_of(free))
    left = 1 - free + spent
    return Fill((stuck + spent * wanted) / left, left)


def simulate(
    market: Market,
    schedule: Schedule,
    start: Tensor,
    targets: Tensor | Decide,
    capital: float = CAPITAL,
    execute: Execute | None = None,
    cost_factor: Tensor | None = None,
) -> Trades:
    """Trade from the weights `start`, worth `capital`, to `targets`: (steps, ..., assets), or a function.

    Given `execute`, each fill is its work, and the value is followed step by step, as a backtest needs.
    Without it, costs and decisions take the value to stay at `capital`, which suits a short episode.
    `cost_factor` (..., 1) multiplies every cost.
    """

    def costs_at(rows: Tensor, value: Tensor) -> Costs[Tensor]:
        costs = market.tariff.at(rows).in_units_of(value)
        return costs if cost_factor is None else costs.times(cost_factor)

    to_fill = market.move(schedule.anchors[:-1], schedule.fills)
    held, values, lefts = [start], [torch.full_like(start[..., :1], capital)], []
    if isinstance(targets, Tensor) and not (execute or market.has_gaps):
        weights = torch.cat([start[None], targets])
    else:
        to_decision = market.move(schedule.last_anchors, schedule.decisions)
        frozen = ~(market.priced[schedule.decisions] & market.priced[schedule.fills])
        for step in range(len(frozen)):
            if isinstance(targets, Tensor):
                target = targets[step]
            else:
                seen, growth = drift(_last_filled(held, schedule, step), to_decision.at(step))
                target = targets(step, seen, _last_filled(values, schedule, step) * growth if execute else values[0])
            if execute or market.has_gaps:
                before, growth = drift(held[-1], to_fill.at(step))
                value = values[-1] * growth if execute else values[0]
                trade = (before, target, frozen[step], costs_at(schedule.fills[step], value))
                target, left = execute(step, *trade, value) if execute else trade_around(*trade)
                lefts.append(left)
                values.append(value * left)
            held.append(target)
        weights = torch.stack(held)
    before, growth = drift(weights[:-1], to_fill)
    left = torch.stack(lefts) if lefts else settle(before, weights[1:], costs_at(schedule.fills, values[0]))
    return Trades(weights, (growth * left)[..., 0], (left * weights[1:] - before).abs().sum(-1), left[..., 0])


def mark(market: Market, schedule: Schedule, trades: Trades, rows: Tensor) -> tuple[Tensor, Tensor]:
    """One run's value (rows,), from 1, and weights (rows, assets), after each row's trades and fees."""
    filled = torch.searchsorted(schedule.fills, rows, right=True)
    weights, growth = drift(trades.weights[filled], market.move(schedule.anchors[filled], rows))
    at_anchors = torch.cat([trades.growth.new_ones(1), trades.growth.cumprod(0)])
    return at_anchors[filled] * growth[:, 0], weights


def _last_filled(by_anchor: list[Tensor], schedule: Schedule, step: int) -> Tensor:
    """What stood after the latest fill that this step's decision can have seen."""
    latest = by_anchor[-1]
    for back in range(1, min(step, schedule.most_pending) + 1):
        latest = torch.where(schedule.pending[step, ..., None] == back, by_anchor[-1 - back], latest)
    return latest
