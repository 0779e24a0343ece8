"""The limits that are no simple range: how many assets are held, the UCITS rule, and the smallest trade.

Each is met by making a discrete choice, and projecting again with that choice fixed.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from trimtab_models.market.mandate import UCITS_CAP, UCITS_LARGE_TOTAL, UCITS_SMALL, Mandate
from trimtab_models.market.programme import FLOOR_PRICE, ROUNDING, Array, Mask, Programme

Solved = tuple[Programme, Array]

RELUCTANCE = 1e-4
"""What a unit of trading adds to the squared distance, so that of two like choices the present one stays."""


def choose_assets(programme: Programme, mandate: Mandate) -> Solved:
    """Try the largest weights and the present holdings. If both miss another limit, search for a choice."""
    count = mandate.max_assets or len(programme.held)
    if programme.total is not None:
        programme = replace(programme, total=min(programme.total, np.sort(programme.most)[-count:].sum()))
    free = programme.nearest()
    if not (mandate.max_assets or mandate.ucits):
        return programme, free

    merit, held = free.round(6) + 1e-7 * programme.held, programme.held * ~programme.odd
    unsold, stuck = (programme.least > 0) & ~programme.odd, programme.least > UCITS_SMALL
    chosen = _ranks(unsold, programme.most > programme.least, programme.own_floors > 0, merit) < count

    def narrowed(chosen: Mask, large: Mask) -> Programme:
        most = np.where(chosen, programme.most, programme.least)
        if not mandate.ucits:
            return replace(programme, most=most)
        return replace(
            programme,
            most=np.where(large | stuck, most, most.clip(max=UCITS_SMALL)),
            rows=np.vstack([large | stuck, programme.rows]),
            floors=np.append(0, programme.floors),
            caps=np.append(UCITS_LARGE_TOTAL, programme.caps),
        )

    def solved(chosen: Mask, large: Mask) -> Solved:
        return (found := narrowed(chosen, large)), found.nearest()

    def cost(found: Solved) -> tuple[float, float]:
        distance = np.square(found[1] - programme.wanted).sum() + RELUCTANCE * np.abs(found[1] - programme.held).sum()
        return round(programme.strain(found[1]), 3), distance

    kept = free if not free[~chosen].any() else replace(programme, most=narrowed(chosen, chosen).most).nearest()
    large = kept > UCITS_SMALL + ROUNDING
    if not mandate.ucits or kept @ large <= UCITS_LARGE_TOTAL + ROUNDING:
        if kept is free:
            return narrowed(chosen, large), free
        found = [(narrowed(chosen, large), kept)]
    else:
        # As many as fit at their own weights, one more at smaller ones, and the fewest that can fill the 40%.
        ranks = _ranks(stuck, kept.round(6), held)
        fit = int((kept[ranks.argsort()].cumsum() <= UCITS_LARGE_TOTAL + ROUNDING).sum())
        found = [solved(chosen, ranks < n) for n in sorted({fit, fit + 1, round(UCITS_LARGE_TOTAL / UCITS_CAP)})]
    found.append(solved(_ranks(unsold, held, merit) < count, held > UCITS_SMALL + ROUNDING))
    if programme.strain(min(found, key=cost)[1]) > programme.strain(free) + FLOOR_PRICE * ROUNDING:
        searched, large = programme.best_choice(merit + held / 10 + 1e-4, count, chosen & unsold, mandate.ucits)
        found.append(solved(searched, large))
    return min(found, key=cost)


def discrete_breach(weights: Array, programme: Programme, mandate: Mandate) -> float:
    """The assets held beyond the most allowed, plus the weight beyond the 40% of UCITS."""
    count = (weights > programme.held * programme.odd).sum()
    large = weights[weights > UCITS_SMALL + ROUNDING].sum() * mandate.ucits
    return float(max(0, count - (mandate.max_assets or count)) + max(0, large - UCITS_LARGE_TOTAL))


def leave_in_turn(programme: Programme) -> Programme:
    """Spend the turnover on the smallest unwanted holdings first, and wait in cash for the places that they free."""
    leaving = programme.held * (programme.wanted == 0)
    order = leaving.argsort(kind="stable")
    staying = (leaving[order].cumsum()[order.argsort()] - programme.turnover).clip(0, leaving)
    return replace(programme, wanted=programme.wanted + staying, total=None)


def drop_small_trades(programme: Programme, weights: Array, band: Array, min_order: Array) -> Array:
    """Leave alone what is nearer its target than the band or the smallest order, unless a limit needs the trade.

    Such a trade ignores the band, and grows to the smallest order. Selling all of an asset is never too small.
    """
    held, allowed = programme.held, programme.breach(weights) + ROUNDING
    needed, gaps = held > programme.most, np.abs(programme.wanted - held)
    most = np.where(needed, programme.most.clip(max=held - min_order).clip(min=programme.least), programme.most)
    programme = replace(programme, total=None, most=most)
    weights = programme.nearest() if (min_order * needed).any() else weights
    while True:
        sizes, smallest = np.abs(weights - held), np.where(needed, min_order, np.maximum(band, min_order)) - ROUNDING
        small = np.flatnonzero((sizes > 0) & (sizes < smallest) & (weights > 0) & (held <= programme.most))
        if not len(small):
            return weights
        small = small[np.lexsort((gaps[small].round(9), sizes[small].round(9)))]
        if (near := gaps[small] < smallest[small]).any():
            small = small[near]
        else:
            # These are far from their targets, and small only for sharing the turnover or the cash. Fewer will share.
            buying = weights[small] > held[small]
            small = small[buying == buying[0]]
            small = small[: (len(small) + 1) // 2]
        # Pinning only the smaller half, when all cannot be pinned, gathers a needed trade into few orders.
        while (trial := _pinned(programme, small, held[small])).breach(tried := trial.nearest()) > allowed:
            if len(small) == 1:
                break
            small = small[: len(small) // 2]
        else:
            programme, weights = trial, tried
            continue
        needed[small] = True
        if sizes[small] < min_order[small] - ROUNDING:
            end = (held + np.sign(weights - held) * min_order).clip(min=0)[small]
            fits = programme.least[small] <= end <= programme.most[small]
            grown = _pinned(programme, small, end) if fits else trial
            programme, weights = min((trial, tried), (grown, grown.nearest()), key=lambda each: trial.breach(each[1]))
            allowed = programme.breach(weights) + ROUNDING


def _ranks(*keys: Array | Mask) -> NDArray[np.intp]:
    """Each asset's place from 0, highest first, by the first key and then the next. Ties keep their order."""
    return np.lexsort([-key.astype(float) for key in reversed(keys)]).argsort()


def _pinned(programme: Programme, assets: NDArray[np.intp], weights: Array) -> Programme:
    least, most = programme.least.copy(), programme.most.copy()
    least[assets] = most[assets] = weights
    return replace(programme, least=least, most=most)
