"""What an agent holds when it has learned nothing: equal weight, less of it while the market is unusually volatile.

Volatility persists and is not paid for in proportion (Moreira and Muir, 2017). A rise that sampling error could
explain is ignored, so a steady market is held in full. The mix is equal because no tilt by risk or by momentum
that was tried gained reliably on real prices.
"""

import torch
from torch import Tensor

from trimtab_models.prices.notes import LARGE_MOVE

LOOK_BACK_YEARS = 3
RECENT_YEARS = 1 / 12
LEAST_RECENT_ROWS = 6
DOUBT = 2.0
"""The standard errors by which recent volatility must exceed the long run's before anything is sold."""
LEAST_EXPOSURE = 0.5
LEAST_VOLATILITY = 1e-6


def prior_exposure(growth: Tensor, rows: Tensor, periods_per_year: int, joins: Tensor | int = 0) -> Tensor:
    """(rows, 1) the share to invest, for ascending `rows`. `growth` is a panel's.

    The market is the mean of each row's known returns, of each asset from its row in `joins` (assets,) on.
    A move that may be a split or a bad price is not known.
    """
    look_back = LOOK_BACK_YEARS * periods_per_year
    recent_rows = min(look_back, max(LEAST_RECENT_ROWS, round(RECENT_YEARS * periods_per_year)))
    first = max(0, int(rows[0]) - look_back + 1)
    moves = growth[first : int(rows[-1]) + 1]
    counted = (moves < LARGE_MOVE) & (moves > 1 / LARGE_MOVE) & (first + torch.arange(len(moves))[:, None] >= joins)
    market = moves.where(counted, torch.nan).nanmean(-1).log()
    long_run, _ = _volatility(market, rows - first, look_back)
    recent, count = _volatility(market, rows - first, recent_rows)
    # The log of a volatility from n normal returns has a standard error of 1 / sqrt(2n).
    exposure = long_run / recent * (DOUBT / (2 * count).sqrt()).exp()
    return exposure.clamp(LEAST_EXPOSURE, 1)[:, None]


def _volatility(returns: Tensor, rows: Tensor, window: int) -> tuple[Tensor, Tensor]:
    """The root mean square of the known returns in the `window` rows that end at each of `rows`, and their count."""
    windows = torch.cat([returns.new_full((window - 1,), torch.nan), returns]).unfold(0, window, 1)[rows]
    count = (~windows.isnan()).double().sum(-1).clamp(min=1)
    return (windows.square().nansum(-1) / count).sqrt().clamp(min=LEAST_VOLATILITY), count
