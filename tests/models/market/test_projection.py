import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from trimtab_models.errors import InputError
from trimtab_models.market.bounds import SmoothLimits, fit_box
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.projection import Limits, Size

LETTERS = "ABCDEFGHIJKLMNOPQRST"


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def projected(wish, holdings=None, usable=None, priced=None, capacity=None, odd=None, **limits):
    """For a portfolio worth 1,000."""
    masks = (torch.tensor(mask or [1] * len(wish)).bool() for mask in (usable, priced))
    weights = (tensor(wish), tensor(holdings or [0] * len(wish)))
    target = Limits(Mandate(**limits), LETTERS[: len(wish)]).project(*weights, *masks, Size(1000, capacity, odd))
    return pytest.approx(target.tolist(), abs=1e-6)


def group(symbols, **ends):
    return {symbols: {"symbols": list(symbols)} | ends}


@given(st.lists(st.tuples(*[st.floats(0, 0.5)] * 3), min_size=1, max_size=12), st.floats(0, 1))
def test_the_box_agrees_with_bisection(assets, total):
    weights, floors, widths = np.array(assets).T
    floors, low, high = floors / len(assets), -1.0, 2.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if (weights + middle).clip(floors, floors + widths).sum() < total else (low, middle)
    fitted = fit_box(*map(tensor, (weights, floors, floors + widths, [total])))
    np.testing.assert_allclose(fitted, (weights + low).clip(floors, floors + widths), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_groups_give_the_nearest_weights_that_another_solver_finds(seed):
    wish = np.random.default_rng(seed).dirichlet(np.ones(6))
    rules = [lambda w: 0.4 - w[:3].sum(), lambda w: w[2:5].sum() - 0.55]
    rules = [{"type": "ineq", "fun": rule} for rule in rules] + [{"type": "eq", "fun": lambda w: w.sum() - 1}]
    best = minimize(lambda w: ((w - wish) ** 2).sum(), wish, bounds=[(0.02, 0.3)] * 6, constraints=rules, tol=1e-14)
    limits = {"max_weight": 0.3, "min_weight": 0.02, "groups": group("ABC", max=0.4) | group("CDE", min=0.55)}
    assert projected(wish.tolist(), **limits) == best.x


def test_weight_that_the_cap_cannot_place_stays_in_cash():
    assert projected([0.9, 0.1, 0], usable=[1, 1, 0], priced=[1, 1, 0], max_weight=0.3) == [0.3, 0.3, 0]


@pytest.mark.parametrize("more", [{}, {"max_turnover": 0.9}])
def test_an_unpriced_asset_is_frozen_and_an_unjudged_one_only_trimmed(more):
    assert projected([1, 0, 0], [0, 0.5, 0.45], [1, 0, 0], [1, 0, 1], max_weight=0.4, **more) == [0.1, 0.5, 0.4]


def test_an_unjudged_asset_is_bought_only_for_a_floor():
    assert projected([1, 0], usable=[1, 0], max_weight=0.6) == [0.6, 0]
    assert projected([1, 0], usable=[1, 0], max_weight=0.6, max_cash=0.1) == [0.6, 0.4]
    assert projected([1, 0], usable=[1, 0], min_weight=0.1) == [0.9, 0.1]


THIRDS = [0.4, 0.3, 0.3]


@pytest.mark.parametrize(
    ("wish", "holdings", "limits", "target"),
    [
        ([0.5, 0.5], None, {"min_cash": 0.2}, [0.4, 0.4]),
        ([0.2, 0], None, {"max_cash": 0.4}, [0.4, 0.2]),
        ([1, 0, 0], None, {"max_weight": 0.2, "bounds": {"A": {"max": 0.5}}}, [0.5, 0.2, 0.2]),
        (THIRDS, None, {"groups": group("AB", max=0.5)}, [0.3, 0.2, 0.5]),
        (THIRDS, None, {"groups": group("BC", min=0.8)}, [0.2, 0.4, 0.4]),
        (THIRDS, None, {"restricted": ["A"]}, [0, 0.5, 0.5]),
        ([1, 0, 0], [0.2, 0.4, 0.4], {"restricted": ["A"]}, [0.2, 0.4, 0.4]),
        ([1, 0, 0], THIRDS, {"do_not_sell": ["B"]}, [0.7, 0.3, 0]),
        ([1, 0, 0], THIRDS, {"max_turnover": 0.1}, [0.5, 0.25, 0.25]),
        ([1, 0, 0], THIRDS, {"max_order": 100}, [0.5, 0.25, 0.25]),
        ([1, 0, 0], THIRDS, {"capacity": [1e9, 50, 1e9]}, [0.75, 0.25, 0]),
        ([0.5, 0.3, 0.2], None, {"max_assets": 2}, [0.6, 0.4, 0]),
        ([1 / 3] * 3, [0, 0.5, 0.5], {"max_assets": 2}, [0, 0.5, 0.5]),
        ([0.5, 0.3, 0.2], None, {"max_assets": 2, "groups": group("C", min=0.1)}, [0.65, 0, 0.35]),
        ([0.5, 0.5, 0], [0.5, 0, 0.5], {"max_assets": 2, "max_turnover": 0.1}, [0.5, 0, 0.4]),
        ([0.45, 0.29, 0.26], THIRDS, {"no_trade_band": 0.02}, [0.44, 0.3, 0.26]),
        ([0.41, 0.3, 0.29], THIRDS, {"min_order": 20}, THIRDS),
        ([0.5, 0.5, 0], [0.49, 0.5, 0.01], {"min_order": 20}, [0.49, 0.5, 0]),
    ],
)
def test_each_limit_gives_the_weights_worked_by_hand(wish, holdings, limits, target):
    assert projected(wish, holdings, **limits) == target


def test_the_turnover_cap_and_the_band_yield_to_a_breach_and_no_further():
    assert projected([0, 0, 1], [0.8, 0.2, 0], max_weight=0.5, max_turnover=0.1) == [0.5, 0.2, 0.3]
    assert projected([0.5, 0.5], [0.505, 0.495], max_weight=0.5, no_trade_band=0.02) == [0.5, 0.495]
    assert projected([0.5, 0.5], [0.505, 0.495], max_weight=0.5, min_order=20) == [0.485, 0.495]


def test_a_small_breach_is_cured_by_few_orders_of_the_smallest_size():
    target = np.array(projected([0.05] * 20, [0.05] * 20, min_cash=0.02, min_order=10).expected)
    assert sorted(target.round(6)) == [0.04] * 2 + [0.05] * 18


def path_to(wish, holdings, steps, **limits):
    path = [holdings]
    for _ in range(steps):
        path.append(projected(wish, path[-1], **limits).expected)
    return np.array(path)


def test_a_limit_on_order_size_buys_nothing_that_is_not_wanted():
    path = path_to([0.5, 0.5, 0, 0], [0] * 4, 5, max_order=100)
    np.testing.assert_allclose(path, np.outer(np.arange(6) / 10, [1, 1, 0, 0]), atol=1e-6)


@pytest.mark.parametrize("least", [{"no_trade_band": 0.01}, {"min_order": 10}])
def test_a_turnover_cap_is_gathered_into_orders_that_are_large_enough(least):
    path = path_to([0.05] * 20, [0] * 20, 12, max_turnover=0.1, **least)
    np.testing.assert_allclose(path.sum(axis=1)[:9], np.arange(9) / 10, atol=1e-6)
    assert path[-1].min() > 0.05 - 0.01


def test_holdings_are_swapped_one_at_a_time_under_a_turnover_cap():
    path = path_to([0] * 4 + [0.25] * 4, [0.25] * 4 + [0] * 4, 16, max_assets=4, max_turnover=0.1)
    assert (path > 0).sum(axis=1).max() == 4
    assert path.sum(axis=1).min() > 1 - 2 * 0.25
    np.testing.assert_allclose(path[-1], [0] * 4 + [0.25] * 4, atol=1e-6)


def test_a_choice_among_equals_is_not_made_anew_each_time():
    path = path_to([0.05] * 20, [0] * 20, 3, ucits=True, max_assets=16)
    assert path[1].sum() == pytest.approx(1)
    np.testing.assert_allclose(path[2:], path[1:-1], atol=1e-6)


def test_a_tiny_ucits_breach_takes_a_tiny_trade():
    held = [0.08002] * 5 + [0.03999] * 15
    assert np.abs(np.array(projected(held, held, ucits=True).expected) - held).sum() < 3e-4


def test_an_odd_remainder_takes_no_place_among_the_assets_held():
    held, limits = [0.5, 0.499, 0.001], {"max_assets": 2, "do_not_sell": ["C"], "odd": [False, False, True]}
    assert projected(held, held, **limits) == held


def test_ucits_keeps_the_largest_weights_large_and_the_portfolio_invested():
    assert projected([0.2] * 5 + [0] * 11, ucits=True) == [0.1] * 4 + [0.05] * 12


def test_training_sees_the_same_bounds_and_nearly_the_same_groups():
    limits = {"max_weight": 0.3, "min_cash": 0.1, "restricted": ["F"], "bounds": {"E": {"min": 0.1}}}
    wishes, among = tensor(np.random.default_rng(0).dirichlet(np.ones(6), 50)), torch.ones(50, 6).bool()
    for wish, smooth in zip(wishes, SmoothLimits(Mandate(**limits), "ABCDEF")(wishes, among), strict=True):
        assert projected(wish.tolist(), **limits) == smooth.tolist()
    grouped = SmoothLimits(Mandate(groups=group("AB", max=0.2) | group("CD", min=0.5), **limits), "ABCDEF")
    weights = grouped(wishes, among)
    assert weights[:, :2].sum(1).max() < 0.2 + 1e-9
    assert weights[:, 2:4].sum(1).min() > 0.49
    assert torch.autograd.gradcheck(
        lambda scores: grouped(scores.softmax(-1), among[:3]), wishes[:3].log().requires_grad_()
    )


@pytest.mark.parametrize(
    ("assets", "limits", "names"),
    [
        (3, {"max_weight": 0.3, "max_cash": 0, "max_assets": 3}, "max_weight and max_cash"),
        (9, {"max_weight": 0.3, "max_cash": 0, "max_assets": 3}, "max_weight, max_assets and max_cash"),
        (3, {"min_weight": 0.3, "min_cash": 0.2, "max_weight": 0.9}, "min_weight and min_cash"),
        (15, {"ucits": True, "max_cash": 0.01, "min_weight": 0.01}, "ucits and max_cash"),
        (3, {"min_weight": 0.1, "max_assets": 2}, "min_weight and max_assets"),
        (3, {"bounds": {"A": {"min": 0.1}, "B": {"min": 0.1}}, "restricted": ["A"]}, "bounds.A.min and restricted.A"),
        (3, {"bounds": {"A": {"min": 0.5}}, "max_weight": 0.4}, "max_weight and bounds.A.min"),
        (4, {"groups": group("AB", min=0.6) | group("CD", min=0.6) | group("A", max=0.5)},
         "groups.AB.min and groups.CD.min"),
        (4, {"groups": group("ABC", max=0.3) | group("AB", min=0.4)}, "groups.ABC.max and groups.AB.min"),
    ],
)  # fmt: skip
def test_impossible_limits_are_refused_naming_only_those_in_conflict(assets, limits, names):
    with pytest.raises(InputError, match=f"^{names} conflict"):
        require_feasible(Mandate(**limits), LETTERS[:assets])


def test_limits_that_can_only_just_be_met_are_accepted():
    for assets, limits in [(16, {"ucits": True}), (4, {"max_weight": 0.25}), (3, {"min_weight": 1 / 3})]:
        assert require_feasible(Mandate(max_cash=0, **limits), LETTERS[:assets]) is None
    assert require_feasible(Mandate(min_weight=0.1, restricted=["A"]), "AB", held="A") is None


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"min_cash": 0.5, "max_cash": 0.1}, r"min_cash 0\.5 is above max_cash 0\.1"),
        ({"min_order": 9, "max_order": 5}, "min_order 9 is above max_order 5"),
        ({"groups": group("A", min=0.5, max=0.2)}, r"groups\.A\.min 0\.5 is above its max"),
        ({"no_trade_band": 0.1, "max_turnover": 0.05}, "no_trade_band 0.1 is above max_turnover"),
        ({"groups": group("AZ", max=0.2)}, "groups.AZ names an unknown symbol: Z"),
        ({"do_not_sell": ["a"]}, "do_not_sell names an unknown symbol: a"),
    ],
)
def test_a_mistake_in_one_limit_is_named(limits, cause):
    with pytest.raises(ValueError, match=cause):
        require_feasible(Mandate(**limits), "AB")
