"""The invisible hand (Halperin and Feldshteyn, 2018): the market as one investor, whose trades pull prices back.

    (next x - x) / x = (theta - kappa x + w'z) dt + noise

x is the total-return level over its mean, which stands in for market value, and z holds the panel's signals. Least
squares finds a positive kappa in most random walks too, so each asset's is tested against simulated ones.
"""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from trimtab_models.errors import InputError, some
from trimtab_models.planning.g_learner import Array
from trimtab_models.planning.request import Request, Seed
from trimtab_models.prices.calendar import require_one_rhythm
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent, steps

FEWEST_RETURNS = 60
FUTURES, STEPS = 4000, 100


class InvisibleHandRequest(Request):
    years: float = Field(1, gt=0, le=60, description="The horizon over which expected returns are averaged.")
    level: float = Field(
        0.05, ge=0.01, le=0.1, description="The chance of trusting any asset, if all are random walks."
    )
    simulations: int = Field(499, ge=99, le=1999, description="How many markets of random walks to test against.")
    seed: Seed = 0


class Reversion(BaseModel):
    theta: float = Field(description="The yearly drift at a level of zero, with the signals at their means.")
    kappa: float = Field(description="The yearly drift that is lost as the level rises by its mean.")
    signals: dict[str, float] = Field(description="The yearly drift for each unit of a signal. These are not tested.")
    volatility: float = Field(description="Yearly, of what the fit leaves.")
    score: float = Field(description="kappa over its usual standard error.")
    p_value: float = Field(description="The share of markets of random walks in which some asset scored as much.")
    expected_return: float | None = Field(description="Yearly, over the horizon. Null unless the test is passed.")


class InvisibleHand(BaseModel):
    summary: str = Field(description="The verdict, in words.")
    trusted: list[str] = Field(description="The assets that pass the test.")
    score_needed: float = Field(description="An asset passes with a score above this.")
    assets: dict[str, Reversion] = Field(description="Each asset's fit.")


class _Fit(NamedTuple):
    theta: float
    kappa: float
    slopes: list[float]
    volatility: float
    level: float
    """Today's x."""
    scores: Array
    """(1 + simulations,) the real history's first."""


def estimate_invisible_hand(request: InvisibleHandRequest, panel: Panel, progress: Progress = silent) -> InvisibleHand:
    """The null gives each date's returns a random sign, which keeps their sizes and their correlations."""
    require_one_rhythm(panel.dates)
    rng = np.random.default_rng(request.seed)
    signs = rng.choice([-1.0, 1.0], (request.simulations, len(panel)))
    fits = [_fit(panel, column, signs) for column, _ in steps(range(len(panel.symbols)), progress)]
    best_by_luck = np.sort(np.max([fit.scores[1:] for fit in fits], 0))
    needed = max(0.0, float(best_by_luck[-int(request.level * (request.simulations + 1))]))
    assets = {
        symbol: Reversion(
            theta=fit.theta,
            kappa=fit.kappa,
            signals=dict(zip(panel.signals, fit.slopes, strict=True)),
            volatility=fit.volatility,
            score=fit.scores[0],
            p_value=(1 + (best_by_luck >= fit.scores[0]).sum()) / (1 + request.simulations),
            expected_return=_expected_return(fit, request.years, rng) if fit.scores[0] > needed else None,
        )
        for symbol, fit in zip(panel.symbols, fits, strict=True)
    }
    trusted = [symbol for symbol, each in assets.items() if each.expected_return is not None]
    summary = (
        f"The invisible hand finds more reversion than random walks show in {some(trusted)}."
        if trusted
        else "The invisible hand finds no more reversion in these prices than random walks show, so it is not trusted."
    )
    return InvisibleHand(summary=summary, trusted=trusted, score_needed=needed, assets=assets)


def _fit(panel: Panel, column: int, signs: Array) -> _Fit:
    symbol, dt, rows = panel.symbols[column], 1 / panel.periods_per_year, np.flatnonzero(panel.priced[:, column])
    moves = np.diff(np.log(panel.adjusted[rows, column]))
    signals = np.column_stack(
        [np.ones(len(moves)), *(panel.signal(s).values[rows[:-1], column] for s in panel.signals)]
    )
    used = np.isfinite(signals).all(1) & (np.diff(rows) == 1)
    if used.sum() < FEWEST_RETURNS + len(panel.signals) or moves[used].std() < 1e-9 or not panel.listed[-1, column]:
        needs = f"a recent price that moves, and over {FEWEST_RETURNS} returns on which every signal is known"
        raise InputError(f"leave out {symbol}: the invisible hand needs {needs}")
    signals = signals[used]
    signals[:, 1:] -= signals[:, 1:].mean(0)
    if np.linalg.matrix_rank(signals / np.abs(signals).max(0).clip(min=1e-300)) < signals.shape[1]:
        raise InputError(f"for {symbol}, a signal is constant or repeats others, so its effect cannot be told")
    # The null has no trend, since that is when a random walk looks most as if it reverts.
    moves = np.vstack([moves, (moves - moves.mean()) * signs[:, rows[1:]]])
    levels = np.exp(np.pad(moves.cumsum(1), ((0, 0), (1, 0))))
    levels /= levels.mean(1, keepdims=True)
    before, returns, known = levels[:, :-1][:, used], np.expm1(moves[:, used]), np.linalg.qr(signals)[0]
    x, y = (each - each @ known @ known.T for each in (before, returns))
    squares = (x**2).sum(1)
    pulls = -(x * y).sum(1) / squares
    noise = np.sqrt(((y + pulls[:, None] * x) ** 2).sum(1) / (len(signals) - signals.shape[1] - 1))
    theta, *slopes = np.linalg.lstsq(signals, returns[0] + pulls[0] * before[0])[0] / dt
    return _Fit(theta, pulls[0] / dt, slopes, noise[0] / dt**0.5, levels[0, -1], pulls * squares**0.5 / noise)


def _expected_return(fit: _Fit, years: float, rng: np.random.Generator) -> float:
    """The yearly rate that compounds to the mean final level, with the signals at their means.

    Given the walk G that x would follow without kappa, x = G / (1 / x0 + kappa * the integral of G).
    """
    # After ten time constants the start is forgotten, and the mean moves no more.
    span = min(years, 10 / max(abs(fit.theta), fit.kappa * fit.level))
    shocks, dt = rng.standard_normal((FUTURES // 2, STEPS)), span / STEPS
    moves = (fit.theta - fit.volatility**2 / 2) * dt + fit.volatility * dt**0.5 * np.vstack([shocks, -shocks])
    walks = np.exp(np.pad(moves.cumsum(1), ((0, 0), (1, 0))))
    growth = walks[:, -1] / (1 + fit.level * fit.kappa * np.trapezoid(walks, dx=dt))
    return float(growth.mean() ** (1 / years) - 1)
