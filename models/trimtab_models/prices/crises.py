"""The named crises that stress tests look for in a history."""

from datetime import date
from typing import NamedTuple

import numpy as np

from trimtab_models.prices.panel import Panel


class Crisis(NamedTuple):
    """From a closing peak of the S&P 500 to its trough."""

    name: str
    peak: date
    trough: date

    def rows_in(self, panel: Panel) -> tuple[int, int] | None:
        """The last rows up to the peak and up to the trough. None unless the prices cover all of it."""
        if panel.day(0) > self.peak or panel.day(-1) < self.trough:
            return None
        ends = np.array([self.peak, self.trough], "datetime64[D]")
        first, last = (np.searchsorted(panel.dates, ends, side="right") - 1).tolist()
        return (first, last) if first < last else None


CRISES = (
    Crisis("Dot-com crash", date(2000, 3, 24), date(2002, 10, 9)),
    Crisis("Financial crisis of 2008", date(2007, 10, 9), date(2009, 3, 9)),
    Crisis("Pandemic crash of 2020", date(2020, 2, 19), date(2020, 3, 23)),
    Crisis("Rate shock of 2022", date(2022, 1, 3), date(2022, 10, 12)),
)
