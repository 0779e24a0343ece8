"""The projection as a mathematical programme: quadratic for the weights, integer for which assets to hold.

It always has an answer. Caps are met as far as selling can meet them. After that, in falling order of
price, it may miss floors, the turnover cap, and the wanted total.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import clarabel
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from trimtab_models.market.bounds import fit_box
from trimtab_models.market.mandate import UCITS_LARGE_TOTAL, UCITS_SMALL

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

ROUNDING = 1e-7
"""Weights this close are the same: the solver's answers are good to about this."""
CAP_WEIGHT = 10
"""How much worse it is to miss a cap than a floor."""
FLOOR_PRICE, TURNOVER_PRICE, TOTAL_PRICE = 500.0, 25.0, 2.0
"""Each is well above what the next could gain by a unit of it, and the last above what the distance could."""


@dataclass(frozen=True)
class Programme:
    """Vectors are (assets,) shares of the value, unless they follow `rows`."""

    wanted: Array
    total: float | None
    """What the weights should sum to. With None, cash takes up what the limits move."""
    held: Array
    least: Array
    most: Array
    """These two always hold."""
    own_floors: Array
    rows: Array
    """(rows, assets) of ones and zeros: the assets of each group, and last all of them."""
    floors: Array
    caps: Array
    turnover: float
    odd: Mask
    """Holdings of less than a lot, which do not count among the assets held."""

    def breach(self, weights: Array) -> float:
        """How far the weights are outside the ranges."""
        rows, floors, prices = self._floors
        over = (self.rows @ weights - self.caps).clip(min=0).sum()
        return float(prices @ (floors - rows @ weights).clip(min=0) + CAP_WEIGHT * over)

    def strain(self, weights: Array) -> float:
        """The price of all that the weights miss."""
        total = 0 if self.total is None else abs(weights.sum() - self.total)
        return FLOOR_PRICE * self.breach(weights) + TURNOVER_PRICE * self.overturn(weights) + TOTAL_PRICE * total

    def nearest(self) -> Array:
        """The allowed weights that are nearest to the wanted ones, by Euclidean distance."""
        low = self.own_floors.clip(self.least, self.most)
        total = self.wanted.clip(low, self.most).sum() if self.total is None else self.total
        totals = np.array([total]).clip(self.floors[-1], self.caps[-1])
        weights = fit_box(*map(torch.from_numpy, (self.wanted, low, self.most, totals))).numpy()
        sums = self.rows @ weights
        if max(*(sums - self.caps), *(self.floors - sums)[:-1], self.overturn(weights)) > ROUNDING / 100:
            weights = self._model().minimise_distance(self.wanted)
        for exact in (self.least, self.most, self.held):
            weights = np.where(np.abs(weights - exact) < ROUNDING, exact, weights)
        return np.asarray(weights.clip(self.least, self.most))

    def best_choice(self, merit: Array, max_assets: int, kept: Mask, ucits: bool) -> tuple[Mask, Mask]:
        """The assets to hold, `kept` among them, and those that may pass 5%: the most merit at the least strain."""
        model, ones = self._model(), np.ones(len(merit))
        chosen = model.variables(-merit / 100, whole=True)
        large = model.variables(-(merit - UCITS_SMALL) / 100, whole=True)
        model.require(self.least, (0, ones), (chosen, self.least - self.most))
        model.require(-ones * kept, (chosen, -ones))
        model.require(max_assets, (chosen, ones[None]))
        if ucits:
            counted, stuck = model.variables(0 * ones), self.least[self.least > UCITS_SMALL].sum()
            model.require(UCITS_SMALL * ones, (0, ones), (large, -(self.most - UCITS_SMALL).clip(min=0)))
            model.require(UCITS_SMALL * ones, (0, ones), (large, UCITS_SMALL * ones), (counted, -ones))
            model.require(max(UCITS_LARGE_TOTAL, stuck), (counted, ones[None]))
        answer = model.minimise_price() > 0.5
        return answer[chosen : chosen + len(merit)], answer[large : large + len(merit)]

    def overturn(self, weights: Array) -> float:
        trades = weights - self.held
        return max(0.0, float(max(trades.clip(min=0).sum(), -trades.clip(max=0).sum())) - self.turnover)

    @cached_property
    def _floors(self) -> tuple[Array, Array, Array]:
        """The rows that have a floor, the floors, and their weights. One that holds is not given up to mend another."""
        own = np.flatnonzero(self.own_floors)
        rows = np.vstack([self.rows[self.floors > 0], own[:, None] == np.arange(len(self.held))])
        floors = np.concatenate([self.floors[self.floors > 0], self.own_floors[own]])
        return rows, floors, np.where(rows @ self.held > floors - ROUNDING, CAP_WEIGHT / 2, 1.0)

    def _model(self) -> "_Model":
        model, ones, (rows, floors, prices) = _Model(), np.ones(len(self.held)), self._floors
        model.variables(0 * ones, low=self.least)
        model.require(self.most, (0, ones))
        model.require(np.maximum(self.caps, self.rows @ self.least), (0, self.rows))
        short = model.variables(FLOOR_PRICE * prices)
        model.require(-floors, (0, -rows), (short, -np.ones(len(floors))))
        if self.turnover < 1:
            buys, over = model.variables(0 * ones), model.variables(np.array([TURNOVER_PRICE]))
            model.require(self.held, (0, ones), (buys, -ones))
            model.require(self.turnover, (buys, ones[None]), (over, -ones[:1]))
            model.require(self.turnover - self.held.sum(), (buys, ones[None]), (0, -ones[None]), (over, -ones[:1]))
        if self.total is not None:
            off = model.variables(np.array([TOTAL_PRICE]))
            for sign in (1, -1):
                model.require(sign * self.total, (0, sign * ones[None]), (off, -ones[:1]))
        return model


