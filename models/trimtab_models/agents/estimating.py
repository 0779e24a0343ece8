"""What the classical strategies share: they learn nothing, and estimate afresh from trailing prices."""

from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field
from torch import Tensor

from trimtab_models.agents.moments import returns_needed
from trimtab_models.agents.policy import Options, Policy, Training
from trimtab_models.market.terms import CAPITAL, Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent

DUST = 1e-6
"""An interior-point solver never quite reaches zero. A weight or a trade below this is its residue."""
CLARABEL = {
    **dict.fromkeys(("tol_gap_abs", "tol_gap_rel"), 1e-10),
    **dict.fromkeys(("reduced_tol_gap_abs", "reduced_tol_gap_rel", "reduced_tol_feas"), 1e-6),
    "max_step_fraction": 0.9,
}
"""Longer steps stall on cones. A run that stops short counts as "inaccurate" within the reduced tolerances, and fails
beyond them, so these are far tighter than Clarabel's own."""
SOLVED = ("optimal", "optimal_inaccurate")


class WindowOptions(Options):
    years: float = Field(3, ge=0.5, le=30, description="The years of trailing returns that estimates are made from.")


class Recorded(BaseModel):
    options: dict[str, Any] = {}
    terms: Terms = Terms()
    capital: float = Field(CAPITAL, gt=0)


class Estimating(Policy):
    options: ClassVar[type[WindowOptions]] = WindowOptions
    needs_history = True

    def __init__(self, tensors: dict[str, Tensor] | None = None, config: dict[str, Any] | None = None) -> None:
        super().__init__(tensors, config)
        recorded = Recorded.model_validate(self.config)
        self.chosen = self.options.model_validate(recorded.options)
        self.terms, self.capital = recorded.terms, recorded.capital

    @classmethod
    def rows_needed(cls, panel: Panel, terms: Terms) -> int:
        # The estimate can be as old as the longest month, which is under an eleventh of a year.
        return 1 + returns_needed(panel.periods_per_year) + panel.periods_per_year // 11

    @classmethod
    def fit(cls, panel: Panel, training: Training, progress: Progress = silent) -> Self:
        options = cls.options.of(training).model_dump()
        recorded = Recorded(options=options, terms=training.terms, capital=training.capital)
        return cls(config=recorded.model_dump(mode="json"))

    @property
    def basis(self) -> str:
        """How a summary ends."""
        return f"as estimated each month over a {self.chosen.years:g}-year window"
