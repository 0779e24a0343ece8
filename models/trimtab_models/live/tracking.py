"""Values a portfolio date by date, beside a shadow that holds equal weight."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.decision import decide, observe
from trimtab_models.market.book import Book, Trade
from trimtab_models.market.ledger import TINY, Market, drift
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.projection import Limits, Size
from trimtab_models.market.terms import Terms
from trimtab_models.prices.actions import LARGEST_REST
from trimtab_models.prices.calendar import cash_levels
from trimtab_models.prices.guards import suspects
from trimtab_models.prices.panel import Panel

Series = NDArray[np.float64]

LOOK_BACK = 126
"""The rows that the shadow reads: enough for its costs, and for a decision that is not yet filled."""


class Point(NamedTuple):
    """One date's close. Both values start from the opening book's, and count dividends."""

    day: date
    value: float
    shadow: float
    shadow_weights: Series
    full: bool
    """Most assets have a price: it is no holiday, and no row that has only begun to arrive."""


def realised_growth(
    panel: Panel, start: int, books: Sequence[Book], cash_rate: float, trades: Sequence[Sequence[Trade]] = ()
) -> Series:
    """The growth into each row after `start`. `books` has what was held into `start`, and into each of those rows.

    A book is valued at the previous closes times the total return since. What the `trades` that led to it cost, in
    fees or in prices away from those closes, counts on its row. Any other change of book is no gain and no loss.
    """
    rows, (cash, positions) = slice(start, start + len(books)), _tables(panel, books)
    closes = np.take_along_axis(panel.close, panel.last_priced[rows], axis=0)
    levels = np.take_along_axis(panel.adjusted, panel.last_priced[rows], axis=0)
    interest, amounts = cash_levels(panel.dates[rows], cash_rate), np.nan_to_num(positions[1:] * closes[:-1])
    before = cash[1:] + amounts.sum(axis=1)
    for row, made in enumerate(trades[1:]):
        before[row] += sum(_cost(trade, closes[row, panel.symbols.index(trade.symbol)]) for trade in made)
    after = cash[1:] * interest[1:] / interest[:-1] + np.nansum(amounts * levels[1:] / levels[:-1], axis=1)
    # A book that is overdrawn by more than it holds has lost everything, and has no return from then on.
    return np.asarray(np.divide(after, before, out=np.ones_like(after), where=before > 0).clip(min=TINY))


def _cost(trade: Trade, close: float) -> float:
    """A price that is far from the close is on the other side of a split."""
    price = float(trade.price)
    slippage = price - close if trade.final or 1 / LARGEST_REST < price / close < LARGEST_REST else 0
    return float(trade.fee) + float(trade.quantity) * (slippage if trade.side == "buy" else -slippage)


def track(
    panel: Panel,
    terms: Terms,
    opened: date,
    past: Sequence[Point],
    books: Sequence[Book],
    mandates: Sequence[Mandate],
    trades: Sequence[Sequence[Trade]] = (),
) -> list[Point]:
    """The points that follow `past`, up to the last row. With no `past` they start on the day it was `opened`.

    `books` and `mandates` are those in force on each of the last rows: from the last of `past`, or from `opened`.
    `past` must reach `LOOK_BACK` rows back, or to `opened`.
    """
    start = len(panel) - len(books)
    cash, positions = _tables(panel, books[:1])
    amounts = positions[0] * panel.close[panel.last_priced[start], np.arange(len(panel.symbols))]
    worth = max(cash[0] + amounts.sum(), TINY)
    opening = Point(opened, worth, worth, amounts / max(worth, amounts.sum()), True)
    growth = np.append(1.0, realised_growth(panel, start, books, terms.cash_rate, trades))
    values = (past[-1] if past else opening).value * growth.cumprod()

    window = panel.rows(slice(max(0, start - LOOK_BACK), None))
    first, full = len(window) - len(books), set(window.full_rows.tolist())
    shadow = _Shadow(window, terms, opened)
    points = dict(zip(range(first, -1, -1), reversed(past or [opening]), strict=False))
    for row, value, mandate in zip(range(first, len(window)), values.tolist(), mandates, strict=True):
        if row > first:
            points[row] = Point(window.day(row), value, *shadow.drifted(points[row - 1], row), row in full)
        if row > first or not past:
            points[row] = shadow.filled(points, row, mandate)
    return [points[row] for row in range(first + bool(past), len(window))]


class _Shadow:
    """Equal weight on the ledger, a row at a time, so that it can carry on from any stored point."""

    def __init__(self, panel: Panel, terms: Terms, opened: date) -> None:
        # As in the books, an asset without a price is frozen, and orders on slow bars do not wait for the next bar.
        self.panel, self.market = panel, Market(panel, terms, write_off=False)
        delay = terms.delay * (panel.periods_per_year > 52)
        decisions, fills = panel.schedule(terms.rebalance, delay, panel.row_from(opened)).tolist()
        self.decided_on = dict(zip(fills, decisions, strict=True))

    def drifted(self, before: Point, row: int) -> tuple[float, Series]:
        move = self.market.move(torch.tensor([row - 1]), torch.tensor([row])).at(0)
        weights, growth = drift(torch.tensor(before.shadow_weights), move)
        return before.shadow * float(growth), weights.numpy()

    def filled(self, points: dict[int, Point], row: int, mandate: Mandate) -> Point:
        """The row's point after the fill that is due on it, if one is."""
        if (decision := self.decided_on.get(row)) is None:
            return points[row]
        seen, now, tariff, policy = points[decision], points[row], self.market.tariff, EqualWeight()
        limits, capacity = Limits(mandate, self.panel.symbols, tariff.terms), tariff.capacity_at(decision)
        situation = observe(policy, self.panel, torch.tensor([decision])).at(0)
        target = decide(
            policy, situation, torch.tensor(seen.shadow_weights), limits, Size(seen.shadow, capacity)
        ).target
        frozen = ~(self.market.priced[decision] & self.market.priced[row])
        # Nobody trades at a bad tick.
        for suspect in suspects(self.panel.rows(slice(row + 1)), row):
            frozen[self.panel.symbols.index(suspect.symbol)] = True
        costs = tariff.at(row).in_units_of(now.shadow)
        fill = limits.fill(torch.tensor(now.shadow_weights), target, frozen, costs, Size(now.shadow, capacity))
        return now._replace(shadow=now.shadow * float(fill.left), shadow_weights=fill.weights.numpy())


def _tables(panel: Panel, books: Sequence[Book]) -> tuple[Series, Series]:
    """Cash (books,) and quantities (books, assets)."""
    positions = [[book.positions.get(symbol, 0) for symbol in panel.symbols] for book in books]
    return np.array([book.cash for book in books], float), np.array(positions, float)
