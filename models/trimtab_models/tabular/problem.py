"""The one problem type that every tabular solver takes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trimtab_models.errors import InputError

Array = NDArray[np.float64]
Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Problem:
    """A finite Markov decision process. A reward is a gain less a loss, and the ratio solvers keep the two apart."""

    transitions: Array
    """(states, actions, states) What a row lacks of 1 is the chance that the episode ends."""
    gains: Array
    """(states, actions, outcomes) The outcomes are equally likely."""
    losses: Array
    """(states, actions, outcomes)"""
    start: Array
    """(states,) the chance of starting in each."""
    discount: float = 1.0

    def __post_init__(self) -> None:
        if self.gains.ndim != 3 or not self.gains.size or self.losses.shape != self.gains.shape:
            raise InputError("gains and losses must both be (states, actions, outcomes)")
        states, actions = self.shape
        if self.transitions.shape != (states, actions, states) or self.start.shape != (states,):
            raise InputError(f"transitions must be {(states, actions, states)}, and start {(states,)}")
        for name in ("transitions", "gains", "losses", "start"):
            if not (np.isfinite(values := getattr(self, name)) & (values >= 0)).all():
                raise InputError(f"{name} must be finite and not negative")
        if self.transitions.sum(-1).max() > 1 + 1e-9 or abs(self.start.sum() - 1) > 1e-9:
            raise InputError("each row of transitions must sum to at most 1, and start to 1")
        if not 0 <= self.discount <= 1:
            raise InputError(f"the discount must be from 0 to 1, and is {self.discount:g}")

    @classmethod
    def of(cls, transitions: Array, rewards: Array, start: Array, discount: float = 1.0) -> "Problem":
        """From rewards (states, actions), or equally likely ones (states, actions, outcomes)."""
        rewards = np.atleast_3d(rewards)
        return cls(transitions, rewards.clip(min=0), (-rewards).clip(min=0), start, discount)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and actions."""
        return self.gains.shape[0], self.gains.shape[1]

    @cached_property
    def rewards(self) -> Array:
        """(states, actions) expected."""
        return np.asarray((self.gains - self.losses).mean(-1))

    def endless(self) -> "Problem":
        """As one run that starts again after each episode, reading the discount as the chance of going on."""
        going_on = self.discount * self.transitions
        ending = (1 - going_on.sum(-1, keepdims=True)).clip(min=0)
        return replace(self, transitions=going_on + ending * self.start, discount=1.0)

    def backup(self, values: Array) -> Array:
        """Action values (states, actions), given the values (states,) of where the actions lead."""
        return self.rewards + self.discount * self.transitions @ values


def soft_maximum(action_values: Array, beta: float, prior: Array | None = None) -> Array:
    """The free energy of (..., actions): their mean under the prior at beta 0, and their maximum at infinity.

    The prior is uniform unless given, and must be positive.
    """
    best = action_values.max(-1)
    if beta == np.inf:
        return np.asarray(best)
    weights = 1 / action_values.shape[-1] if prior is None else prior
    gaps = action_values - best[..., None]
    if beta == 0:
        return np.asarray(best + (weights * gaps).sum(-1))
    # Unlike a plain log-sum-exp, this keeps its digits as beta nears 0.
    return np.asarray(best + np.log1p((weights * np.expm1(beta * gaps)).sum(-1)) / beta)
