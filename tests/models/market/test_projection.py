import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from trimtab_models.errors import InputError
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.projection import cap_weights, project


def projected(wish, holdings, usable, priced, **limits):
    weights = (torch.tensor(values, dtype=torch.float64) for values in (wish, holdings))
    return project(*weights, torch.tensor(usable).bool(), torch.tensor(priced).bool(), Mandate(**limits)).tolist()


@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=12), st.floats(0.02, 1))
def test_the_cap_agrees_with_bisection(raw, cap):
    weights, low, high = np.array(raw) / sum(raw), 0.0, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if np.minimum(weights + middle, cap).sum() < 1 else (low, middle)
    capped = cap_weights(torch.tensor(weights), torch.ones(len(raw), dtype=torch.bool), cap, 1.0)
    np.testing.assert_allclose(capped, np.minimum(weights + low, cap), atol=1e-9)


def test_weight_that_the_cap_cannot_place_stays_in_cash():
    assert projected([0.9, 0.1, 0], [0, 0, 0], [1, 1, 0], [1, 1, 0], max_weight=0.3) == pytest.approx([0.3, 0.3, 0])


def test_an_unpriced_asset_is_frozen_and_an_unjudged_one_only_trimmed():
    target = projected([1, 0, 0], [0, 0.5, 0.45], [1, 0, 0], [1, 0, 1], max_weight=0.4)
    assert target == pytest.approx([0.1, 0.5, 0.4])


def test_cash_stays_within_its_range():
    assert projected([0.5, 0.5], [0, 0], [1, 1], [1, 1], min_cash=0.2) == pytest.approx([0.4, 0.4])
    assert projected([0.2, 0], [0, 0], [1, 1], [1, 1], max_cash=0.4) == pytest.approx([0.4, 0.2])


def test_impossible_limits_are_named():
    with pytest.raises(InputError, match="max_weight and max_cash conflict"):
        Mandate(max_weight=0.3, max_cash=0).require_feasible("ABC")
    with pytest.raises(ValueError, match=r"min_cash 0\.5 is above max_cash 0\.1"):
        Mandate(min_cash=0.5, max_cash=0.1)
