"""The one interface for every strategy and agent."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from torch import Tensor

from trimtab_models.errors import InputError, describe_invalid
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import CAPITAL, Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent


@dataclass(frozen=True)
class Training:
    """What a policy is fitted for. With no `device`, CUDA is used when present."""

    terms: Terms = field(default_factory=Terms)
    mandate: Mandate = field(default_factory=Mandate)
    seed: int = 0
    device: str | None = None
    capital: float = CAPITAL
    options: Mapping[str, Any] = field(default_factory=dict)
    """Values for the policy's own `Options`."""


class Options(BaseModel):
    """What a user may choose about a policy. A subclass lists the choices, and anything else is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def of(cls, training: Training) -> Self:
        if unknown := sorted(set(training.options) - set(cls.model_fields)):
            raise InputError(f"{unknown[0]} is not an option here: it takes {', '.join(cls.model_fields) or 'none'}")
        try:
            return cls.model_validate(training.options)
        except ValidationError as error:
            raise InputError(f"option {describe_invalid(error.errors())}") from None


class Prepared(NamedTuple):
    """All that a policy works out from prices alone. Every tensor has one leading entry per decision."""

    usable: Tensor
    """(decisions, assets) assets with a price and enough history for the policy to judge."""
    unfamiliar: Tensor
    """(decisions, assets) usable assets whose inputs lie far outside what training saw."""
    inputs: tuple[Tensor, ...] = ()
    """Whatever `act` needs."""
    lacking: Tensor | None = None
    """(decisions, signals) which of the policy's `signals` are missing."""

    def at(self, decision: int) -> "Prepared":
        inputs, lacking = tuple(x[decision] for x in self.inputs), self.lacking
        return Prepared(
            self.usable[decision], self.unfamiliar[decision], inputs, None if lacking is None else lacking[decision]
        )


class Policy(ABC):
    """A rule from prices and holdings to target weights, made of tensors and JSON.

    It carries no state from one decision to the next, since a proposal may be rejected.
    """

    name: ClassVar[str]
    options: ClassVar[type[Options]] = Options
    learns: ClassVar[bool] = False
    """Whether `fit` reads the prices. If so, only the dates after its training can test it."""
    needs_history: ClassVar[bool] = False
    """Whether its inputs can be missing or strange, so that it falls back."""
    rebalances: ClassVar[bool] = True
    reads_holdings: ClassVar[bool] = False

    def __init__(self, tensors: dict[str, Tensor] | None = None, config: dict[str, Any] | None = None) -> None:
        self.tensors = tensors or {}
        self.config = config or {}

    @classmethod
    def rows_needed(cls, panel: Panel, terms: Terms) -> int:
        """The shortest history, at this panel's rhythm, that `fit` accepts."""
        return 1

    @classmethod
    def updates(cls, training: Training) -> int:
        """The batches that one fit learns from."""
        return 0

    @classmethod
    def fit(cls, panel: Panel, training: Training, progress: Progress = silent) -> Self:
        return cls(config=cls.options.of(training).model_dump(mode="json"))

    @property
    def signals(self) -> list[str]:
        """The names of the users' signals that it reads."""
        return []

    @property
    def summary(self) -> str:
        """One sentence on what fitting found, for the person who must judge it."""
        return "A fixed rule: nothing was learned."

    @property
    def prior(self) -> "Policy | None":
        """What it would do had it learned nothing, if that is not equal weight."""
        return None

    @property
    def learning_curve(self) -> dict[int, float]:
        """After so many updates, its Sharpe ratio on held-back data less its prior's. Empty if it takes no steps."""
        return {}

    @property
    def table(self) -> list[list[str]] | None:
        """The whole policy as a header and rows, if it is small enough to be read that way."""
        return None

    def prepare(self, history: Panel, rows: Tensor) -> Prepared:
        """Prepare the decisions on ascending `rows` in one batch. Each uses closes up to its own row only."""
        priced = torch.from_numpy(history.priced)[rows]
        return Prepared(priced, torch.zeros_like(priced))

    @abstractmethod
    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        """The wanted weights (..., assets), zero outside `prepared.usable` and summing to at most 1.

        `holdings` and the answer are shares of the money that the policy may place.
        """


def require_rhythm(history: Panel, trained_on: int) -> None:
    """Refuse bars of another length than a policy was trained on. Five days a week and seven are near enough."""
    if not 2 / 3 <= history.periods_per_year / trained_on <= 3 / 2:
        raise InputError(
            f"the policy was trained on {trained_on} rows a year, and these prices have {history.periods_per_year}"
        )
