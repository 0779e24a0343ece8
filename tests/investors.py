"""Made-up investors who follow a goal plan, with some noise in each trade."""

import numpy as np
import pandas as pd

from trimtab_models.planning.g_learner import Goal, Outlook, Planner, Prior, solve
from trimtab_models.preferences.investor import ProfileRequest, Record

SYMBOLS = ["CASH", "BONDS", "VALUE", "GROWTH", "SMALL"]
RETURNS, VOLATILITY = np.array([0.02, 0.04, 0.06, 0.07, 0.09]), np.array([0, 0.08, 0.15, 0.2, 0.25])
OUTLOOK = {
    symbol: {
        "expected_return": RETURNS[at],
        "volatility": VOLATILITY[at],
        "correlations": dict.fromkeys(SYMBOLS[:at], 0.3),
    }
    for at, symbol in enumerate(SYMBOLS)
}
# Risk aversion, growth target, benchmark weight and cost aversion.
STEADY, WARY = (10, 0.08, 0.6, 30), (50, 0.04, 0.3, 20)


def record(seed, profile=STEADY, noise=0.0005, dates=40, name="Ada", value=250_000, periods=4):
    """The goal runs on for five years. `noise` is about the spread of a trade, as a share of the starting value."""
    rng, length = np.random.default_rng(seed), dates + 5 * periods
    risk, growth, benchmark, cost = profile
    mean = (1 + RETURNS) ** (1 / periods) - 1
    covariance = (0.3 + 0.7 * np.eye(5)) * np.outer(VOLATILITY, VOLATILITY) / periods
    outlook = Outlook(np.tile(mean, (length, 1)), covariance, value * 1.06 ** (np.arange(1, length + 1) / periods))
    prior, beta = Prior.around_no_trade(5, 100 * value**2), 1 / (2 * cost * value * noise**2)
    goal = Goal(risk / value, (1 + growth) ** (1 / periods), 1 - benchmark, cost / value)
    plan = solve(Planner(outlook, prior, beta, 0.95 ** (4 / periods)), goal)
    paths = plan.follow(np.full(5, value / 5), rng.multivariate_normal(mean, covariance, (length, 1)), rng)
    holdings, trades = (dict(zip(SYMBOLS, each[:dates, 0].T.tolist(), strict=True)) for each in paths)
    days = pd.date_range("2010-01-01", periods=dates, freq=f"{12 // periods}ME").date.tolist()
    return Record(investor=name, dates=days, holdings=holdings, trades=trades)


def by_rule(seed, rule, dates=40):
    """An investor with no goal plan. `rule` gives trades from a generator and the holdings."""
    rng, held, rows = np.random.default_rng(seed), np.full(5, 50_000.0), []
    for _ in range(dates):
        rows.append((held, trades := rule(rng, held)))
        held = (held + trades) * (1 + RETURNS / 4 + VOLATILITY / 2 * rng.standard_normal(5))
    holdings, trades = (dict(zip(SYMBOLS, each.tolist(), strict=True)) for each in np.transpose(rows, (1, 2, 0)))
    days = pd.date_range("2010-01-01", periods=dates, freq="3ME").date.tolist()
    return Record(investor="Ada", dates=days, holdings=holdings, trades=trades)


OTHER_RULES = {
    "random": lambda rng, held: rng.normal(0, 1000, 5),
    "rebalancer": lambda rng, held: held.mean() - held,
    "saver": lambda rng, held: np.full(5, 500.0),
    "rough saver": lambda rng, held: rng.normal(500, 100, 5),
}


def asked(*records, **changes):
    given = {"records": list(records), "outlook": OUTLOOK, "benchmark_growth": 0.06, "years_left": 5}
    return ProfileRequest(**given | changes)


def misses(profile, truth):
    """In standard errors."""
    return np.array([(e.value - true) / e.standard_error for e, true in zip(profile.estimates, truth, strict=True)])
