"""Past returns with nothing missing. Where an asset has none, the market stands in for it."""

from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from trimtab_models.agents.moments import FEWEST_RETURNS, Mask
from trimtab_models.prices.calendar import periods_per_year
from trimtab_models.prices.panel import Panel, Table

SHORTEST_WINDOW = 120
"""Bars. A year of weeks or months has too few bad ones to measure a tail by."""
MOST_PROXIED = 0.5
"""A figure is withheld when more than this share of the invested money has no history of its own."""
BARS = {365: "day", 252: "day", 52: "week", 26: "fortnight", 12: "month", 4: "quarter", 2: "half-year", 1: "year"}


class Proxied(BaseModel):
    """The holdings that a proxy stood in for."""

    symbols: list[str] = Field(description="The largest first.")
    weight: float


class Window(BaseModel):
    """The returns that volatility, VaR, CVaR and the shares of risk are measured on."""

    first: date
    last: date
    returns: int
    bar: str = Field(description="The length of one return, and so the horizon of VaR and CVaR.", examples=["day"])


def known_on(panel: Panel, day: date) -> Panel:
    """The panel itself if it has nothing later, since a copy would lose the tables that it has worked out."""
    return panel if panel.day(-1) <= day else panel.until(day)


class History:
    """The market is the mean of each row's known returns. Rows on which it was closed are passed over."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel if len(panel.full_rows) == len(panel) else panel.rows(panel.full_rows)
        self.periods = periods_per_year(self.panel.dates[-SHORTEST_WINDOW - 1 :])
        self.start = max(0, len(self.panel) - 1 - max(self.periods, SHORTEST_WINDOW))
        """The row at whose close the window opens."""

    @property
    def window(self) -> Window:
        panel = self.panel
        return Window(first=panel.day(self.start), last=panel.day(-1), returns=len(self.own), bar=BARS[self.periods])

    @cached_property
    def own(self) -> Table:
        """(window, assets) returns, NaN where there is none."""
        return self._returns[self.start :]

    @cached_property
    def counts(self) -> Table:
        """(assets,) how many of the window's returns are each asset's own."""
        return np.asarray((~np.isnan(self.own)).sum(0))

    @cached_property
    def volatility(self) -> Table:
        """(assets,) over one bar. An asset with too few returns gets the others' mean, and with no others, 1."""
        measured = self.counts >= FEWEST_RETURNS
        found = np.nanstd(self.own[:, measured], axis=0, ddof=1)
        volatility = np.full(len(measured), found.mean() if found.any() else 1.0)
        volatility[measured] = found
        return volatility

    @cached_property
    def returns(self) -> Table:
        """(window, assets) a missing return is the market's, scaled to the asset's volatility.

        So such an asset is as risky as ever, and diversifies nothing.
        """
        returns, market = self.own.copy(), self._market[self.start :]
        for column in np.flatnonzero(self.counts < len(returns)):
            rows = np.isnan(returns[:, column])
            basis = market[rows] if rows.sum() >= FEWEST_RETURNS else market
            # A market that stood still has no moves to lend.
            moves = (market[rows] - basis.mean()) / basis.std() if basis.std() > 1e-9 else np.resize([-1, 1], sum(rows))
            returns[rows, column] = moves * self.volatility[column]
        return returns

    @cached_property
    def market_levels(self) -> Table:
        """(rows,) in logs."""
        return np.append(0, np.log1p(self._market).cumsum())

    @cached_property
    def levels(self) -> Table:
        """(rows, assets) total-return levels, which are the asset's own wherever it has a price.

        Elsewhere they follow the market's log return, times the asset's volatility over that of the average asset.
        Scaling to the market's own volatility, as in `returns`, would pile up over a long fall.
        """
        if self.panel.priced.all():
            return self.panel.adjusted
        proxy = np.exp(np.outer(self.market_levels, self.volatility / (self.volatility.mean() or 1)).clip(-300, 300))
        return np.asarray(proxy * pd.DataFrame(self.panel.adjusted / proxy).ffill().bfill().fillna(1).to_numpy())

    def proxied(self, weights: Table, among: Mask) -> Proxied | None:
        columns = [column for column in np.argsort(-weights, kind="stable") if among[column] and weights[column] > 0]
        symbols = [self.panel.symbols[column] for column in columns]
        return Proxied(symbols=symbols, weight=weights[columns].sum()) if columns else None

    @cached_property
    def _returns(self) -> Table:
        """(rows - 1, assets) over a short gap a price stands still, and then catches up."""
        panel = self.panel
        return np.where(panel.listed & ~panel.priced, 0, panel.growth - 1)[1:]

    @cached_property
    def _market(self) -> Table:
        return np.asarray(np.nansum(self._returns, axis=1) / (~np.isnan(self._returns)).sum(1).clip(min=1))
