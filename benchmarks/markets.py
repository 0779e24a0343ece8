"""Simulated prices for the benchmarks."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def market(assets: int, days: int, seed: int = 0, signal: float = 0.0) -> pd.DataFrame:
    """A market factor, noise of 1.5% a day, and a hidden AR(1) drift whose size is `signal` times the noise."""
    rng, memory = np.random.default_rng(seed), 0.98
    drift = lfilter([signal * (1 - memory**2) ** 0.5], [1, -memory], rng.standard_normal((days, assets)), axis=0)
    returns = 0.015 * (drift + rng.standard_normal((days, assets))) + rng.normal(0.0003, 0.008, (days, 1))
    dates = pd.bdate_range(end="2024-12-31", periods=days, name="date")
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates, [f"S{i:03}" for i in range(assets)])
