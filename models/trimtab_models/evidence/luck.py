"""What is left of a lead once the search for it is counted: deflation by the trials, and overfitting in a sweep."""

from itertools import combinations
from math import e
from statistics import NormalDist
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, computed_field

from trimtab_models.evidence.metrics import NOTHING
from trimtab_models.prices.panel import Table

LEVEL = 0.025
"""The one-sided chance of calling luck skill that each test accepts."""
BLOCKS = 16
NORMAL = NormalDist()


def best_by_luck(trials: int, variance: float) -> float:
    """The expected highest of this many Sharpe ratios that have a mean of zero and this variance."""
    if trials == 1:
        return 0.0
    near, far = (NORMAL.inv_cdf(1 - 1 / count) for count in (trials, trials * e))
    return float(variance**0.5 * (near + np.euler_gamma * (far - near)))


def confidence_above(hurdle: float, sharpe: float, periods: int, skewness: float, kurtosis: float) -> float:
    """With `best_by_luck` as the hurdle, the deflated Sharpe ratio (Bailey and López de Prado, 2014). Per period."""
    spread = max(NOTHING, 1 - skewness * sharpe + (kurtosis - 1) * sharpe**2 / 4)
    return NORMAL.cdf((sharpe - hurdle) * ((periods - 1) / spread) ** 0.5)


class Overfitting(BaseModel):
    """The history is split into halves in every way. The best trial on one half is then judged on the other."""

    trials: int
    probability: float = Field(description="Of backtest overfitting: the pick was no better than the median trial.")
    losing: float = Field(description="The share of splits in which the pick was no better than equal weight.")

    @classmethod
    def of(cls, returns: Table, baseline: Table, blocks: int = BLOCKS) -> Self:
        """From the trials' returns (rows, trials) and equal weight's (rows,), after Bailey et al. (2017)."""
        parts = np.array_split(np.column_stack([returns, baseline]), blocks)
        sums = np.array([[np.full(part.shape[1], len(part)), part.sum(0), (part**2).sum(0)] for part in parts])
        chosen = np.eye(blocks)[list(combinations(range(blocks), blocks // 2))].sum(1)

        def sharpes(among: Table) -> Table:
            rows, total, squares = np.einsum("sb,bmt->mst", among, sums)
            # Rounded, so that trials which are the same tie.
            return np.asarray(total / np.sqrt((rows * squares - total**2).clip(min=NOTHING**2))).round(10)

        picks, later = sharpes(chosen)[:, :-1].argmax(1, keepdims=True), sharpes(1 - chosen)
        picked, trials = np.take_along_axis(later, picks, 1), later[:, :-1]
        no_better = (trials < picked).sum(1) <= (trials > picked).sum(1)
        return cls(trials=returns.shape[1], probability=no_better.mean(), losing=(picked[:, 0] <= later[:, -1]).mean())


class Luck(BaseModel):
    """Of the returns beyond equal weight's."""

    periods: int
    sharpe: float = Field(description="Per period, not per year.")
    skewness: float
    kurtosis: float = Field(description="3 for normal returns.")
    trials: int = Field(1, description="How many trials this one was among.")
    overfitting: Overfitting | None = Field(None, description="Of the sweep that picked it.")

    @classmethod
    def of(cls, returns: Table, baseline: Table) -> Self:
        extra = returns - baseline
        if (deviation := extra.std()) < NOTHING:
            return cls(periods=len(extra), sharpe=0, skewness=0, kurtosis=3)
        scores = (extra - extra.mean()) / deviation
        sharpe = extra.mean() / extra.std(ddof=1)
        return cls(periods=len(extra), sharpe=sharpe, skewness=(scores**3).mean(), kurtosis=(scores**4).mean())

    @computed_field(description="The confidence that it is above the best that luck gives in so many trials.")  # type: ignore[prop-decorator]
    @property
    def deflated_sharpe(self) -> float:
        return self._deflated(self.trials)

    @property
    def doubt(self) -> str | None:
        """Why a higher Sharpe ratio does not count, if it does not."""
        if self._deflated(1) < 1 - LEVEL:
            return "its return was not reliably above equal weight's"
        if self.deflated_sharpe < 1 - LEVEL:
            return "luck could give such a lead, given how many trials have been run on these prices"
        if self.overfitting and self.overfitting.losing > LEVEL:
            return "its sweep's pick on one half of the history too often failed on the other half"
        return None

    def _deflated(self, trials: int) -> float:
        """Trials are taken to vary as independent ones with no skill do.

        Their measured variance would shrink when a trial is repeated, and would count real skill as luck.
        """
        hurdle = best_by_luck(trials, 1 / (self.periods - 1))
        return confidence_above(hurdle, self.sharpe, self.periods, self.skewness, self.kurtosis)
