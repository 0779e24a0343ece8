"""The default agent: direct reinforcement (Moody and Saffell, 2001).

A small investor's trades do not move prices, so the ledger is differentiable and the policy can ascend its
after-cost objective directly, with no critic and no exploration.
"""

from pydantic import Field

from trimtab_models.agents.neural.agent import NeuralAgent
from trimtab_models.agents.neural.objectives import ObjectiveName
from trimtab_models.agents.neural.trainer import NeuralOptions, Trainer


class DirectOptions(NeuralOptions):
    objective: ObjectiveName = Field("mean-variance", description="What training maximises, after costs.")


class DirectTrainer(Trainer):
    def update(self) -> None:
        episodes = self.arena.draw()
        played = self.arena.play(episodes, self.arena.aim(self.actor(episodes.seen), episodes.seen, self.trust))
        self.ascend(self.rewards(episodes, played.returns)[0])


class Direct(NeuralAgent):
    """Ascends its objective through the ledger itself. The quickest to train, and the one to try first."""

    name = "direct"
    trainer = DirectTrainer
    options = DirectOptions
