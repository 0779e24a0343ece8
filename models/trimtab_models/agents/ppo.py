"""Proximal policy optimisation (Schulman et al., 2017)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from trimtab_models.agents.neural.agent import NeuralAgent
from trimtab_models.agents.neural.rollout import ActorCritic, ActorCriticSettings


@dataclass(frozen=True)
class PpoSettings(ActorCriticSettings):
    updates: int = 300
    learning_rate: float = 0.015
    epochs: int = 3
    clip: float = 0.2


class PpoTrainer(ActorCritic):
    settings: ClassVar[PpoSettings] = PpoSettings()

    def update(self) -> None:
        rollout = self.roll_out(self.settings.spread)
        advantages = self.learn_values(rollout, rollout.rewards[..., None])[..., 0]
        # Clipping undoes the cancelling of what twins share, so each is measured against the pair's mean.
        advantages = advantages - advantages.mean(1, keepdim=True)
        drawn_with = -rollout.noise[:-1].square().sum(-1) / 2
        for _ in range(self.settings.epochs):
            self.ascend(surrogate(self.log_likelihood(rollout) - drawn_with, advantages, self.settings.clip))


def surrogate(log_ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Nothing is gained by making an action more than `clip` likelier, or less likely, than when it was drawn."""
    ratio = log_ratio.clamp(max=5).exp()
    return torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


class Ppo(NeuralAgent):
    """Proximal policy optimisation: several clipped steps on each batch."""

    name = "ppo"
    trainer = PpoTrainer
