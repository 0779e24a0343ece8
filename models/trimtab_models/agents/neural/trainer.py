"""The loop that trains every fold's actor in one batch, and the held-back test of what they learned."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from trimtab_models.agents.devices import replayed
from trimtab_models.agents.neural.arena import Arena, ArenaSettings, Episodes
from trimtab_models.agents.neural.encoders import EncoderName, Layers
from trimtab_models.agents.neural.network import Actor, Trust
from trimtab_models.agents.neural.objectives import OBJECTIVES, Context, Moments, ObjectiveName
from trimtab_models.agents.policy import Options
from trimtab_models.progress import Progress

STEPS_AT_ONCE = 32
CHECKPOINTS = 20


class NeuralOptions(Options):
    encoder: EncoderName = Field("mlp", description="How the network reads each asset.")
    objective: ObjectiveName = Field("differential-sharpe", description="What training maximises, after costs.")
    prior: Literal["volatility-managed", "equal-weight"] = Field(
        "volatility-managed", description="What it starts from, and holds if it learns nothing."
    )
    timing: bool | None = Field(
        None, description="Whether it learns when to hold cash. By default, only with signals or a single asset."
    )
    updates: int | None = Field(None, ge=1, le=100_000, description="Batches to train on, in place of the agent's own.")


@dataclass(frozen=True)
class Settings(ArenaSettings):
    hidden: int = 8
    updates: int = 120
    learning_rate: float = 0.03
    sharpe: float = 1.0
    """The yearly Sharpe ratio at which mean-variance and CVaR price risk."""
    decay: float = 0.03
    hidden_decay: float = 0.3
    doubt: float = 2.0
    """The held-back t statistic up to which the network is ignored."""
    belief: float = 3.5
    """The held-back t statistic from which it is followed in full."""


class Trainer(ABC):
    """A subclass is one algorithm. Its `update` must suit `devices.replayed`."""

    settings: ClassVar[Settings] = Settings()

    def __init__(self, arena: Arena, options: NeuralOptions) -> None:
        self.arena, self.options, self.rates = arena, options, list[tuple[Tensor, float]]()
        self.trust = Trust(selection=1, timing=bool(options.timing))
        generator = torch.Generator().manual_seed(arena.training.seed)
        self.layers = Layers(self.settings.folds, arena.seen.own.shape[-1], self.settings.hidden, generator)
        self.actor = Actor(self.layers, options.encoder).to(arena.device)
        self.actor_optimiser = self.optimiser(self.actor.parameters(), self.settings.learning_rate)

    @abstractmethod
    def update(self) -> None:
        """Draw a batch, and learn from it."""

    def optimiser(self, parameters: Iterable[nn.Parameter], learning_rate: float) -> torch.optim.Optimizer:
        """Its rate falls to nothing over the training."""
        rate = torch.tensor(learning_rate, device=self.arena.device)
        self.rates.append((rate, learning_rate))
        return torch.optim.Adam(parameters, rate, fused=True, capturable=self.arena.device.type == "cuda")

    def descend(self, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])  # type: ignore[no-untyped-call]
        optimiser.step()

    def ascend(self, rewards: Tensor) -> None:
        """Improve the actor's mean reward. In yearly units, the weight decay means the same on any schedule."""
        gain = rewards.mean() * self.settings.folds * self.arena.per_year**0.5
        self.descend(self.actor_optimiser, self.actor.penalty(self.settings.decay, self.settings.hidden_decay) - gain)

    def rewards(self, episodes: Episodes, returns: Tensor) -> tuple[Tensor, Moments]:
        """The objective's reward for each return, and its state before each decision."""
        returns = returns / self.arena.risk
        moments = Moments._make(self.arena.moments[:, episodes.schedule.decisions[0]]).along(returns)
        price = self.settings.sharpe / self.arena.per_year**0.5
        context = Context(Moments._make(part[:-1] for part in moments), self.arena.risk, price)
        return OBJECTIVES[self.options.objective](returns, context), moments

    def train(self, progress: Progress) -> dict[int, float]:
        """Gives the learning curve, which is only watched: it steers nothing."""
        update, updates = replayed(self.update, self.arena.generator), self.options.updates or self.settings.updates
        sample = self.arena.held_back_sample()
        prior, curve = self._sharpe(sample, Trust(0, 0)), {0: self._sharpe(sample, self.trust)}
        for done in range(updates):
            for rate, first in self.rates:
                rate.fill_(first * (1 - done / updates))
            update()
            if (done + 1) * CHECKPOINTS // updates > done * CHECKPOINTS // updates:
                curve[done + 1] = self._sharpe(sample, self.trust)
            progress((done + 1) / updates)
        return {done: round(float(sharpe - prior), 4) for done, sharpe in curve.items()}

    @torch.no_grad()
    def _sharpe(self, episodes: Episodes, trust: Trust) -> Tensor:
        returns = self.arena.play(episodes, self.arena.aim(self.actor(episodes.seen), episodes.seen, trust)).returns
        sharpe: Tensor = returns.mean() / returns.std().clamp(min=1e-6) * self.arena.per_year**0.5
        return sharpe

    @torch.no_grad()
    def judge(self) -> tuple[Trust, Trust]:
        """The trust earned on held-back blocks, and its t statistics: selection first, and timing on top of that."""
        episodes, settings = self.arena.held_back(), self.settings
        starts = range(0, len(episodes.seen.own), STEPS_AT_ONCE)
        actions = torch.cat([self.actor(episodes.seen.at(slice(start, start + STEPS_AT_ONCE))) for start in starts])

        @cache
        def returns(selection: float, timing: float) -> Tensor:
            aim = self.arena.aim(actions, episodes.seen, Trust(selection, timing))
            return self.arena.play(episodes, aim).returns.flatten(0, 2).double().cpu()

        def trusted(t: float) -> float:
            return min(1.0, max(0.0, (t - settings.doubt) / (settings.belief - settings.doubt)))

        selection = alpha_t(returns(1, 0), returns(0, 0))
        timing = alpha_t(returns(trusted(selection), 1), returns(trusted(selection), 0)) if self.trust.timing else 0.0
        return Trust(trusted(selection), trusted(timing)), Trust(selection, timing)


def alpha_t(returns: Tensor, baseline: Tensor) -> float:
    """The t statistic of the mean return that exposure to the baseline does not explain.

    Both are (periods, phases). The phases overlap, so they sharpen the estimate and do not count as more periods.
    """
    centred = baseline - baseline.mean()
    alpha = returns - (centred * returns).mean() / centred.square().mean().clamp(min=1e-18) * baseline
    # The beta is an estimate too, which matters when the baseline's own Sharpe ratio is high.
    variance = alpha.var() * (1 + baseline.mean().square() / baseline.var().clamp(min=1e-12)) / len(alpha)
    t = float(alpha.mean() / variance.clamp(min=1e-12 / len(alpha)).sqrt())
    if not math.isfinite(t):
        raise ArithmeticError("training diverged")
    return t
