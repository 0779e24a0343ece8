"""The limits that are no simple range: how many assets are held, the UCITS rule, and the smallest trade.

Each is met by making a discrete choice, and projecting again with that choice fixed.
"""

from dataclasses import replace

import numpy as np

from trimtab_models.market.mandate import UCITS_LARGE_TOTAL, UCITS_SMALL, Mandate
from trimtab_models.market.programme import FLOOR_PRICE, ROUNDING, Array, Mask, Programme


def choose_assets(programme: Programme, mandate: Mandate) -> tuple[Programme, Array]:
    """Hold the largest weights, and let the largest pass 5%. If that misses another limit, search for a choice."""
    if (count := mandate.max_assets) and programme.total is not None:
        programme = replace(programme, total=min(programme.total, np.sort(programme.most)[-count:].sum()))
    free = programme.nearest()
    too_many = count and (free > 0).sum() > count
    if not (count or mandate.ucits):
        return programme, free

    # Among equals, what is held already stays.
    merit = free.round(6) + 1e-7 * programme.held
    needed = ((programme.least > 0) & ~programme.odd, programme.own_floors > 0)
    ranks = np.lexsort((-merit, ~needed[1], programme.most <= programme.least, ~needed[0])).argsort()
    chosen = ranks < (count or len(ranks))

    def with_choice(chosen: Mask, large: Mask | None) -> tuple[Programme, Array]:
        narrowed = replace(programme, most=np.where(chosen, programme.most, programme.least))
        weights = narrowed.nearest() if too_many or large is not None else free
        if not mandate.ucits:
            return narrowed, weights
        large = _largest(weights, programme) if large is None else large | (programme.least > UCITS_SMALL)
        narrowed = replace(
            narrowed,
            most=np.where(large, narrowed.most, narrowed.most.clip(max=UCITS_SMALL)),
            rows=np.vstack([large, programme.rows]),
            floors=np.append(0, programme.floors),
            caps=np.append(UCITS_LARGE_TOTAL, programme.caps),
        )
        return narrowed, narrowed.nearest()

    first = with_choice(chosen, None)
    if programme.strain(first[1]) <= programme.strain(free) + FLOOR_PRICE * ROUNDING:
        return first
    searched, large = programme.best_choice(merit + 1e-4, count, chosen & needed[0], mandate.ucits)
    second = with_choice(searched if count else chosen, large)
    # The search may stop short, and a portfolio within its limits can always keep its present choice.
    present = np.lexsort((-merit, -programme.held * ~programme.odd, ~needed[0])).argsort() < (count or len(ranks))
    third = with_choice(present, programme.held > UCITS_SMALL + ROUNDING)
    return min(first, second, third, key=lambda found: round(programme.strain(found[1]), 4))


def drop_small_trades(programme: Programme, weights: Array, band: float, min_order: float) -> Array:
    """Leave alone what is nearer its target than the band or the smallest order, unless a limit needs the trade.

    Such a trade ignores the band, and grows to the smallest order. Selling all of an asset is never too small.
    """
    held, allowed = programme.held, programme.breach(weights) + ROUNDING
    settled = held > programme.most
    most = np.where(settled, programme.most.clip(max=held - min_order).clip(min=programme.least), programme.most)
    programme = replace(programme, wanted=weights, total=None, most=most)
    weights = programme.nearest() if min_order and settled.any() else weights
    while True:
        sizes = np.abs(weights - held)
        smallest = np.where(settled, min_order, max(band, min_order)) - ROUNDING
        small = np.flatnonzero((sizes > 0) & (sizes < smallest) & (weights > 0) & (held <= programme.most))
        if not len(small):
            return weights
        # Pinning only the smaller half, when all cannot be pinned, gathers a needed trade into few orders.
        small = small[np.argsort(sizes[small].round(9), kind="stable")]
        while (trial := _pinned(programme, small, held[small])).breach(tried := trial.nearest()) > allowed:
            if len(small) == 1:
                break
            small = small[: len(small) // 2]
        else:
            programme, weights = trial, tried
            continue
        settled[small] = True
        if sizes[small[0]] < min_order - ROUNDING:
            end = (held + np.sign(weights - held) * min_order).clip(min=0)[small]
            fits = programme.least[small] <= end <= programme.most[small]
            grown = _pinned(programme, small, end) if fits else trial
            programme, weights = min((trial, tried), (grown, grown.nearest()), key=lambda each: trial.breach(each[1]))
            allowed = programme.breach(weights) + ROUNDING


def _largest(weights: Array, programme: Programme) -> Mask:
    """What cannot be sold down to 5%, and then the largest weights over 5% that fit within 40%."""
    stuck = programme.least > UCITS_SMALL
    order = np.lexsort((-programme.held, -weights.round(6), ~stuck))
    fits = (weights[order].cumsum() <= UCITS_LARGE_TOTAL + ROUNDING)[order.argsort()]
    return np.asarray(stuck | (fits & (weights > UCITS_SMALL)))


def _pinned(programme: Programme, assets: np.ndarray, weights: Array) -> Programme:
    least, most = programme.least.copy(), programme.most.copy()
    least[assets] = most[assets] = weights
    return replace(programme, least=least, most=most)
