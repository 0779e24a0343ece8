import numpy as np
import pytest
import torch

from tests.markets import random_walks
from trimtab_models.agents.features import FeatureSet
from trimtab_models.prices.panel import Panel


def computed(prices, rows):
    return FeatureSet(252).compute(Panel.from_frames(prices), torch.tensor(rows))


def test_features_match_their_definitions():
    prices = random_walks(300)
    returns = np.log(prices["B"]).diff()
    volatility = (returns.iloc[-252:] ** 2).mean() ** 0.5
    trends = [returns.iloc[-days:].sum() / volatility / days**0.5 for days in (5, 10, 21, 42, 63, 126, 252, 756)]
    expected = [*trends, np.log(volatility), returns.iloc[-5:].abs().max()]
    assert computed(prices, [299]).values[0, 1].tolist() == pytest.approx(expected)


def test_a_row_depends_on_its_look_back_alone():
    prices = random_walks(1200)
    whole = computed(prices, list(range(1200))).values[1000]
    np.testing.assert_allclose(computed(prices.iloc[244:1001], [756]).values[0], whole, atol=1e-10)


def test_an_asset_needs_a_price_and_a_quarter_of_returns():
    prices = random_walks(200, 3)
    prices.iloc[:100, 1] = prices.iloc[163, 2] = np.nan
    assert computed(prices, [162, 163]).usable.tolist() == [[True, False, True], [True, True, False]]


def test_the_path_is_the_latest_fortnights_oldest_first():
    prices = random_walks(300)
    returns = np.log(prices["B"]).diff()
    path = FeatureSet(252, with_path=True).compute(Panel.from_frames(prices), torch.tensor([299])).path[0, 1]
    fortnights = returns.iloc[-160:].to_numpy().reshape(16, 10).sum(axis=1)
    assert path.tolist() == pytest.approx(fortnights / (10 * (returns.iloc[-252:] ** 2).mean()) ** 0.5)
