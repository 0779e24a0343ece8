"""Every policy, by name. Adding one takes its own file and an entry here."""

from pkgutil import resolve_name

from trimtab_models.agents.policy import Policy
from trimtab_models.errors import InputError

POLICIES = {
    "direct": "direct:Direct",
    "regime": "regime:Regime",
    "equal-weight": "baselines:EqualWeight",
    "buy-and-hold": "baselines:BuyAndHold",
    "inverse-volatility": "classical:InverseVolatility",
    "min-variance": "classical:MinVariance",
    "markowitz": "classical:Markowitz",
    "risk-parity": "classical:RiskParity",
    "hrp": "classical:Hrp",
    "multi-period": "multi_period:MultiPeriod",
}
"""Each is imported on first use, so that an agent trains without the classical strategies' libraries."""


def policy_class(name: str) -> type[Policy]:
    if name not in POLICIES:
        raise InputError(f"{name!r} is not an agent or a strategy: choose from {', '.join(POLICIES)}")
    found: type[Policy] = resolve_name(f"{__package__}.{POLICIES[name]}")
    return found
