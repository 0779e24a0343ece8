"""Every policy, by name. Adding one takes its own file and an entry here."""

from trimtab_models.agents.baselines import BuyAndHold, EqualWeight
from trimtab_models.agents.direct import Direct
from trimtab_models.agents.policy import Policy
from trimtab_models.errors import InputError

POLICIES: dict[str, type[Policy]] = {policy.name: policy for policy in (Direct, EqualWeight, BuyAndHold)}


def policy_class(name: str) -> type[Policy]:
    if name not in POLICIES:
        raise InputError(f"{name!r} is not an agent or a strategy: choose from {', '.join(POLICIES)}")
    return POLICIES[name]
