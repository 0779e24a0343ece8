"""Experience drawn from a problem, by many walkers at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trimtab_models.errors import InputError
from trimtab_models.tabular.problem import Array, Indices, Problem


@dataclass(frozen=True)
class Sampling:
    steps: int = 2000
    walkers: int = 64
    """They step side by side, and what they meet in one step makes one update."""
    seed: int = 0
    exploration: float = 0.1
    """For temporal differences: the chance of a random action, to which it falls from 1 by half way."""
    decay: float = 0.8
    """An action value's nth update has the step size n ** -decay."""

    def __post_init__(self) -> None:
        if min(self.steps, self.walkers) < 1 or not (0 <= self.exploration <= 1 and 0 <= self.decay <= 1):
            raise InputError("steps and walkers must be at least 1, and exploration and decay from 0 to 1")


class Step(NamedTuple):
    gains: Array
    losses: Array
    states: Indices
    """Where the walker is now: at a new start, if its episode ended."""
    going_on: Array
    """0 if its episode ended, else 1."""


class Sampler:
    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.rng = problem, np.random.default_rng(seed)
        states, actions = problem.shape
        ending = (1 - problem.transitions.sum(-1, keepdims=True)).clip(min=0)
        chances = np.concatenate([problem.transitions, ending * problem.start], -1).reshape(states * actions, -1)
        # Row i's cumulative chances run from i to i + 1, so one binary search serves every walker.
        edges = chances.cumsum(-1)
        self.edges = (edges / edges[:, -1:] + np.arange(len(edges))[:, None]).ravel()

    def starts(self, walkers: int) -> Indices:
        """Spread evenly over the start's distribution."""
        return np.searchsorted(self.problem.start.cumsum(), (np.arange(walkers) + 0.5) / walkers)

    def step(self, states: Indices, actions: Indices) -> Step:
        """For (..., walkers). Entries that share a walker share its luck."""
        walkers = states.shape[-1]
        count, width, outcomes = self.problem.gains.shape
        met = states, actions, self.rng.integers(outcomes, size=walkers)
        draws = states * width + actions + self.rng.uniform(1e-9, 1 - 1e-9, walkers)
        ended, reached = np.divmod(np.searchsorted(self.edges, draws) % (2 * count), count)
        return Step(self.problem.gains[met], self.problem.losses[met], reached, 1.0 - ended)
