"""The strategies that every agent is measured against."""

from torch import Tensor

from trimtab_models.agents.policy import Policy, Prepared
from trimtab_models.market.projection import equal_weights


class EqualWeight(Policy):
    """The same weight in every asset that has a price, restored at each decision."""

    name = "equal-weight"

    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        return equal_weights(prepared.usable)


class BuyAndHold(EqualWeight):
    """Equal weight at the first decision, and no trade after it."""

    name = "buy-and-hold"
    rebalances = False
