"""The range in which a backtest says that a live portfolio's value should stay."""

from collections.abc import Sequence

import numpy as np

from trimtab_models.live.tracking import Series

DRAWS, FEWEST_RETURNS = 1000, 36
QUANTILES = (0.05, 0.5, 0.95)


def expected_band(curve: Sequence[float], rows: int) -> Series | None:
    """(rows + 1, 3) the `QUANTILES` of what 1 grows to, in stationary-bootstrap paths of a backtest's curve.

    The paths are drawn a row at a time, so a longer band starts with the shorter one. None for too short a curve.
    """
    growth = np.divide(curve[1:], curve[:-1])
    if len(growth) < FEWEST_RETURNS:
        return None
    rng, block = np.random.default_rng(0), len(growth) ** (1 / 3)
    paths, drawn = np.ones((rows + 1, DRAWS)), rng.integers(len(growth), size=DRAWS)
    for row in range(rows):
        paths[row + 1] = paths[row] * growth[drawn]
        jumps = rng.random(DRAWS) < 1 / block
        drawn = np.where(jumps, rng.integers(len(growth), size=DRAWS), (drawn + 1) % len(growth))
    return np.asarray(np.quantile(paths, QUANTILES, axis=1).T)
