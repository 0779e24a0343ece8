"""Advantage actor-critic (Mnih et al., 2016), in its synchronous form."""

from trimtab_models.agents.neural.agent import NeuralAgent
from trimtab_models.agents.neural.rollout import ActorCritic, ActorCriticSettings


class A2cTrainer(ActorCritic):
    settings = ActorCriticSettings(updates=400)

    def update(self) -> None:
        rollout = self.roll_out(self.settings.spread)
        advantages = self.learn_values(rollout, rollout.rewards[..., None])[..., 0]
        self.ascend(self.log_likelihood(rollout) * advantages)


class A2c(NeuralAgent):
    """Advantage actor-critic: one policy-gradient step on each batch."""

    name = "a2c"
    trainer = A2cTrainer
