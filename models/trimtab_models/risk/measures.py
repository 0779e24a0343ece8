"""The risk of the current, the proposed and equal weights, side by side. Cash counts as riskless and earns nothing."""

import math
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from trimtab_models.agents.moments import LEAST_VOLATILITY, returns_needed
from trimtab_models.errors import InputError, listed
from trimtab_models.market.case import Case
from trimtab_models.market.money import Amount
from trimtab_models.prices.calendar import require_one_rhythm
from trimtab_models.prices.notes import jumps
from trimtab_models.prices.panel import Panel, Table
from trimtab_models.risk.history import MOST_PROXIED, History, Proxied, Window, known_on
from trimtab_models.risk.stress import Stress, past_stresses, shocks

ONE_IN = 20
"""VaR and CVaR are of the worst one return in this many."""
FEWEST_FOR_TAIL = 3 * ONE_IN


class Profile(BaseModel):
    """The risk of one set of weights. Losses are shares of the value, and a gain is negative."""

    model_config = ConfigDict(allow_inf_nan=False)

    volatility: float | None = Field(description="Yearly.")
    var: float | None = Field(description="Historical value at risk, over one bar.")
    cvar: float | None = Field(description="The mean loss in the tail that `var` bounds.")
    reason: str | None = Field(description="Why any of those three is null.")
    proxied: Proxied | None = Field(description="The holdings that lack some of the window's returns.")
    invested: float
    largest_weight: float
    top_five: float
    effective_assets: float | None = Field(description="How many equal holdings are as concentrated. Null in all cash.")
    risk_shares: dict[str, float] | None = Field(description="Of the variance. They sum to 1. Null if there is none.")
    stresses: list[Stress]


class Measures(BaseModel):
    window: Window
    level: float = Field(description="Of VaR and CVaR.", examples=[0.95])
    current: Profile
    proposed: Profile = Field(description="The weights after the orders and their fees.")
    equal: Profile = Field(description="Equal weight within the mandate, which is what the fallback would target.")
    cost: Amount
    cost_bps: float = Field(description="Of the portfolio's value.")
    cost_bps_of_traded: float | None = Field(description="Of the buys and sells together. Null with no orders.")
    notes: list[str]


def measure(panel: Panel, case: Case, equal: Mapping[str, float]) -> Measures:
    """Prices after the closes that sized the orders play no part."""
    history, traded = History(known_on(panel, case.before.as_of)), sum(case.traded.values())
    books = (case.before.weights, case.after.weights, equal)
    weights = np.array([[book[symbol] for symbol in panel.symbols] for book in books])
    return Measures(
        window=history.window,
        level=1 - 1 / ONE_IN,
        current=profile(history, weights[0]),
        proposed=profile(history, weights[1]),
        equal=profile(history, weights[2]),
        cost=case.fees,
        cost_bps=float(10_000 * case.fees / case.before.value),
        cost_bps_of_traded=float(10_000 * case.fees / traded) if traded else None,
        notes=_doubts(history, weights.max(axis=0)),
    )


def profile(history: History, weights: Table) -> Profile:
    """`weights` (assets,) are held at the start of every bar of the window."""
    volatility = var = cvar = shares = None
    reason = unmeasured = _too_little(history, weights, "Volatility", returns_needed(history.periods))
    if not unmeasured:
        returns = history.returns @ weights
        volatility = returns.std(ddof=1) * np.sqrt(history.periods)
        if volatility > 1e-9:
            spread = returns - returns.mean()
            parts = weights * (spread @ history.returns) / (spread @ spread)
            shares = dict(zip(history.panel.symbols, parts.tolist(), strict=True))
        if not (reason := _too_little(history, weights, "VaR", FEWEST_FOR_TAIL)):
            var, cvar = _tail(returns)
    return Profile(
        volatility=volatility,
        var=var,
        cvar=cvar,
        reason=reason,
        proxied=history.proxied(weights, history.counts < len(history.own)),
        invested=weights.sum(),
        largest_weight=weights.max(),
        top_five=np.sort(weights)[-5:].sum(),
        effective_assets=weights.sum() ** 2 / squares if (squares := weights @ weights) else None,
        risk_shares=shares,
        stresses=[*past_stresses(history, weights), *shocks(history, weights, unmeasured)],
    )


def _tail(returns: Table) -> tuple[float, float]:
    """VaR and CVaR as in Rockafellar and Uryasev (2002): the return on the tail's edge counts in part."""
    losses, size = np.sort(-returns)[::-1], len(returns) / ONE_IN
    var = losses[math.ceil(size) - 1]
    return var, var + (losses - var).clip(min=0).sum() / size


def _too_little(history: History, weights: Table, figure: str, needed: int) -> str | None:
    if len(history.own) < needed:
        return f"{figure} needs {needed} returns, and the prices give {len(history.own)}."
    if weights[history.counts < needed].sum() > MOST_PROXIED * weights.sum():
        return f"{figure} needs {needed} returns, and most of what is held has fewer."
    try:
        require_one_rhythm(history.panel.dates[history.start :])
    except InputError as error:
        return f"In the window, {error}."
    return None


def _doubts(history: History, held: Table) -> list[str]:
    panel = history.panel
    symbols = {symbol for symbol, weight in zip(panel.symbols, held, strict=True) if weight}
    still = np.flatnonzero((held > 0) & (history.volatility * np.sqrt(history.periods) < LEAST_VOLATILITY))
    findings = {
        "These prices did not move in the window, so they count as riskless": [panel.symbols[i] for i in still],
        "These moves count as real, though they may be splits or bad prices": [
            str(jump) for jump in reversed(jumps(panel, panel.adjusted)) if jump.symbol in symbols
        ],
    }
    return listed(findings, 3)
