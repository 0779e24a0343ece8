"""What a test earned year by year, and what it held."""

from collections.abc import Mapping
from datetime import date
from typing import Self

import pandas as pd
from pydantic import BaseModel, Field

from trimtab_models.evidence.backtest import Run

MOST_DATES, MOST_ASSETS = 400, 20


class Year(BaseModel):
    year: int
    partial: bool
    returns: dict[str, float] = Field(description="By strategy, compounded and after costs.")


def by_year(runs: Mapping[str, Run]) -> list[Year]:
    values = pd.DataFrame({name: run.values for name, run in runs.items()}).iloc[1:]
    dates = pd.DatetimeIndex(values.index)
    ends = values.groupby(dates.year).last()
    # A week of slack at each end, for weekends and holidays.
    cut = [dates[0].year] * (dates[0].day_of_year > 7) + [dates[-1].year] * (dates[-1].day_of_year < 358)
    returns = (ends / ends.shift(fill_value=1) - 1).to_dict("index")
    return [Year.model_validate({"year": y, "partial": y in cut, "returns": r}) for y, r in returns.items()]


class Weight(BaseModel):
    symbol: str
    mean: float
    low: float = Field(description="It was lower on 5% of the dates.")
    high: float = Field(description="It was higher on 5% of the dates.")


class Holdings(BaseModel):
    assets: list[Weight] = Field(description="All of them, by falling mean, from the first fill on.")
    dates: list[date] = Field(description="A sample of the test's dates.")
    weights: dict[str, list[float]] = Field(description="On those dates, of the largest assets.")
    others: list[float]
    cash: list[float]

    @classmethod
    def of(cls, run: Run, delay: int) -> Self:
        weights = run.weights.iloc[delay:]
        means, low, high = weights.mean().sort_values(ascending=False), weights.quantile(0.05), weights.quantile(0.95)
        sample, shown = weights.iloc[:: -(len(weights) // MOST_DATES + 1)].iloc[::-1], means.index[:MOST_ASSETS]
        return cls(
            assets=[Weight(symbol=name, mean=means[name], low=low[name], high=high[name]) for name in means.index],
            dates=pd.DatetimeIndex(sample.index).date.tolist(),
            weights={name: sample[name].round(5).tolist() for name in shown},
            others=sample.drop(columns=shown).sum(axis=1).round(5).tolist(),
            cash=(1 - sample.sum(axis=1)).clip(0).round(5).tolist(),
        )
