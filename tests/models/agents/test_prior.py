import math

import numpy as np
import pytest
import torch

from trimtab_models.agents.prior import prior_exposure


def prior_of(growth, per_year=252, rows=None):
    rows = torch.arange(len(growth)) if rows is None else torch.tensor(rows)
    return prior_exposure(torch.from_numpy(growth), rows, per_year)


def zigzag(*stretches):
    """One asset whose log return alternates in sign, over stretches of (rows, size)."""
    sizes = np.concatenate([np.full(rows, size) for rows, size in stretches])
    return np.exp(sizes * (-1) ** np.arange(len(sizes)))[:, None]


@pytest.fixture
def ragged():
    """Calm and stormy spells, with a late listing, a delisting, gaps and an empty row."""
    rng = np.random.default_rng(0)
    storms = np.where(np.arange(1500) % 300 > 270, 3, 1)[:, None]
    growth = np.exp(rng.normal(0, 0.01, (1500, 5)) * storms)
    growth[rng.random(growth.shape) < 0.02] = np.nan
    growth[0] = growth[880] = growth[:400, 1] = growth[1000:, 2] = np.nan
    return growth


@pytest.mark.parametrize(("per_year", "recent"), [(252, 21), (365, 30), (52, 6), (12, 6)])
def test_exposure_is_the_ratio_of_volatilities_widened_by_two_standard_errors(per_year, recent):
    rows = 3 * per_year
    growth = zigzag((50, 0.2), (rows - recent, 0.01), (recent, 0.025))
    long_run = math.sqrt(((rows - recent) * 0.01**2 + recent * 0.025**2) / rows)
    expected = long_run / 0.025 * math.exp(math.sqrt(2 / recent))
    assert 0.5 < expected < 1
    assert prior_of(growth, per_year)[-1].item() == pytest.approx(expected)


def test_a_crash_sells_half_at_most_and_is_bought_back_a_month_after_it_ends():
    exposure = prior_of(zigzag((800, 0.01), (1, 0.3), (21, 0.01)))[:, 0]
    assert exposure[:800].eq(1).all()
    assert exposure[800:-1].eq(0.5).all()
    assert exposure[-1] == 1


@pytest.mark.parametrize(("per_year", "sizes"), [(252, [0.015] * 11), (52, [0.03] * 5), (12, [0.035, 0.033, 0.034])])
def test_a_steady_market_is_held_almost_always_in_full(per_year, sizes):
    growth = 1 + np.random.default_rng(1).normal(0.08 / per_year, sizes, (4000, len(sizes)))
    exposure = prior_of(growth, per_year)
    assert exposure.eq(1).double().mean() > 0.98
    assert exposure.mean() > 0.999


def test_moves_that_cancel_across_assets_are_no_reason_to_sell():
    move = zigzag((800, 0.001), (21, 0.1)) - 1
    assert prior_of(np.hstack([1 + move, 1 - move]) + zigzag((821, 0.01)) - 1).eq(1).all()


def test_one_bad_price_sells_nothing():
    growth = np.tile(zigzag((800, 0.01)), 4)
    growth[790:792, 0] = 10, 0.1
    assert prior_of(growth).eq(1).all()


@pytest.mark.parametrize("value", [1.0, np.nan])
@pytest.mark.parametrize("shape", [(1, 1), (900, 3)])
def test_flat_or_unknown_prices_leave_exposure_full(shape, value):
    assert prior_of(np.full(shape, value)).eq(1).all()


def test_an_unknown_return_is_not_taken_for_a_calm_one():
    growth = zigzag((735, 0.01), (21, 0.03))
    with_unlisted = np.hstack([growth, np.full_like(growth, np.nan)])
    with_unlisted[:100] = np.nan
    assert prior_of(with_unlisted)[-1].item() == pytest.approx(prior_of(growth[100:])[-1].item())


@pytest.mark.parametrize("row", [295, 895, 1495])
def test_a_row_depends_on_its_own_three_years_alone(ragged, row):
    expected = prior_of(ragged)[row].item()
    changed = ragged.copy()
    changed[row + 1 :] = changed[: max(0, row - 755)] = 1.5
    assert expected < 1
    assert prior_of(changed)[row].item() == expected
    assert prior_of(ragged[: row + 1], rows=[row]).item() == pytest.approx(expected, abs=1e-14)
