"""Cuts history into blocks. Fold k trains on everything but block k and what was made up from it.

A place is a position among the rows on which the market is open. Decisions, shifts and delays all count places.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trimtab_models.agents.features import FeatureSet
from trimtab_models.errors import InputError
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

Indices = NDArray[np.int64]

FEWEST_BLOCK_DECISIONS = 6


def trainable(panel: Panel, features: FeatureSet) -> NDArray[np.bool_]:
    """(rows,) some asset has enough history, and no signal is missing."""
    ready = ((~np.isnan(panel.growth)).cumsum(axis=0) >= features.warm_up).any(axis=1)
    return np.asarray(np.logical_and.reduce([ready, *(~panel.signal(name).missing for name in panel.signals)]))


@dataclass(frozen=True)
class Folds:
    open_rows: Indices
    decisions: Indices
    """Places, ascending."""
    blocks: Indices
    """(folds, decisions) the places that test each fold."""
    phases: int
    """A decision may be shifted by fewer places than this."""
    delay: int

    @classmethod
    def of(cls, panel: Panel, features: FeatureSet, terms: Terms, count: int) -> "Folds":
        rows = panel.full_rows
        places = np.searchsorted(rows, panel.schedule(terms.rebalance, terms.delay)[0])
        # Prices look alike on any day, so episodes may be shifted off the calendar. A signal's age matters.
        phases = 1 if panel.signals or len(places) < 2 else int(np.median(np.diff(places)))
        places = places[trainable(panel, features)[rows[places]] & (places + terms.delay + phases <= len(rows))]
        if len(places) < (needed := FEWEST_BLOCK_DECISIONS * count):
            raise InputError(f"training needs {needed} decisions with prices and signals, and there are {len(places)}")
        return cls(rows, places, places[len(places) % count :].reshape(count, -1), phases, terms.delay)

    @property
    def pools(self) -> list[range]:
        """The rows whose returns test each fold."""
        first, last = self.blocks[:, 0] + self.delay, self.blocks[:, -1] + self.delay + self.phases - 1
        return list(map(range, self.open_rows[first] + 1, self.open_rows[last] + 1))

    def over(self, sources: Indices) -> "Folds":
        """The same on a widened history, given the real row that each of its rows comes from."""
        rows = np.flatnonzero(np.isin(sources, self.open_rows))
        decides = np.isin(sources[rows], self.open_rows[self.decisions])
        return Folds(rows, np.flatnonzero(decides[: -self.delay - self.phases]), self.blocks, self.phases, self.delay)

    def starts(self, sources: Indices, steps: int) -> list[Indices]:
        """For each fold, the positions in `decisions` of the episodes that earn none of its pool, even if late."""
        first = self.open_rows[self.decisions[: 1 - steps] + self.delay]
        last = self.open_rows[self.decisions[steps - 1 :] + self.delay + self.phases]
        banned = (np.cumsum((sources >= pool.start) & (sources < pool.stop)) for pool in self.pools)
        return [np.flatnonzero(count[first] == count[last]) for count in banned]
