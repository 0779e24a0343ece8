from datetime import timedelta
from decimal import Decimal

import pytest

from tests.markets import DAY, book_of
from trimtab_models.market.book import Order
from trimtab_models.market.case import Case
from trimtab_models.market.checks import run_checks
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms

BOOK = book_of(1000, {"A": 10, "C": 10}, frozen="C", A=100, B=100, C=100)


def failed(*trades, book=BOOK, days=0, **limits):
    orders = [
        Order(symbol=symbol, side=side, quantity=Decimal(quantity), price=Decimal(price), fee=Decimal(1))
        for side, quantity, symbol, price in map(str.split, trades)
    ]
    case = Case(book, orders, Mandate(**limits), Terms(), DAY + timedelta(days), weekends_trade=False)
    return [check.name for check in run_checks(case) if not check.passed]


@pytest.mark.parametrize(
    ("trade", "options", "names"),
    [
        ("buy 9 B 100", {}, []),
        ("buy 10 B 100", {}, ["min_cash"]),
        ("buy 5 B 100", {"min_cash": 0.2}, ["min_cash"]),
        ("buy 1 B 100", {"max_cash": 0.1}, ["max_cash"]),
        ("sell 11 A 100", {}, ["long_only"]),
        ("buy 1.5 B 100", {}, ["whole_lots"]),
        ("buy 5 B 100", {"lot_sizes": {"B": 2}}, ["whole_lots"]),
        ("buy 3 A 100", {"max_weight": 0.4}, ["max_weight"]),
        ("sell 1 C 100", {}, ["tradable"]),
        ("buy 1 B 99", {}, ["tradable"]),
        ("buy 1 B 100", {"days": 4}, []),
        ("buy 1 B 100", {"days": 5}, ["price_age"]),
        ("buy 1 B 100", {"days": 500, "max_price_age_days": None}, []),
    ],
)
def test_each_check_catches_its_own_breach(trade, options, names):
    assert failed(trade, **options) == names


def test_a_breach_that_cannot_be_traded_away_blocks_nothing():
    assert failed("sell 5 A 100", max_weight=0.2) == []
    assert failed("sell 10 A 100", min_cash=0.9) == []


def test_a_row_that_has_only_half_arrived_fails():
    assert failed("buy 9 A 100", book=book_of(1000, frozen="BC", A=100, B=1, C=1, D=1)) == ["price_coverage"]
    assert failed("buy 9 A 100", book=book_of(1000, frozen="B", A=100, B=1)) == []


# Of 10,000: A 30%, B 30%, C 20%, no D, and 20% in cash.
SPREAD = book_of(2000, {"A": 300, "B": 300, "C": 200}, A=10, B=10, C=10, D=10)
AB = {"symbols": ["A", "B"]}


