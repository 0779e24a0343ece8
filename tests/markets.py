"""Made-up prices for tests."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd

from trimtab_models.market.book import Book, Quote
from trimtab_models.prices.panel import Panel

DAY = date(2024, 1, 5)


def table(freq="B", start="2024-01-02", **columns):
    prices = pd.DataFrame(columns, dtype=float)
    return prices.set_axis(pd.date_range(start, periods=len(prices), freq=freq, name="date"))


def panel_of(freq="B", **columns):
    return Panel.from_frames(table(freq, **columns))


def random_walks(days=400, assets=4, seed=0, drift=0.0, end="2024-06-28"):
    """`drift` is a daily return: one for all, one per asset, or (days, assets)."""
    rng = np.random.default_rng(seed)
    returns = drift + rng.normal(0, 0.012, (days, assets)) + rng.normal(0.0003, 0.006, (days, 1))
    dates = pd.bdate_range(end=end, periods=days, name="date")
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates, [chr(65 + i) for i in range(assets)]).round(4)


def trending(days, assets=8, seed=0):
    """Each asset has a hidden drift that wanders slowly, so its past returns foretell its next."""
    rng, drift = np.random.default_rng(seed + 1000), np.zeros((days, assets))
    for day in range(1, days):
        drift[day] = 0.98 * drift[day - 1] + rng.normal(0, 0.0005, assets)
    return random_walks(days, assets, seed, drift)


def book_of(cash, positions=None, frozen=(), **prices):
    quotes = {
        symbol: Quote(price=Decimal(str(price)), date=date(2024, 1, 4) if symbol in frozen else DAY)
        for symbol, price in prices.items()
    }
    return Book(Decimal(str(cash)), {symbol: Decimal(str(n)) for symbol, n in (positions or {}).items()}, quotes)
