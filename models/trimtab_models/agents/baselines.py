"""The strategies that every agent is measured against."""

from torch import Tensor

from trimtab_models.agents.policy import Policy, Prepared
from trimtab_models.market.bounds import equal_weights
from trimtab_models.prices.panel import Panel


class EqualWeight(Policy):
    """The same weight in every asset that has a price, restored at each decision."""

    name = "equal-weight"

    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        return equal_weights(prepared.usable)


class EqualAmong(EqualWeight):
    """Equal weight among just those assets that an agent can judge, falling back whenever the agent would."""

    needs_history = True

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def prepare(self, history: Panel, rows: Tensor) -> Prepared:
        return self.policy.prepare(history, rows)


class BuyAndHold(EqualWeight):
    """Equal weight at the first decision, and no trade after it."""

    name = "buy-and-hold"
    rebalances = False
