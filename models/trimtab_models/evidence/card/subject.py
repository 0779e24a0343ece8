"""What a card is about."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.policy import Policy, Training
from trimtab_models.evidence.backtest import Run, backtest
from trimtab_models.evidence.study import Evidence
from trimtab_models.evidence.walk_forward import Fits, in_charge
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel


@dataclass(frozen=True)
class Subject:
    panel: Panel
    training: Training
    evidence: Evidence
    fits: Fits
    """Those that were tested."""
    final: Policy
    """The one that would serve."""
    source: tuple[Panel, Training]
    """What they were fitted on: the first two again, unless the model was made for another portfolio."""

    @property
    def start(self) -> int:
        return self.panel.row_from(self.evidence.start)

    @cached_property
    def policies(self) -> dict[int, Policy]:
        return in_charge(self.fits, self.panel, self.start)

    @cached_property
    def run(self) -> Run:
        return self.tested(self.policies)

    @cached_property
    def equal(self) -> Run:
        return self.tested(EqualWeight())

    def tested(self, policy: Policy | Mapping[int, Policy], terms: Terms | None = None) -> Run:
        """Over the test's dates, and by default on its terms."""
        training = self.training
        terms = terms or training.terms
        return backtest(self.panel, policy, terms, training.mandate, self.start, capital=training.capital)