@pytest.mark.parametrize(
    ("limits", "good", "bad", "name"),
    [
        ({"restricted": ["A"]}, ["sell 5 A 10"], ["buy 5 A 10"], "trading_lists"),
        ({"do_not_sell": ["A"]}, ["buy 5 A 10"], ["sell 5 A 10"], "trading_lists"),
        ({"min_order": 100}, ["buy 10 A 10"], ["buy 9 A 10"], "order_size"),
        ({"min_order": 2500}, ["sell 200 C 10"], ["sell 199 C 10"], "order_size"),
        ({"max_order": 100}, ["sell 10 A 10"], ["sell 11 A 10"], "order_size"),
        ({"bounds": {"C": {"max": 0.25}}}, ["buy 49 C 10"], ["buy 50 C 10"], "max_weight"),
        ({"bounds": {"A": {"max": 0.2}}, "max_order": 500}, ["sell 50 A 10"], ["sell 49 A 10"], "max_weight"),
        ({"bounds": {"A": {"max": 0.2}}, "do_not_sell": ["A"]}, [], ["buy 1 A 10"], "max_weight"),
        ({"bounds": {"A": {"min": 0.25}}}, ["sell 50 A 10"], ["sell 53 A 10"], "min_weight"),
        ({"min_weight": 0.1}, ["buy 100 D 10"], ["buy 90 D 10"], "min_weight"),
        ({"min_weight": 0.1, "max_order": 500}, ["buy 50 D 10"], ["buy 40 D 10"], "min_weight"),
        ({"min_weight": 0.1}, ["buy 100 D 10"], ["buy 199 A 10"], "min_weight"),
        ({"groups": {"x": AB | {"max": 0.65}}}, ["buy 49 A 10"], ["buy 25 A 10", "buy 25 B 10"], "groups"),
        ({"groups": {"x": AB | {"min": 0.55}}}, ["sell 50 A 10"], ["sell 27 A 10", "sell 27 B 10"], "groups"),
        ({"groups": {"x": AB | {"min": 0.6}}, "max_assets": 3}, [], ["sell 300 A 10", "buy 9 D 10"], "groups"),
        ({"max_assets": 3}, ["sell 200 C 10", "buy 1 D 10"], ["sell 199 C 10", "buy 1 D 10"], "max_assets"),
        ({"max_assets": 2, "do_not_sell": ["A", "B", "C"]}, [], ["buy 1 D 10"], "max_assets"),
        ({"max_turnover": 0.05}, ["sell 50 A 10", "buy 50 D 10"], ["buy 25 C 10", "buy 26 D 10"], "turnover"),
        ({"max_turnover": 0.01, "bounds": {"A": {"max": 0.2}}}, ["sell 101 A 10"], ["sell 120 A 10"], "turnover"),
        ({"no_trade_band": 0.02}, ["buy 20 A 10"], ["buy 19 A 10"], "no_trade_band"),
        ({"no_trade_band": 0.02, "bounds": {"C": {"max": 0.195}}}, ["sell 6 C 10"], ["sell 6 C 10", "sell 6 A 10"],
         "no_trade_band"),
        ({"bounds": {"C": {"min": 0.1}}, "min_order": 1000}, ["sell 100 C 10"], ["sell 200 C 10"], "min_weight"),
        ({"max_turnover": 0.05, "max_cash": 0.1999, "max_assets": 3}, ["buy 1 A 10"], ["sell 200 C 10", "buy 200 D 10"],
         "turnover"),
        ({"min_cash": 0.3}, ["sell 101 A 10"], [], "min_cash"),
        ({"max_cash": 0.1}, ["buy 99 D 10"], ["buy 96 D 10"], "max_cash"),
    ],
)  # fmt: skip
def test_each_limit_passes_at_its_edge_and_fails_beyond_it(limits, good, bad, name):
    assert failed(*good, book=SPREAD, **limits) == []
    assert failed(*bad, book=SPREAD, **limits) == [name]


def test_neither_a_dear_lot_that_is_not_traded_nor_a_tiny_breach_excuses_much():
    book = book_of(100, {"A": 500, "B": 480, "C": 10}, A=10, B=10, C=10, COIN=6000)
    assert failed("sell 400 A 10", book=book, max_cash=0.02, restricted=["COIN"]) == ["max_cash"]
    for limits in ({"min_cash": 0.011}, {"max_assets": 2}):
        assert failed("sell 10 C 10", book=book, max_turnover=0.005, **limits) == ["turnover"] * ("min_cash" in limits)
        assert failed("sell 10 C 10", "sell 400 A 10", book=book, max_turnover=0.05, **limits) == ["turnover"]


def test_ucits_counts_only_the_assets_over_five_percent():
    book = book_of(5550, dict.fromkeys("ABCD", 99) | {"E": 49}, **dict.fromkeys("ABCDE", 10))
    assert failed(book=book, ucits=True) == []
    assert failed("buy 2 E 10", book=book, ucits=True) == ["ucits"]
    assert failed("buy 2 A 10", book=book, ucits=True) == ["max_weight"]
