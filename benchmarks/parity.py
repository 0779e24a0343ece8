"""Whether a backtest with every cost on ends where cvxportfolio's does, on the same targets. Needs the `bench` extra.

Both sides get the same prices, volumes and targets, and nothing else in common: cvxportfolio's calendar, volatility and
volume are worked out here with pandas. Exits 1 on a miss.

A small gap is expected. Trimtab's target holds after the fee. cvxportfolio trades to it first and pays from cash, so it
holds the fee's worth of assets more, and sells them at its next trade. `--explain` checks this by running it again with
each target cut by the fee that it paid there. That run does not count towards the result.
"""

import sys
import tempfile
import time
from pathlib import Path

import cvxportfolio as cvx
import numpy as np
import pandas as pd
import torch
from markets import market

from trimtab_models.agents.policy import Policy, Prepared
from trimtab_models.evidence.backtest import backtest
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

TOLERANCE = 0.0005
ASSETS, WARM_UP, CAPITAL = 20, 63, 50e6
ROWS, LAST_FRIDAY = WARM_UP + 2612, "2024-12-27"
COSTS = {"cost_bps": 5, "half_spread_bps": 3, "impact": 1}
CASES = {"fully invested": (1.0, Terms(**COSTS)), "20% in cash at 3%": (0.8, Terms(**COSTS, cash_rate=0.03))}


class Scripted(Policy):
    name = "scripted"

    def __init__(self, targets: pd.DataFrame) -> None:
        super().__init__()
        self.targets = targets

    def prepare(self, history: Panel, rows: torch.Tensor) -> Prepared:
        targets = self.targets.loc[history.dates[rows.numpy()], list(history.symbols)]
        return super().prepare(history, rows)._replace(inputs=(torch.tensor(targets.to_numpy()),))

    def act(self, prepared: Prepared, holdings: torch.Tensor) -> torch.Tensor:
        return prepared.inputs[0]


def inputs() -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Closes, volumes in shares (5 to 50 million in money a day), and targets that follow half-year momentum."""
    close, rng = market(ASSETS, ROWS).loc[:LAST_FRIDAY], np.random.default_rng(1)
    volume = np.geomspace(5e6, 50e6, ASSETS) * rng.lognormal(0, 0.4, close.shape) / close
    scores = (close / close.shift(126)).fillna(1) ** 3
    return close, volume, scores.div(scores.sum(axis=1), axis=0)


def ours(close: pd.DataFrame, volume: pd.DataFrame, targets: pd.DataFrame, terms: Terms) -> float:
    panel = Panel.from_frames(close, volume=volume)
    return CAPITAL * backtest(panel, Scripted(targets), terms, Mandate(), WARM_UP, capital=CAPITAL).values.iloc[-1]


def theirs(
    close: pd.DataFrame, volume: pd.DataFrame, targets: pd.DataFrame, terms: Terms, kept=1.0
) -> cvx.BacktestResult:
    """Its row t trades at that row's price, and earns the return up to row t + 1. `kept` scales each fill's target."""
    days = close.index.to_series().diff().dt.days
    returns = close.pct_change().assign(cash=(1 + terms.cash_rate) ** (days / 365) - 1).shift(-1).fillna(0)
    volatility = np.log(close).diff().pow(2).rolling(63).mean().pow(0.5)
    traded = (volume * close).rolling(21).mean()

    decided = ~close.index[WARM_UP:].to_period("W").duplicated()
    fills = targets[WARM_UP:].loc[decided].reindex(close.index).shift(terms.delay).mul(kept, axis=0).dropna()
    assert fills.index[-1] < close.index[-1], "cvxportfolio does not trade on the last row"
    rate = (terms.cost_bps + terms.half_spread_bps) / 10_000
    with tempfile.TemporaryDirectory() as folder:
        # With cash among the returns, it has nothing to download.
        data = cvx.UserProvidedMarketData(
            returns, traded, cash_key="cash", min_history=pd.Timedelta(0), base_location=Path(folder)
        )
        cost = cvx.TransactionCost(a=rate, b=terms.impact, sigma=volatility)
        simulator = cvx.MarketSimulator(market_data=data, costs=[cost], base_location=Path(folder))
        policy = cvx.FixedWeights(fills.assign(cash=1 - fills.sum(axis=1)))
        return simulator.backtest(policy, close.index[WARM_UP], initial_value=CAPITAL)


def timed(run, *arguments):
    start = time.process_time()
    return run(*arguments), time.process_time() - start


def agrees(label: str, invested: float, terms: Terms) -> bool:
    close, volume, targets = inputs()
    targets *= invested
    our_end, our_time = timed(ours, close, volume, targets, terms)
    result, their_time = timed(theirs, close, volume, targets, terms)
    values = result.v
    assert values.index[-1] == close.index[-1]
    gap = our_end / values.iloc[-1] - 1
    print(f"{label}, {values.index[0].date()} to {values.index[-1].date()}, {ASSETS} assets, from {CAPITAL:,.0f}")
    print(f"  Trimtab       {our_end:15,.0f} in {our_time:5.2f} CPU s")
    print(f"  cvxportfolio  {values.iloc[-1]:15,.0f} in {their_time:5.2f} CPU s")
    print(f"  gap {gap:+.4%}, against a limit of {TOLERANCE:.2%}")
    for name in (*COSTS, "cash_rate"):
        if getattr(terms, name):
            without = ours(close, volume, targets, terms.model_copy(update={name: 0}))
            print(f"  without {name}, Trimtab's end moves by {without / our_end - 1:+.2%}")
    if "--explain" in sys.argv:
        again = theirs(close, volume, targets, terms, 1 - result.costs["TransactionCost"] / values)
        print(f"  gap when cvxportfolio's targets also hold after the fee: {our_end / again.v.iloc[-1] - 1:+.6%}")
    return abs(gap) <= TOLERANCE


if __name__ == "__main__":
    results = [agrees(label, *case) for label, case in CASES.items()]
    sys.exit(0 if all(results) else 1)
