"""Soft actor-critic (Haarnoja et al., 2018): off-policy, with two critics and a tuned temperature."""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from trimtab_models.agents.neural.agent import NeuralAgent
from trimtab_models.agents.neural.arena import Arena
from trimtab_models.agents.neural.network import approach
from trimtab_models.agents.neural.observation import Observation
from trimtab_models.agents.neural.rollout import ActorCritic, ActorCriticSettings, Rollout, critic_loss, opinions
from trimtab_models.agents.neural.trainer import NeuralOptions


@dataclass(frozen=True)
class SacSettings(ActorCriticSettings):
    updates: int = 200
    learning_rate: float = 0.015
    discount: float = 0.8
    steps_per_rollout: int = 3
    memory: int = 32
    """Rollouts kept for replay."""
    replay_share: float = 0.7
    """Transitions in a batch, for each one in a rollout."""
    follow_rate: float = 0.05
    """How fast the target critics follow the critics."""
    first_temperature: float = 0.01


class Transitions(NamedTuple):
    """(twins, folds, transitions, ...)"""

    rows: Tensor
    sharpe: Tensor
    held: Tensor
    target: Tensor
    reward: Tensor
    next_rows: Tensor
    next_sharpe: Tensor
    next_held: Tensor


class Memory:
    """The latest rollouts, in a ring that lives on the device."""

    def __init__(self, rollouts: int, device: torch.device) -> None:
        self.rollouts, self.parts = rollouts, list[Tensor]()
        self.added = torch.zeros(1, dtype=torch.long, device=device)

    def add(self, rollout: Rollout) -> None:
        now = (rollout.rows.expand_as(rollout.sharpe[..., 0]), rollout.sharpe, rollout.held, rollout.targets)
        parts = [*(part[:-1] for part in now), rollout.rewards, *(part[1:] for part in now[:3])]
        parts = [part.movedim(0, 2).flatten(2, 3)[:, :, None] for part in parts]
        self.parts = self.parts or [part.repeat_interleave(self.rollouts, 2) for part in parts]
        for kept, part in zip(self.parts, parts, strict=True):
            kept.index_copy_(2, self.added % self.rollouts, part)
        self.added += 1

    def sample(self, arena: Arena, share: float) -> Transitions:
        _, folds, _, each = self.parts[0].shape
        picks = arena.below(2**40, folds, int(share * each)) % (each * self.added.clamp(max=self.rollouts))
        index = (slice(None), torch.arange(folds, device=arena.device)[:, None], picks)
        return Transitions._make(part.flatten(2, 3)[index] for part in self.parts)


class SacTrainer(ActorCritic):
    settings: ClassVar[SacSettings] = SacSettings()
    critic_count = 2

    def __init__(self, arena: Arena, options: NeuralOptions) -> None:
        super().__init__(arena, options)
        settings, device = self.settings, arena.device
        self.followers = copy.deepcopy(self.critics).requires_grad_(False)
        self.memory = Memory(settings.memory, device)
        self.log_spread, self.log_temperature = (
            nn.Parameter(torch.full((settings.folds, 1, 1), math.log(first), device=device))
            for first in (settings.spread, settings.first_temperature)
        )
        self.actor_optimiser.param_groups[0]["params"] += [self.log_spread, self.log_temperature]

    def update(self) -> None:
        self.memory.add(self.roll_out(self.log_spread.detach().exp()))
        for _ in range(self.settings.steps_per_rollout):
            self.learn(self.memory.sample(self.arena, self.settings.replay_share))

    def learn(self, batch: Transitions) -> None:
        seen, next_seen = self.arena.seen.on_rows(batch.rows[:1]), self.arena.seen.on_rows(batch.next_rows[:1])
        # The entropy for each part of an action, less that of the spread that the temperature is tuned to keep.
        entropy, temperature = self.log_spread - math.log(self.settings.spread), self.log_temperature.detach().exp()
        with torch.no_grad():
            later = self.worth(self.followers, next_seen, batch.next_sharpe, batch.next_held) + temperature * entropy
            wanted = batch.reward[..., None] + self.settings.discount * later
        errors = opinions(self.critics, seen, batch.sharpe, batch.held, batch.target) - wanted
        self.descend(self.critic_optimiser, critic_loss(errors, twins=0))
        worth = self.worth(self.critics, seen, batch.sharpe, batch.held)
        self.ascend(worth + temperature * entropy - self.log_temperature * entropy.detach())
        with torch.no_grad():
            for follower, leader in zip(self.followers.parameters(), self.critics.parameters(), strict=True):
                follower.lerp_(leader, self.settings.follow_rate)

    def worth(self, critics: nn.ModuleList, seen: Observation, sharpe: Tensor, held: Tensor) -> Tensor:
        """The lower of the critics' values for an action drawn from the present policy."""
        action = self.actor(seen) + self.log_spread.exp() * self.noise_for(seen)
        target = approach(self.arena.aim(action, seen, self.trust), held)
        return opinions(critics, seen, sharpe, held, target).amin(-1, keepdim=True)


class Sac(NeuralAgent):
    """Soft actor-critic: learns what each trade is worth from replayed episodes, and follows that."""

    name = "sac"
    trainer = SacTrainer
