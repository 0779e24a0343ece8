"""Every policy, by name. Adding one takes its own file and an entry here."""

from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel

from trimtab_models.agents.policy import Policy
from trimtab_models.errors import InputError

POLICIES = {
    "direct": "direct:Direct",
    "ppo": "ppo:Ppo",
    "a2c": "a2c:A2c",
    "sac": "sac:Sac",
    "omega": "omega:Omega",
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


class Choice(BaseModel):
    default: Any
    choices: list[Any] | None
    description: str


class Listing(BaseModel):
    """What a user needs to know to choose a policy."""

    name: str
    description: str
    learns: bool
    options: dict[str, Choice]


def listings() -> list[Listing]:
    def choice(field: dict[str, Any]) -> Choice:
        choices = [field["const"]] if "const" in field else field.get("enum")
        return Choice(default=field["default"], choices=choices, description=field["description"])

    return [
        Listing(
            name=kind.name,
            description=(kind.__doc__ or "").splitlines()[0],
            learns=kind.learns,
            options={name: choice(field) for name, field in kind.options.model_json_schema()["properties"].items()},
        )
        for kind in map(policy_class, POLICIES)
    ]
