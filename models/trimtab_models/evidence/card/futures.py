"""Made-up next years: blocks of real rows in a new order, as they were or shocked, after today's real history."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trimtab_models.agents.prior import LOOK_BACK_YEARS
from trimtab_models.evidence.metrics import NOTHING
from trimtab_models.prices.panel import Panel, Table
from trimtab_models.prices.scenario import BLOCK_YEARS, Scenario, draw_rows

CORRELATION = 0.9
LEAST_GROWTH = 0.01


def more_volatile(moves: Table) -> Table:
    return np.asarray(2 * moves - moves.mean(axis=0))


def more_correlated(moves: Table) -> Table:
    """Each asset keeps its mean and volatility, and takes most of its moves from the market."""

    def scores(values: Table) -> Table:
        return np.asarray((values - values.mean(axis=0)) / values.std(axis=0).clip(min=NOTHING**0.5))

    own = scores(moves)
    market = scores(own.mean(axis=1, keepdims=True))
    rest = scores(own - market * (own * market).mean(axis=0))
    mixed = scores(CORRELATION**0.5 * market + (1 - CORRELATION) ** 0.5 * rest)
    return np.asarray(moves.mean(axis=0) + mixed * moves.std(axis=0))


class Shock(NamedTuple):
    name: str
    paths: int = 250
    reshape: Callable[[Table], Table] = np.copy
    """Of the returns (rows, assets) that paths are drawn from."""
    market_gap: float = 0.0
    asset_gap: float = 0.0
    """A gap falls on one random row of each path."""


SHOCKS = (
    Shock("As in history", paths=1000),
    Shock("All prices gap down 20%", market_gap=-0.2),
    Shock("One asset gaps down 50%", asset_gap=-0.5),
    Shock("Volatility doubles", reshape=more_volatile),
    Shock(f"Correlations rise to about {CORRELATION}", reshape=more_correlated),
)


def without_gaps(panel: Panel) -> Panel:
    """The assets listed today, at today's closes and volume. One without a return takes the mean of the others'."""
    listed = panel.select(np.array(panel.symbols)[panel.listed[-1]].tolist())
    listed = listed.rows(listed.full_rows)
    growth = listed.frame(listed.growth)
    growth = growth.mask(growth.isna(), growth.mean(axis=1), axis=0).fillna(1)
    close = listed.frame(listed.close).ffill().iloc[-1].fillna(1)
    volume = listed.frame(listed.volume).where(listed.volume > 0).ffill().tail(21).mean()
    closes, volumes = (np.broadcast_to(each.to_numpy(), growth.shape) for each in (close, volume))
    return Panel(listed.dates, listed.symbols, closes, growth.cumprod().to_numpy(), volumes, panel.signals)


def futures(panel: Panel, pool: range, length: int, shock: Shock) -> Callable[[int], Scenario]:
    """From a path's number to the path: the panel's latest rows, then `length` from the pool.

    A number draws the same rows under every shock.
    """
    past = np.arange(len(panel))[-(LOOK_BACK_YEARS * panel.periods_per_year + 1) :]
    source = (1 + shock.reshape(panel.growth[pool.start : pool.stop] - 1)).clip(min=LEAST_GROWTH)

    def path(number: int) -> Scenario:
        rng = np.random.default_rng(number)
        rows = draw_rows(pool, length, BLOCK_YEARS * panel.periods_per_year, rng)
        growth, day = source[rows - pool.start], rng.integers(panel.periods_per_year)
        growth[day] *= 1 + shock.market_gap
        growth[day, rng.integers(len(panel.symbols))] *= 1 + shock.asset_gap
        return Scenario.of(panel, np.append(past, rows), np.vstack([panel.growth[past], growth]))

    return path
