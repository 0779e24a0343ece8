"""The Omega-ratio actor-critic (Suttle et al., 2021), with a threshold of what cash earns.

Omega is the long-run mean gain over the long-run mean loss. One critic follows each, with average rewards and
no discount, and the actor ascends the log of the ratio, which is free of scale.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from pydantic import Field

from trimtab_models.agents.neural.agent import NeuralAgent
from trimtab_models.agents.neural.arena import Arena
from trimtab_models.agents.neural.objectives import NORMAL_GAIN, gains_and_losses, log_omega_change, per_fold
from trimtab_models.agents.neural.rollout import ActorCritic, ActorCriticSettings, over_prior
from trimtab_models.agents.neural.trainer import NeuralOptions


class OmegaOptions(NeuralOptions):
    objective: Literal["omega"] = Field("omega", description="It has no other.")


@dataclass(frozen=True)
class OmegaSettings(ActorCriticSettings):
    updates: int = 300
    decay: float = 0.1
    discount: float = 1.0
    trace: float = 0.7
    mean_rate: float = 0.1
    """How fast the long-run means follow each batch."""


class OmegaTrainer(ActorCritic):
    settings: ClassVar[OmegaSettings] = OmegaSettings()
    critic_count = 2

    def __init__(self, arena: Arena, options: NeuralOptions) -> None:
        super().__init__(arena, options)
        # Of gains and losses, for the policy and for the prior.
        self.means, self.prior_means = torch.full(
            (2, 1, 1, self.settings.folds, 1, 2), NORMAL_GAIN, device=arena.device
        )

    def update(self) -> None:
        rollout = self.roll_out(self.settings.spread)
        parts = gains_and_losses(rollout.returns)
        self.means.lerp_(per_fold(parts[:, :2]), self.settings.mean_rate)
        self.prior_means.lerp_(per_fold(parts[:, 2:]), self.settings.mean_rate)
        advantages = self.learn_values(rollout, over_prior(parts) - (self.means - self.prior_means))
        self.ascend(self.log_likelihood(rollout) * log_omega_change(advantages, self.means))


class Omega(NeuralAgent):
    """An actor-critic that maximises gains over losses, with a critic for each."""

    name = "omega"
    trainer = OmegaTrainer
    options = OmegaOptions
