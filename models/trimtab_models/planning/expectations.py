"""What a goal plan expects of each asset: as the user gives it, or from history."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from trimtab_models.agents.moments import Sample, returns_needed
from trimtab_models.errors import InputError, some
from trimtab_models.planning.g_learner import Array
from trimtab_models.planning.invisible_hand import InvisibleHandRequest, estimate_invisible_hand
from trimtab_models.planning.request import Request
from trimtab_models.prices.calendar import require_one_rhythm
from trimtab_models.prices.panel import Panel

PRIOR_SHARPE, PRIOR_YEARS = 0.25, 25
"""Before its history is seen, an asset's Sharpe ratio is taken to be 0.25, give or take 1 / sqrt(25)."""
LEAST_EIGENVALUE = 1e-6
MOST_ASSETS = 200

Source = Literal["given", "history", "invisible_hand"]


class Beliefs(Request):
    """Yearly figures, by symbol. Risk comes either from `volatilities` and `correlations`, or from prices."""

    returns: dict[str, Annotated[float, Field(ge=-0.5, le=1)]] = Field(
        {}, max_length=MOST_ASSETS, description="Expected yearly returns: 0.07 is 7%. Others are estimated from prices."
    )
    estimate: Literal["history", "invisible_hand"] = Field(
        "history", description="Shrunk history, or the invisible hand for the assets on which it passes its test."
    )
    volatilities: dict[str, Annotated[float, Field(ge=0.0001, le=2)]] = Field(
        {}, max_length=MOST_ASSETS, description="Without prices, each asset's yearly volatility: 0.15 is 15%."
    )
    correlations: dict[str, dict[str, Annotated[float, Field(ge=-1, le=1)]]] = Field(
        {}, max_length=MOST_ASSETS, description='Without prices, each pair of assets once: {"A": {"B": 0.3}}.'
    )


class Expectations(NamedTuple):
    symbols: tuple[str, ...]
    returns: Array
    """(assets,) the mean of a year's return."""
    covariance: Array
    """(assets, assets) yearly."""
    sources: list[Source]


def expectations(beliefs: Beliefs, panel: Panel | None, cash_rate: float, years: float) -> Expectations:
    if panel is None:
        return _given(beliefs)
    if beliefs.volatilities or beliefs.correlations:
        raise InputError("risk is estimated from the prices: give either those, or volatilities and correlations")
    if len(panel.symbols) > MOST_ASSETS:
        raise InputError(f"a plan takes at most {MOST_ASSETS} assets, and the prices have {len(panel.symbols)}")
    require_known("returns", beliefs.returns, panel.symbols)
    returns, covariance = _from_history(panel, cash_rate)
    found: dict[str, tuple[float, Source]] = {s: (r, "history") for s, r in zip(panel.symbols, returns, strict=True)}
    if beliefs.estimate == "invisible_hand":
        hand = estimate_invisible_hand(InvisibleHandRequest(years=years), panel)
        if not hand.trusted:
            raise InputError(f"{hand.summary} Use shrunk history, or give the returns.")
        found |= {
            s: (r, "invisible_hand") for s, each in hand.assets.items() if (r := each.expected_return) is not None
        }
    found |= {symbol: (each, "given") for symbol, each in beliefs.returns.items()}
    returns, sources = np.array([each for each, _ in found.values()]), [source for _, source in found.values()]
    return Expectations(panel.symbols, returns, covariance, sources)


def require_known(field: str, named: Mapping[str, object], symbols: Sequence[str]) -> None:
    if unknown := sorted(set(named) - set(symbols)):
        raise InputError(f"{field} names an unknown symbol: {some(unknown)}")


def _given(beliefs: Beliefs) -> Expectations:
    symbols = tuple(sorted({*beliefs.returns, *beliefs.volatilities}))
    if not symbols or beliefs.estimate != "history":
        raise InputError("give prices to estimate from, or each asset's expected return and volatility")
    if partial := sorted(set(beliefs.returns) ^ set(beliefs.volatilities)):
        raise InputError(f"without prices, an asset needs both an expected return and a volatility: {some(partial)}")
    places = {symbol: place for place, symbol in enumerate(symbols)}
    correlation = np.where(np.eye(len(symbols)), 1, np.nan)
    for first, others in beliefs.correlations.items():
        require_known("correlations", {first: 1, **others}, symbols)
        for second, value in others.items():
            pair = places[first], places[second]
            if not np.isnan(correlation[pair]) and correlation[pair] != value:
                raise InputError(f"the correlation of {first} and {second} is both {correlation[pair]:g} and {value:g}")
            correlation[pair] = correlation[pair[::-1]] = value
    if missing := _pairs(np.isnan(correlation), symbols):
        raise InputError(f"no correlation is given for {missing}")
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < LEAST_EIGENVALUE:
        mixed = some(np.array(symbols)[np.abs(vectors[:, 0]) > 0.1 * np.abs(vectors[:, 0]).max()])
        if values[0] < -LEAST_EIGENVALUE:
            raise InputError(f"the correlations of {mixed} contradict each other: a mix would have a negative variance")
        raise InputError(f"the covariance is singular: a mix of {mixed} has no risk. Leave one of them out")
    returns, volatility = (np.array([each[s] for s in symbols]) for each in (beliefs.returns, beliefs.volatilities))
    return Expectations(symbols, returns, correlation * np.outer(volatility, volatility), ["given"] * len(symbols))


def _from_history(panel: Panel, cash_rate: float) -> tuple[Array, Array]:
    require_one_rhythm(panel.dates)
    periods = panel.periods_per_year
    sample = Sample.of(panel, 0, len(panel) - 1, periods)
    if not (usable := sample.enough & panel.listed[-1]).all():
        needs = f"a recent price, {returns_needed(periods)} returns, and a price that moves"
        raise InputError(f"leave out {some(np.array(panel.symbols)[~usable])}: a plan needs {needs}")
    # Shrinking would pass two copies of one asset off as two assets.
    if twins := _pairs(np.abs(np.atleast_2d(np.corrcoef(sample.deviations.T))) > 1 - LEAST_EIGENVALUE, panel.symbols):
        raise InputError(f"the covariance is singular: {twins} move as one. Leave one of each pair out")
    moments, years = sample.moments(usable), sample.known.sum(0) / periods
    prior = moments.cash_return(cash_rate) + PRIOR_SHARPE * moments.volatility
    mean = (years * moments.mean + PRIOR_YEARS * prior) / (years + PRIOR_YEARS)
    return (1 + mean / periods) ** periods - 1, moments.covariance


def _pairs(marked: np.typing.NDArray[np.bool_], symbols: Sequence[str]) -> str:
    return some((f"{symbols[a]} and {symbols[b]}" for a, b in np.argwhere(np.triu(marked, 1))), between="; ")
