"""Which states of the market training saw, and how much of the test lay outside them."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from trimtab_models.evidence.card.subject import Subject
from trimtab_models.prices.notes import LARGE_MOVE
from trimtab_models.prices.panel import Panel

VOLATILITY, TREND, CORRELATION = "Market volatility", "Market return in a quarter", "Mean correlation"
MOST_POINTS = 1500


class Gauge(BaseModel):
    name: str
    first_fit: tuple[float, float] = Field(description="The lowest and highest that the test's first fit saw.")
    final_fit: tuple[float, float] = Field(description="The same for the model that would serve.")
    latest: float
    outside: float = Field(description="The share of the test's dates beyond what the fit in charge had seen.")


class State(BaseModel):
    day: date
    volatility: float
    trend: float
    outside: bool | None = Field(description="Null before the test.")


class Coverage(BaseModel):
    outside: float = Field(description="The share of the test's dates on which any gauge was.")
    gauges: list[Gauge]
    states: list[State] = Field(description="A sample of the dates.")


def gauges_of(panel: Panel, signals: Iterable[str] = ()) -> pd.DataFrame:
    """The market is the mean of the assets, over the trailing quarter. A signal is its mean over the assets."""
    window = max(6, panel.periods_per_year // 4)
    growth = panel.frame(panel.growth).iloc[panel.full_rows]
    returns = growth.where((growth < LARGE_MOVE) & (growth > 1 / LARGE_MOVE)) - 1
    market = returns.mean(axis=1).dropna()
    variance, deviations = market.rolling(window).var(), returns.rolling(window, min_periods=window // 2).std()
    # The market's variance is the assets' own plus the correlation times their cross terms.
    own = (deviations**2).mean(axis=1) / deviations.count(axis=1)
    cross = deviations.mean(axis=1) ** 2 - own
    found = {
        VOLATILITY: (variance * panel.periods_per_year) ** 0.5,
        TREND: (market + 1).apply(np.log).rolling(window).sum().apply(np.expm1),
        CORRELATION: ((variance - own) / cross.where(cross > 1e-18)).clip(-1, 1),
    }
    found |= {f"Signal {name}": panel.frame(panel.signal(name).values).mean(axis=1) for name in signals}
    return pd.DataFrame(found).dropna(subset=VOLATILITY)


def coverage(subject: Subject) -> Coverage | None:
    """None for a strategy, which is not trained."""
    if not subject.final.learns:
        return None
    trained, met = (gauges_of(panel, subject.final.signals) for panel in (subject.source[0], subject.panel))
    fitted, test = pd.DatetimeIndex(list(subject.fits)), met.loc[str(subject.evidence.start) :]
    low, high = (each.ffill().reindex(fitted, method="ffill") for each in (trained.cummin(), trained.cummax()))
    names = [name for name in test if low[name].notna().all() and test[name].notna().any()]
    if not names:
        return None
    beyond = (test < low.reindex(test.index, method="ffill")) | (test > high.reindex(test.index, method="ffill"))
    gauges = [
        Gauge(
            name=str(name),
            first_fit=(low[name].iloc[0], high[name].iloc[0]),
            final_fit=(trained[name].min(), trained[name].max()),
            latest=test[name].dropna().iloc[-1],
            outside=beyond[name].mean(),
        )
        for name in names
    ]
    outside = beyond[names].any(axis=1)
    states = pd.concat([trained.loc[: str(min(subject.fits))], test.iloc[1:]])
    states = states.iloc[:: len(states) // MOST_POINTS + 1]
    return Coverage(
        outside=outside.mean(),
        gauges=gauges,
        states=[
            State(day=day.date(), volatility=volatility, trend=trend, outside=outside.get(day))
            for day, volatility, trend in states[[VOLATILITY, TREND]].itertuples()
        ],
    )
