"""The rollout that all actor-critics share: noisy actions, played on the ledger in one batch.

A return is mostly the market's noise, which no action caused. Two devices keep that out of the gradient, and
neither biases it. Each episode is played by twins whose noise is opposite. A third copy holds the prior, and
its reward is taken off theirs.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from trimtab_models.agents.neural.arena import Arena
from trimtab_models.agents.neural.network import Critic
from trimtab_models.agents.neural.observation import Observation
from trimtab_models.agents.neural.trainer import NeuralOptions, Settings, Trainer

CERTAIN = 20.0
"""A logit that stands for 1."""
SHARED_WEIGHT = 0.002


@dataclass(frozen=True)
class ActorCriticSettings(Settings):
    spread: float = 0.5
    """The standard deviation of the noise on each part of an action."""
    discount: float = 0.9
    trace: float = 0.8
    """Lambda, in generalised advantage estimation."""
    critic_rate: float = 0.01


class Rollout(NamedTuple):
    """(steps, 2, folds, episodes, ...), where the twins differ. The last step has no reward: it ends the others."""

    rows: Tensor
    seen: Observation
    sharpe: Tensor
    held: Tensor
    targets: Tensor
    noise: Tensor
    actions: Tensor
    returns: Tensor
    """With the prior's as a third, in units of its risk."""
    rewards: Tensor
    """Less the prior's."""


class ActorCritic(Trainer):
    settings: ClassVar[ActorCriticSettings] = ActorCriticSettings()
    critic_count: ClassVar[int] = 1

    def __init__(self, arena: Arena, options: NeuralOptions) -> None:
        super().__init__(arena, options)
        self.critics = nn.ModuleList(Critic(self.layers, options.encoder) for _ in range(self.critic_count))
        self.critic_optimiser = self.optimiser(self.critics.to(arena.device).parameters(), self.settings.critic_rate)

    @torch.no_grad()
    def roll_out(self, spread: Tensor | float) -> Rollout:
        episodes = self.arena.draw()
        mean = self.actor(episodes.seen)
        noise = self.noise_for(episodes.seen)
        noise = torch.cat([noise, -noise], 1)
        prior = pad(torch.zeros_like(mean[..., :-2]), (0, 2), value=CERTAIN)
        actions = torch.cat([mean + spread * noise, prior], 1)
        held, targets, returns = self.arena.play(episodes, self.arena.aim(actions, episodes.seen, self.trust))
        rewards, moments = self.rewards(episodes, returns)
        sharpe = (moments.mean / moments.variance.sqrt())[..., None]
        twins = (part[:, :2] for part in (sharpe, held, targets, noise, actions))
        rows = episodes.schedule.decisions
        return Rollout(rows, episodes.seen, *twins, returns / self.arena.risk, over_prior(rewards))  # type: ignore[call-arg]

    def noise_for(self, seen: Observation) -> Tensor:
        live = self._live(seen)
        return self.arena.normal(*live.shape) * live

    def log_likelihood(self, rollout: Rollout) -> Tensor:
        """Of each rewarded action under the present actor, up to a constant."""
        distance = (rollout.actions - self.actor(rollout.seen)) / self.settings.spread * self._live(rollout.seen)
        likelihood: Tensor = -distance[:-1].square().sum(-1) / 2
        return likelihood

    def learn_values(self, rollout: Rollout, rewards: Tensor) -> Tensor:
        """Move the critics towards what followed each state, and give the advantages (steps - 1, ..., critics)."""
        values = opinions(self.critics, rollout.seen, rollout.sharpe, rollout.held, rollout.held)
        advantages = advantages_of(rewards, values.detach(), self.settings.discount, self.settings.trace)
        self.descend(self.critic_optimiser, critic_loss(values[:-1] - values[:-1].detach() - advantages, twins=1))
        return advantages

    def _live(self, seen: Observation) -> Tensor:
        """The parts of an action that have any effect."""
        return pad(pad(seen.usable, (0, 1), value=self.trust.timing), (0, 1), value=True)


def critic_loss(errors: Tensor, twins: int) -> Tensor:
    """Mostly on how twins differ, along dimension `twins`.

    Only the noise sets them apart, so that shows what holdings cause. What they share shows only what goes with
    holdings, and a critic that learned from it would credit an action with the good times in which it is taken.
    """
    shared = errors.mean(twins, keepdim=True)
    return (errors - shared).square().mean() + SHARED_WEIGHT * shared.square().mean()


def opinions(critics: nn.ModuleList, seen: Observation, sharpe: Tensor, held: Tensor, target: Tensor) -> Tensor:
    """(..., critics)"""
    return torch.cat([critic(seen, sharpe, held, target) for critic in critics], -1)


def over_prior(values: Tensor) -> Tensor:
    return values[:, :2] - values[:, 2:]


def advantages_of(rewards: Tensor, values: Tensor, discount: float, trace: float) -> Tensor:
    """Generalised advantage estimation (Schulman et al., 2016). There is one more value than rewards."""
    errors = rewards + discount * values[1:] - values[:-1]
    later = [errors[-1]]
    for error in errors[:-1].flip(0):
        later.append(error + discount * trace * later[-1])
    return torch.stack(later[::-1])
