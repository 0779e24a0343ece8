"""Changes some of a target's weights to a person's own, and keeps the rest as near as the mandate allows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Book
from trimtab_models.market.projection import Limits, Size
from trimtab_models.market.repair import choose_assets, discrete_breach

NEAR = 1e-6


def amended(target: Mapping[str, float], pins: Mapping[str, float], book: Book, limits: Limits) -> dict[str, float]:
    """What is taken off goes to cash. What is added comes from cash, and then from the other assets in proportion.

    A pinned weight is never bent to fit: it is refused.
    """
    if unknown := sorted(set(pins) - set(book.quotes)):
        raise InputError(f"weights: the portfolio does not trade {some(unknown)}")
    symbols, held = list(book.quotes), np.array(list(book.weights.values()))
    wanted = np.array([pins.get(symbol, target[symbol]) for symbol in symbols])
    pinned, frozen = np.isin(symbols, list(pins)), np.array([not book.tradable(symbol) for symbol in symbols])
    most_invested, fixed = 1 - limits.mandate.min_cash, float(wanted[pinned | frozen].sum())
    if fixed > most_invested + NEAR:
        raise InputError(f"weights: they come to {fixed:.2%}, and at most {most_invested:.2%} may be invested")
    if (rest := wanted[~pinned & ~frozen].sum()) > (room := max(0.0, most_invested - fixed)):
        wanted[~pinned & ~frozen] *= room / rest

    size = Size.of(book, limits.mandate)
    free = limits.programme(wanted, held, frozen, size.odd)
    for column in np.flatnonzero(pinned):
        least, most = (
            max(free.least[column], min(limits.own_floors[column], target[symbols[column]])),
            free.most[column],
        )
        if not least - NEAR <= wanted[column] <= most + NEAR:
            allowed = "has no current price, so it stays" if frozen[column] else f"may be {least:.2%} to {most:.2%}"
            raise InputError(f"weights: {symbols[column]} {allowed}, not {wanted[column]:.2%}")
    programme = replace(free, least=np.where(pinned, wanted, free.least), most=np.where(pinned, wanted, free.most))
    found = limits.towards(programme, choose_assets(programme, limits.mandate)[1], size)
    if missed := [symbols[column] for column in np.flatnonzero(pinned & (np.abs(found - wanted) > NEAR))]:
        raise InputError(f"weights: the limits on turnover, orders or holdings do not let {some(missed)} get there")
    # A portfolio in breach may need several rebalances, so the first target need not be within the limits either.
    before, after = (
        free.breach(each) + discrete_breach(each, free, limits.mandate)
        for each in (np.array([target[symbol] for symbol in symbols]), found)
    )
    if after > before + NEAR:
        raise InputError("weights: together they break the mandate's limits on groups, cash, floors or concentration")
    return dict(zip(symbols, np.where(pinned, wanted, found).tolist(), strict=True))
