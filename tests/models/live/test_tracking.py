from decimal import Decimal

import numpy as np
import pytest
from scipy.stats import norm

from tests.mandates import random_mandate, random_terms
from tests.markets import book_of, panel_of, random_walks, table
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.evidence.backtest import backtest
from trimtab_models.live.band import expected_band
from trimtab_models.live.tracking import LOOK_BACK, realised_growth, track
from trimtab_models.market.book import Book
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import CAPITAL, Terms
from trimtab_models.prices.panel import Panel


def test_a_dividend_counts_and_a_gap_is_made_up_when_the_price_returns():
    close, adjusted = table(A=[100, 98, 98], B=[50, None, 55]), table(A=[100, 100, 100], B=[50, None, 55])
    growth = realised_growth(Panel.from_frames(close, adjusted), 0, [book_of(0, {"A": 1, "B": 2})] * 3, 0)
    assert growth == pytest.approx([1, 208 / 198])


def test_cash_earns_the_rate_that_the_shadows_does():
    assert realised_growth(panel_of(A=[1, 2]), 0, [book_of(9)] * 2, 0.04) == pytest.approx([1.04 ** (1 / 365)])


@pytest.mark.parametrize(
    ("terms", "mandate"),
    [
        (Terms(), Mandate()),
        (Terms(delay=0, rebalance="monthly", cash_rate=0.03), Mandate(max_weight=0.2)),
        (Terms(delay=3, rebalance="daily", min_commission=5), Mandate(max_turnover=0.1)),
    ],
)
def test_from_cash_the_shadow_is_the_equal_weight_backtest_in_whatever_pieces_the_prices_come(terms, mandate):
    prices = random_walks(180)
    prices.iloc[40:43, 0] = prices.iloc[150:155, 1] = np.nan
    panel, book, points = Panel.from_frames(prices), Book(Decimal(CAPITAL), {}, {}), []
    for end in (11, 12, 13, 41, 152, 153, 158, 180):
        rows = end - 10 - max(0, len(points) - 1)
        seen, past = panel.rows(slice(end)), points[-LOOK_BACK - 1 :]
        points += track(seen, terms, panel.day(10), past, [book] * rows, [mandate] * rows)
    expected = CAPITAL * backtest(panel, EqualWeight(), terms, mandate, start=10).values
    assert [point.shadow for point in points] == pytest.approx(expected.tolist(), rel=1e-9)


def test_a_shadow_that_starts_at_equal_weight_pays_no_opening_fee():
    panel, book = panel_of(A=[10, 11, 11], B=[20, 22, 22]), book_of(0, {"A": 20, "B": 10})
    points = track(panel, Terms(cost_bps=100), panel.day(0), [], [book] * 3, [Mandate()] * 3)
    assert [point.shadow for point in points] == pytest.approx([400, 440, 440])


def shadow_of(prices, book, **terms):
    panel = Panel.from_frames(prices)
    terms, books = Terms(cost_bps=0, **terms), [book] * len(panel)
    return [point.shadow for point in track(panel, terms, panel.day(0), [], books, [Mandate()] * len(panel))]


def test_the_shadow_sits_through_a_suspension_ignores_a_bad_tick_and_does_not_wait_a_month():
    held = book_of(0, {"A": 1, "B": 1})
    assert shadow_of(table(A=[100] * 2 + [None] * 8 + [50], B=[100] * 11), held)[-1] == pytest.approx(150)
    assert shadow_of(table(A=[100] * 5 + [10, 100], B=[100] * 7), held)[-1] == pytest.approx(200)
    assert shadow_of(table("ME", A=[100, 80, 80]), book_of(100))[-1] == pytest.approx(80)


def test_the_band_of_independent_returns_is_the_lognormal_one_and_does_not_shift_as_it_grows():
    returns = np.random.default_rng(1).normal(0.0005, 0.01, 20_000)
    curve = np.exp(returns.cumsum()).tolist()
    band = expected_band(curve, 100)
    assert np.log(band[-1]) == pytest.approx(norm.ppf([0.05, 0.5, 0.95], 100 * returns.mean(), 0.1), abs=0.02)
    assert (expected_band(curve, 30) == band[:31]).all()
    assert expected_band(curve[:20], 30) is None


@pytest.mark.parametrize("seed", range(12))
def test_the_shadow_stays_a_portfolio_from_any_book_under_any_mandate(seed):
    rng = np.random.default_rng(seed)
    prices = random_walks(40, 6, seed)
    prices.iloc[1:] = prices.iloc[1:].where(rng.random((39, 6)) > 0.1)
    prices.iloc[rng.integers(1, 40) :, 0] = np.nan
    panel, held = Panel.from_frames(prices), dict(zip("ABC", rng.integers(1, 500, 3).tolist(), strict=True))
    mandates = [random_mandate(rng, panel.symbols, 100_000)] * 15 + [random_mandate(rng, panel.symbols, 100_000)] * 15
    book = book_of(rng.choice([-100, 0, 50_000]), held)
    for point in track(panel, random_terms(rng, 100_000), panel.day(10), [], [book] * 30, mandates):
        assert 0.6 < point.shadow / point.value < 1.6
        assert 0 <= point.shadow_weights.min() <= point.shadow_weights.sum() <= 1 + 1e-9
