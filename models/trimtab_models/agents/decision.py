"""From a policy's wish to a target within the mandate. Backtests and live proposals both decide here."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from trimtab_models.agents.policy import Policy, Prepared
from trimtab_models.errors import InputError, some
from trimtab_models.market.bounds import equal_weights
from trimtab_models.market.ledger import TINY
from trimtab_models.market.projection import Limits, Size
from trimtab_models.prices.panel import Panel, too_many_missing


class Fault(IntEnum):
    """Why a decision fell back to equal weight."""

    NONE = 0
    MISSING_INPUTS = 1
    INPUTS_OUT_OF_RANGE = 2
    INVALID_OUTPUT = 3
    MISSING_SIGNAL = 4


class Situation(NamedTuple):
    """What is known at each of a batch of decisions, holdings aside."""

    prepared: Prepared
    priced: Tensor
    """(decisions, assets)"""
    fault: Tensor
    """(decisions,) what is already wrong with the inputs."""

    def at(self, decision: int) -> "Situation":
        return Situation(self.prepared.at(decision), self.priced[decision], self.fault[decision])


class Decision(NamedTuple):
    target: Tensor
    """(..., assets) shares of the whole portfolio."""
    fault: Tensor
    """(...) a `Fault` for each."""


def observe(policy: Policy, history: Panel, rows: Tensor) -> Situation:
    """Prepare the decisions on ascending `rows`. Inputs are missing when half the listed assets are unusable."""
    prepared = policy.prepare(history, rows)
    fault = torch.zeros(len(rows), dtype=torch.long)
    if policy.needs_history:
        fault[prepared.unfamiliar.any(-1)] = Fault.INPUTS_OUT_OF_RANGE
        if prepared.lacking is not None:
            fault[prepared.lacking.any(-1)] = Fault.MISSING_SIGNAL
        listed, usable = torch.from_numpy(history.listed)[rows].sum(-1), prepared.usable.sum(-1)
        fault[too_many_missing(listed - usable, listed) | (usable == 0)] = Fault.MISSING_INPUTS
    return Situation(prepared, torch.from_numpy(history.priced)[rows], fault)


def require_suited(policy: Policy, history: Panel) -> None:
    """Refuse prices on which a policy could only ever fall back: it lacks a signal, or has bars of another length."""
    if lacking := sorted(set(policy.signals) - set(history.signals)):
        raise InputError(f"the model reads signals that these prices lack: {some(lacking)}")
    policy.prepare(history, torch.tensor([len(history) - 1]))


def decide(policy: Policy, situation: Situation, holdings: Tensor, limits: Limits, size: Size) -> Decision:
    """The policy's target for these weights (..., assets), or equal weight where there is a fault."""
    prepared, priced, fault = situation
    placeable = holdings * prepared.usable
    budget = limits.set_aside(holdings, prepared.usable, priced)[1]
    wish = policy.act(prepared, placeable / budget.maximum(placeable.sum(-1, keepdim=True)).clamp(min=TINY))
    if wish.shape != holdings.shape:
        wish = torch.full_like(holdings, torch.nan)
    total = wish.sum(-1, keepdim=True)
    # Every comparison with NaN is false, so NaN is invalid.
    valid = ((wish >= 0) & (wish <= prepared.usable + 1e-9 * prepared.usable) & (total <= 1 + 1e-6)).all(-1)
    fault = fault.where(valid | (fault > 0), Fault.INVALID_OUTPUT)
    sound = (fault == 0)[..., None]
    wish = torch.where(sound, wish / total.clamp(min=1), equal_weights(priced))
    return Decision(limits.project(wish, holdings, prepared.usable.where(sound, priced), priced, size), fault)
