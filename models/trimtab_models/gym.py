"""A Gymnasium environment over Trimtab's ledger, for training with other libraries. It needs the `gym` extra."""

from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trimtab_models.agents.features import FeatureSet
from trimtab_models.agents.neural.observation import LARGEST_INPUT, observation_of
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.ledger import Market, drift
from trimtab_models.market.projection import Limits, Size
from trimtab_models.prices.calendar import require_one_rhythm
from trimtab_models.prices.panel import Panel

Vector = NDArray[np.float32]


class PortfolioEnv(gymnasium.Env[Vector, Vector]):
    """One step is one decision. It is filled, charged and held to the mandate exactly as in a backtest.

    An observation is each asset's features less their mean over assets, then that mean, the weights held, and
    which assets are usable. An action has a number from -1 to 1 for each asset and then one for cash: the
    wanted weights are in proportion to the action plus 1. The reward is the log return up to the next decision.
    """

    def __init__(self, panel: Panel, training: Training | None = None, steps: int | None = None) -> None:
        """An episode starts in cash: at a random decision if it has `steps`, else at the first, running to the last."""
        training = training or Training()
        require_feasible(training.mandate, panel.symbols)
        training.terms.require_known(panel.symbols)
        require_one_rhythm(panel.dates)
        self.panel, self.capital = panel, training.capital
        self.market, self.limits = (
            Market(panel, training.terms),
            Limits(training.mandate, panel.symbols, training.terms),
        )
        features = FeatureSet.for_training(panel, with_path=False, manages_volatility=False)
        self.rows, self.fills = torch.tensor(
            panel.schedule(training.terms.rebalance, training.terms.delay, features.warm_up)
        )
        self.steps = len(self.rows) - 1 if steps is None else steps
        if not 0 < self.steps < len(self.rows):
            raise InputError(f"these prices allow episodes of 1 to {max(0, len(self.rows) - 1)} steps")
        self.seen = observation_of(features.compute(panel, self.rows))
        self._start(0)
        self.action_space = gymnasium.spaces.Box(-1, 1, (len(panel.symbols) + 1,))
        self.observation_space = gymnasium.spaces.Box(-LARGEST_INPUT, LARGEST_INPUT, self._observation().shape)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self._start(int(self.np_random.integers(len(self.rows) - self.steps)))
        return self._observation(), self._info()

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if self.now >= self.end:
            raise InputError("the episode is over: call reset")
        if np.shape(action) != self.action_space.shape or not np.isfinite(action).all():
            raise InputError(f"an action is {len(self.panel.symbols) + 1} finite numbers")
        usable, opening = self.seen.usable[self.now], float(self.value)
        shares = torch.tensor(action).double().clamp(-1, 1) + 1
        wish = shares[:-1] * usable / (shares[:-1] @ usable.double() + shares[-1]).clamp(min=1e-12)
        priced = self.market.priced[self.row]
        self.unfilled.append((self.now, self.limits.project(wish, self.weights, usable, priced, self._size(self.now))))
        self.now += 1
        while self.unfilled and self.fills[self.unfilled[0][0]] <= self.rows[self.now]:
            self._fill(*self.unfilled.pop(0))
        self._drift_to(self.rows[self.now])
        return (
            self._observation(),
            float(np.log(float(self.value) / opening)),
            False,
            self.now >= self.end,
            self._info(),
        )

    def _start(self, decision: int) -> None:
        self.now, self.end, self.row = decision, decision + self.steps, self.rows[decision]
        self.weights = torch.zeros(len(self.panel.symbols)).double()
        self.value = self.weights.new_full((1,), self.capital)
        self.unfilled: list[tuple[int, Tensor]] = []

    def _fill(self, decision: int, target: Tensor) -> None:
        self._drift_to(self.fills[decision])
        frozen = ~(self.market.priced[self.rows[decision]] & self.market.priced[self.row])
        costs = self.market.tariff.at(self.row).in_units_of(self.value)
        self.weights, left = self.limits.fill(self.weights, target, frozen, costs, self._size(decision))
        self.value = self.value * left

    def _drift_to(self, row: Tensor) -> None:
        weights, growth = drift(self.weights, self.market.move(self.row[None], row[None]).at(0))
        self.weights, self.value, self.row = weights, self.value * growth, row

    def _size(self, decision: int) -> Size:
        return Size(float(self.value), self.market.tariff.capacity_at(self.rows[decision]))

    def _observation(self) -> Vector:
        seen = self.seen.at(self.now)
        return torch.cat([seen.own.flatten(), seen.pooled.flatten(), self.weights, seen.usable]).float().numpy()

    def _info(self) -> dict[str, Any]:
        return {"date": self.panel.day(int(self.row)), "value": float(self.value)}
