"""One decision, set up so that the policy can be asked it again with something changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab_models.agents.decision import observe
from trimtab_models.agents.policy import Policy, Prepared
from trimtab_models.market.bounds import equal_weights
from trimtab_models.market.case import Case
from trimtab_models.market.ledger import TINY
from trimtab_models.market.projection import Limits, Size
from trimtab_models.prices.panel import Panel
from trimtab_models.risk.history import BARS

Words = Callable[[int], str]
"""What to say of the asset in a column."""


class Influence(NamedTuple):
    """What one input added to a step."""

    input: str
    change: Tensor
    """(assets,)"""
    words: Words


class Step(NamedTuple):
    """A stop on the way from the holdings to the policy's wish. A trade's parts are the gaps between the stops."""

    cause: str
    wish: Tensor
    """(assets,) shares of the money that the policy may place."""
    words: Words
    influences: Sequence[Influence] = ()


class Alternative(NamedTuple):
    condition: str
    target: Tensor
    """(assets,) shares of the whole portfolio, within the limits."""


@dataclass(frozen=True)
class Account:
    """How one kind of policy came to its wish, which is the last of the steps."""

    summary: str
    steps: list[Step]
    alternatives: Callable[[int], list[Alternative]] = lambda _: []
    """Those that bear on the asset in a column."""


class Enquiry:
    """The decision on the panel's last row, as `decide` takes it."""

    def __init__(self, policy: Policy, panel: Panel, case: Case) -> None:
        self.policy, self.panel, self.case, self.row = policy, panel, case, len(panel) - 1
        self.limits, self.size = Limits(case.mandate, panel.symbols, case.terms), Size.of(case.before, case.mandate)
        self.holdings = torch.tensor([case.before.weights[symbol] for symbol in panel.symbols], dtype=torch.float64)
        self.prepared, self.priced, _ = observe(policy, panel, torch.tensor([self.row])).at(0)
        self.usable = self.prepared.usable
        self.budget = self.limits.set_aside(self.holdings, self.usable, self.priced)[1]
        self.equal = equal_weights(self.usable)
        self.wish = self.ask(self.prepared)

    @property
    def month_ago(self) -> int:
        """The earlier row that is nearest to a month before the last."""
        rows = self.panel.full_rows[self.panel.full_rows < self.row]
        return int(rows[np.abs(self.panel.dates[rows] - (self.panel.dates[-1] - 30)).argmin()]) if len(rows) else 0

    @property
    def earlier(self) -> str:
        return f"last {BARS[min(12, self.panel.periods_per_year)]}'s"

    def ask(self, prepared: Prepared, policy: Policy | None = None) -> Tensor:
        """The wish from today's holdings. What it gives to an asset that is left out today stays in cash."""
        placeable = self.holdings * self.usable
        wish = (policy or self.policy).act(prepared, placeable / self.budget.maximum(placeable.sum()).clamp(min=TINY))
        return wish * self.usable / wish.sum().clamp(min=1)

    def target(self, wish: Tensor, limits: Limits | None = None, size: Size | None = None) -> Tensor:
        return (limits or self.limits).project(wish, self.holdings, self.usable, self.priced, size or self.size)

    def placed(self, wish: Tensor) -> Tensor:
        """As shares of the whole portfolio, before any limit but the cash floor."""
        return (wish * self.budget).where(self.usable, self.holdings)

    def towards_equal(self, exposure: float = 1, rule: str = "") -> list[Step]:
        """First to equal weight with the money that is invested now, and then to this share of the budget."""
        invested, budget = float(self.holdings @ self.usable.double()), float(self.budget)
        kept = float(self.holdings.sum()) - invested
        move = f"from {kept + invested:.1%} to {kept + exposure * budget:.1%} invested"
        plain = "Cash is put to work" if invested < budget else "Cash is raised to its floor"

        def back(column: int) -> str:
            over = self.holdings[column] > self.equal[column] * invested
            return f"Back to equal weight: it is {'above' if over else 'below'} the average holding"

        return [
            Step("drift", self.equal * invested / max(budget, TINY), back),
            Step("volatility_rule" if rule else "cash", self.equal * exposure, lambda _: f"{rule or plain}: {move}"),
        ]
