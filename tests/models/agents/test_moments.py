import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import ledoit_wolf

from tests.markets import random_walks
from trimtab_models.agents.classical import least_variance
from trimtab_models.agents.moments import Sample, estimates
from trimtab_models.prices.panel import Panel


def moments_of(prices):
    panel = Panel.from_frames(prices)
    sample = Sample.of(panel, 0, len(panel) - 1, panel.periods_per_year)
    return sample.moments(sample.enough)


def latest(prices, years=3):
    [(_, usable, moments)] = estimates(Panel.from_frames(prices), np.array([len(prices) - 1]), years)
    return list(prices.columns[usable]), moments


@pytest.mark.parametrize(("freq", "periods"), [("B", 252), ("D", 365), ("W", 52), ("ME", 12)])
def test_full_prices_give_yearly_sample_moments_with_ledoit_wolf_correlations(freq, periods):
    prices = random_walks(150, 6).set_axis(pd.date_range("2010-01-01", periods=150, freq=freq))
    returns, moments = prices.pct_change().dropna(), moments_of(prices)
    assert moments.mean == pytest.approx(periods * returns.mean().to_numpy())
    assert moments.covariance.diagonal() == pytest.approx(periods * returns.var().to_numpy())
    # Their intensity also counts the noise in the variances, which a correlation's diagonal does not have.
    scores = ((returns - returns.mean()) / returns.std(ddof=0)).to_numpy()
    sample = np.corrcoef(scores.T) - np.eye(6)
    intensity = ledoit_wolf(scores)[1] - (scores**2).var(0).sum() / 149 / (sample**2).sum()
    assert 0.05 < intensity < 0.5
    assert moments.correlation == pytest.approx((1 - intensity) * sample + np.eye(6))


def test_a_late_listing_looks_no_calmer_and_no_less_correlated_than_it_is():
    prices = random_walks(3000, 2)
    prices["B"] = (prices["A"] * prices["B"] ** 0.2).iloc[-300:]
    shared, moments = prices.pct_change().dropna(), moments_of(prices)
    assert moments.volatility[1] == pytest.approx(shared["B"].std() * 252**0.5)
    assert moments.correlation[0, 1] == pytest.approx(shared["A"].corr(shared["B"]), abs=0.02)


def test_new_listings_that_are_like_the_rest_do_not_pass_for_diversifiers():
    prices = random_walks(750, 100).rename(columns=lambda symbol: f"S{ord(symbol):03}")
    prices.iloc[:-90, :10] = np.nan
    assert least_variance(moments_of(prices))[:10].sum() < 0.25


def test_gaps_inflate_neither_the_mean_nor_the_variance():
    prices = random_walks(4001, 1, drift=0.002)
    prices["B"] = prices["A"].iloc[::2]
    moments = moments_of(prices)
    assert moments.mean[1] == pytest.approx(moments.mean[0], rel=0.02)
    assert moments.volatility[1] == pytest.approx(moments.volatility[0], rel=0.05)


def test_the_window_ends_on_the_first_row_of_the_month_and_has_the_length_asked_for():
    prices = random_walks(400)
    returns = prices.pct_change().loc[:"2024-06-03"].iloc[-126:]
    assert latest(prices, years=0.5)[1].mean == pytest.approx(252 * returns.mean().to_numpy())


def test_assets_that_are_new_flat_or_unpriced_are_left_out():
    prices = random_walks(200, 5)
    prices.iloc[:-70, 1] = prices.iloc[-1, 2] = np.nan
    prices["D"] = 100.0
    assert latest(prices)[0] == ["A", "E"]


def test_twins_ragged_starts_and_more_assets_than_rows_leave_the_covariance_invertible():
    prices = random_walks(120, 150).rename(columns=lambda symbol: f"S{ord(symbol):03}")
    prices.iloc[:, 1] = prices.iloc[:, 0]
    prices.iloc[:50, 10:60] = prices.iloc[70:, 60:90] = np.nan
    correlation = moments_of(prices).correlation
    assert len(correlation) == 150
    assert np.linalg.eigvalsh(correlation).min() > 0.01
