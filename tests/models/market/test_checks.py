from datetime import timedelta
from decimal import Decimal

import pytest

from tests.markets import DAY, book_of
from trimtab_models.market.book import Order
from trimtab_models.market.checks import Case, run_checks
from trimtab_models.market.mandate import Mandate

BOOK = book_of(1000, {"A": 10, "C": 10}, frozen="C", A=100, B=100, C=100)


def failed(*trades, book=BOOK, days=0, **limits):
    orders = [
        Order(symbol=symbol, side=side, quantity=Decimal(quantity), price=Decimal(price), fee=Decimal(1))
        for side, quantity, symbol, price in map(str.split, trades)
    ]
    case = Case(book, orders, Mandate(**limits), DAY + timedelta(days), weekends_trade=False)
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
