import pytest

from tests.markets import panel_of
from tests.rebalances import rebalance
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.market.mandate import Mandate
from trimtab_models.risk.limits import limits_of

FOUR = panel_of(A=[700], B=[100], C=[100], D=[100])


def found(panel, held=None, **mandate):
    limits = limits_of(*rebalance(EqualWeight(), panel, held, **{"max_price_age_days": None} | mandate))
    return {(limit.name, limit.side): limit for limit in limits}


def figures(limit):
    return pytest.approx((limit.value, limit.limit, limit.headroom), rel=1e-6, abs=1e-6), limit.bound


def test_each_limit_has_its_value_and_headroom():
    """B and C share 30%, which leaves 30% each for A and D beside 10% of cash."""
    groups = {"Banks": {"symbols": ["B", "C"], "min": 0.1, "max": 0.3}}
    limits = found(FOUR, {"A": 0.7}, max_weight=0.4, groups=groups, min_cash=0.1, max_turnover=0.8, max_order=500_000)
    assert {name: figures(limit) for name, limit in limits.items()} == {
        ("Largest weight", "at most"): ((0.3, 0.4, 0.1), False),
        ("Group Banks", "at least"): ((0.3, 0.1, 0.2), False),
        ("Group Banks", "at most"): ((0.3, 0.3, 0), True),
        ("Cash", "at least"): ((0.1, 0.1, 0), True),
        ("Turnover", "at most"): ((0.6, 0.8, 0.2), None),
        ("Largest order", "at most"): ((400_000, 500_000, 100_000), None),
    }


def test_a_cap_bound_though_lots_leave_room_under_it():
    limit = found(FOUR, bounds={"A": {"max": 0.2}}, lot_size=100)["Weight of A", "at most"]
    assert figures(limit) == ((0.14, 0.2, 0.06), True)


def test_a_breach_that_cannot_be_cured_has_negative_headroom():
    limit = found(FOUR, {"B": 0.5}, max_weight=0.3, do_not_sell=["B"])["Largest weight", "at most"]
    assert (figures(limit), limit.symbols) == (((0.5, 0.3, -0.2), True), ["B"])


def test_a_limit_on_five_hundred_assets_is_one_entry():
    limits = found(panel_of(**{f"S{i}": [10] for i in range(500)}), max_weight=0.001)
    assert [(limit.bound, len(limit.symbols)) for limit in limits.values()] == [(True, 500)]


def test_no_field_of_the_mandate_is_forgotten():
    mandate = {"max_weight": 0.09, "min_weight": 0.01, "bounds": {"S1": {"max": 0.05}}, "max_assets": 25, "ucits": True}
    mandate |= {"groups": {"G": {"symbols": ["S2"], "max": 0.5}}, "min_cash": 0.01, "max_cash": 0.9, "min_order": 5}
    mandate |= {"restricted": ["S3"], "do_not_sell": ["S4"], "max_turnover": 1.0, "no_trade_band": 0.001}
    mandate |= {"max_reconciliation_age_days": 5, "two_officers_above": 0}
    limits = found(panel_of(**{f"S{i}": [10] for i in range(25)}), max_order=10**6, max_price_age_days=2, **mandate)
    assert {limit.field for limit in limits.values()} == Mandate.model_fields.keys() - {"lot_size", "lot_sizes"}
