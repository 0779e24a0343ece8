"""Made-up histories, for training and for stress tests."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trimtab_models.prices.panel import Panel, Table
from trimtab_models.prices.signals import Known

Rows = NDArray[np.int64]

BLOCK_YEARS = 0.5
"""Long blocks keep slow signals and clusters of volatility whole."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenario(Panel):
    """Each row is drawn from a real one, and has its closes, volume and signals. Its dates are on no calendar."""

    real: Panel
    sources: Rows
    """(rows,) the real row that each was drawn from."""

    @classmethod
    def of(cls, real: Panel, sources: Rows, growth: Table) -> "Scenario":
        """`growth` (rows, assets) stands in for the real rows' own. NaN is no change."""
        close = real.close[sources]
        adjusted = np.where(np.isnan(close), np.nan, np.nan_to_num(growth, nan=1.0).cumprod(axis=0))
        dates = real.dates[0] + np.diff(real.dates, prepend=real.dates[0])[sources].cumsum()
        return cls(dates, real.symbols, close, adjusted, real.volume[sources], real=real, sources=sources)

    @cached_property
    def periods_per_year(self) -> int:
        return self.real.periods_per_year

    def signal(self, name: str) -> Known:
        if name not in self._known:
            self._known[name] = Known._make(part[self.sources] for part in self.real.signal(name))
        return self._known[name]


def draw_rows(pool: range, length: int, block: float, rng: np.random.Generator) -> Rows:
    """By the stationary bootstrap: each row follows the last, but for a jump once in `block` rows on average."""
    offsets = rng.integers(len(pool), size=length + 1)[(rng.random(length) < 1 / block).cumsum()]
    return np.asarray(pool.start + (offsets + np.arange(length)) % len(pool))
