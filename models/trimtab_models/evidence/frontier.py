"""The efficient frontier of a whole history. It is in-sample: nobody knew these means at the start."""

from datetime import date
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from trimtab_models.agents.classical import least_variance, tangency
from trimtab_models.agents.moments import Moments, Sample, returns_needed
from trimtab_models.errors import InputError, some
from trimtab_models.market.terms import Terms
from trimtab_models.prices.calendar import require_one_rhythm
from trimtab_models.prices.panel import Panel, Table

SUMMARY = (
    "In-sample, before costs and without a mandate: these portfolios were chosen knowing the returns that they are "
    "measured on, so their figures are no forecast."
)


class Point(BaseModel):
    """A long-only, fully invested portfolio, and the yearly figures that the estimates give it."""

    annual_return: float
    volatility: float
    sharpe: float
    weights: dict[str, float] = Field(description="The assets that it holds, largest first.")


class Frontier(BaseModel):
    summary: str = SUMMARY
    in_sample: Literal[True] = True
    start: date
    end: date
    cash_rate: float
    points: list[Point] = Field(description="Evenly spaced returns, from the least variance to the highest return.")
    max_sharpe: Point | None = Field(description="Null where no asset beat cash.")
    equal_weight: Point
    left_out: list[str]
    notes: list[str]


def efficient_frontier(panel: Panel, points: int = 10, cash_rate: float = 0.0) -> Frontier:
    """Among the assets that are still listed on the last row, from all of their returns."""
    if not 2 <= points <= 100:
        raise InputError(f"a frontier has 2 to 100 points, not {points}")
    cash_rate = Terms(cash_rate=cash_rate).cash_rate
    require_one_rhythm(panel.dates)
    sample = Sample.of(panel, 0, len(panel) - 1, panel.periods_per_year)
    among, symbols = sample.enough & panel.listed[-1], np.array(panel.symbols)
    needs = f"a recent price, {returns_needed(panel.periods_per_year)} returns, and a price that moves"
    if not among.any():
        raise InputError(f"no asset has what a frontier needs: {needs}")
    moments, left_out = sample.moments(among), symbols[~among].tolist()

    def point(weights: Table) -> Point:
        return _point(weights, symbols[among].tolist(), moments, cash_rate)

    try:
        safest, best = least_variance(moments), tangency(moments, cash_rate)
        low, high = safest @ moments.mean, moments.mean.max()
        targets = np.linspace(low, high, points if high - low > 1e-6 else 1)[1:]
        portfolios = [safest, *(least_variance(moments, target) for target in targets)]
    except ArithmeticError as error:
        raise InputError(f"these prices give no reliable frontier, since {error}") from error
    notes = [f"Left out, since an asset needs {needs}: {some(left_out)}."] if left_out else []
    if (partial := among & (panel.priced.argmax(0) > len(panel) / 10)).any():
        notes.append(f"These start late, so their means come from a shorter period: {some(symbols[partial])}.")
    return Frontier(
        start=panel.day(0),
        end=panel.day(-1),
        cash_rate=cash_rate,
        points=[point(weights) for weights in portfolios],
        max_sharpe=point(best) if best.any() else None,
        equal_weight=point(np.full(among.sum(), 1 / among.sum())),
        left_out=left_out,
        notes=notes,
    )


def _point(weights: Table, symbols: list[str], moments: Moments, cash_rate: float) -> Point:
    mean, volatility = weights @ moments.mean, np.sqrt(weights @ moments.covariance @ weights)
    return Point(
        annual_return=mean,
        volatility=volatility,
        sharpe=(mean - moments.cash_return(cash_rate)) / volatility,
        weights={symbols[i]: weights[i] for i in np.argsort(-weights, kind="stable") if weights[i]},
    )