class _Model:
    """Priced variables under linear inequalities, in the form that both solvers take."""

    def __init__(self) -> None:
        self.prices, self.whole, self.limits = list[float](), list[bool](), list[float]()
        self.cells: list[tuple[NDArray[Any], ...]] = []

    def variables(self, prices: Array, low: Array | float = 0.0, whole: bool = False) -> int:
        """Add some, and give the column of the first. A whole one is 0 or 1."""
        first = len(self.prices)
        self.prices += prices.tolist()
        self.whole += [whole] * len(prices)
        self.require(0 * prices - low, (first, -np.ones(len(prices))))
        return first

    def require(self, limits: Array | float, *terms: tuple[int, Array]) -> None:
        """The sum of the terms is at most `limits`. A term is a first column, and a matrix or its diagonal."""
        for first, factors in terms:
            place = factors.nonzero()
            self.cells.append((factors[place], len(self.limits) + place[0], first + place[-1]))
        self.limits += np.atleast_1d(limits).tolist()

    def minimise_distance(self, wanted: Array) -> Array:
        """The first variables, when half their squared distance from `wanted` is added to the price."""
        count, prices, settings = len(wanted), np.array(self.prices), clarabel.DefaultSettings()
        prices[:count] -= wanted
        settings.verbose, settings.direct_solve_method = False, "qdldl"
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
        squares = sparse.csc_matrix(
            (np.ones(count), np.arange(count), np.arange(len(prices) + 1).clip(max=count)), (len(prices),) * 2
        )
        # An interior-point method needs an interior, which a pinned asset or a cap that is just met does not leave.
        limits, cones = np.array(self.limits) + ROUNDING / 100, [clarabel.NonnegativeConeT(len(self.limits))]
        for step in (0.99, 0.7):
            settings.max_step_fraction = step
            answer = clarabel.DefaultSolver(squares, prices, self._matrix(), limits, cones, settings).solve()
            if str(answer.status) in ("Solved", "AlmostSolved"):
                return np.array(answer.x[:count])
        raise ArithmeticError(f"the projection's solver ended with {answer.status}")

    def minimise_price(self) -> Array:
        from scipy.optimize import milp  # It takes longer to import than most backtests take to run.

        # The search is bounded by nodes and not by time, so that its answer does not depend on the machine's load.
        # After a presolve, HiGHS now and then prints to stdout, which would spoil a command's JSON.
        answer = milp(
            self.prices,
            integrality=self.whole,
            bounds=(0, np.where(self.whole, 1, np.inf)),
            constraints=(self._matrix(), -np.inf, self.limits),
            options={"node_limit": 30, "mip_rel_gap": 1e-4, "presolve": False},
        )
        if answer.x is None:
            raise ArithmeticError(f"the choice of assets failed: {answer.message}")
        return np.asarray(answer.x)

    def _matrix(self) -> Any:
        values, rows, columns = map(np.concatenate, zip(*self.cells, strict=True))
        return sparse.csc_matrix((values, (rows, columns)), (len(self.limits), len(self.prices)))
