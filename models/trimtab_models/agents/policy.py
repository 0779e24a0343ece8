"""The one interface for every strategy and agent."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent


@dataclass(frozen=True)
class Training:
    """What a policy is fitted for. With no `device`, CUDA is used when present."""

    terms: Terms = field(default_factory=Terms)
    mandate: Mandate = field(default_factory=Mandate)
    seed: int = 0
    device: str | None = None


class Prepared(NamedTuple):
    """All that a policy works out from prices alone. Every tensor has one leading entry per decision."""

    usable: Tensor
    """(decisions, assets) assets with a price and enough history for the policy to judge."""
    unfamiliar: Tensor
    """(decisions, assets) usable assets whose inputs lie far outside what training saw."""
    inputs: tuple[Tensor, ...] = ()
    """Whatever `act` needs."""

    def at(self, decision: int) -> "Prepared":
        return Prepared(self.usable[decision], self.unfamiliar[decision], tuple(x[decision] for x in self.inputs))


class Policy(ABC):
    """A rule from prices and holdings to target weights, made of tensors and JSON.

    It carries no state from one decision to the next, since a proposal may be rejected.
    """

    name: ClassVar[str]
    learns: ClassVar[bool] = False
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
    def fit(cls, panel: Panel, training: Training, progress: Progress = silent) -> Self:
        return cls()

    @property
    def summary(self) -> str:
        """One sentence on what fitting found, for the person who must judge it."""
        return "A fixed rule: nothing was learned."

    def prepare(self, history: Panel, rows: Tensor) -> Prepared:
        """Prepare the decisions on ascending `rows` in one batch. Each uses closes up to its own row only."""
        priced = torch.from_numpy(history.priced)[rows]
        return Prepared(priced, torch.zeros_like(priced))

    @abstractmethod
    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        """The wanted weights (..., assets), zero outside `prepared.usable` and summing to at most 1.

        `holdings` and the answer are shares of the money that the policy may place.
        """
