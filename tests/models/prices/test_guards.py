import numpy as np
import pytest
from skfolio.datasets import load_sp500_dataset

from tests.markets import panel_of, random_walks
from trimtab_models.prices.guards import suspects
from trimtab_models.prices.panel import Panel


def after(*factors, assets=8):
    """The suspects on a last row that is the one before it times these factors, the last of which repeats."""
    prices = random_walks(100, assets)
    prices.iloc[-1] = prices.iloc[-2] * np.pad(factors, (0, assets - len(factors)), "edge")
    return [(suspect.symbol, suspect.split) for suspect in suspects(Panel.from_frames(prices), 99)]


@pytest.mark.parametrize(
    ("factor", "split"), [(0.67, "3-for-2"), (0.495, "2-for-1"), (2.02, "1-for-2"), (0.1, None), (1.4, None)]
)
def test_one_wrong_close_is_named_with_the_split_that_it_looks_like(factor, split):
    assert after(factor, 1) == [("A", split)]


def test_a_crash_is_no_bad_tick_nor_is_standing_still_in_one_but_a_split_in_one_is_found():
    assert after(2 / 3) == after(1, 0.7) == []
    assert after(0.8 * 2 / 3, 0.8) == [("A", "3-for-2")]


def test_a_whole_feed_in_cents_is_no_rally():
    assert len(after(100)) == 8


def test_the_more_assets_the_larger_a_real_move_can_be():
    assert (after(1.35, 1), after(1.35, 1, assets=60)) == ([("A", None)], [])


def test_without_history_only_a_very_large_move_is_suspect():
    assert list(map(str, suspects(panel_of(A=[10, 5], B=[10, 7])))) == ["A (-50% on 2024-01-03)"]


def test_a_move_over_a_long_gap_is_given_more_room():
    prices = random_walks(400, 8)
    prices.iloc[100:-1, :2] = np.nan
    prices.iloc[-1, :2] = prices.iloc[99, :2] * [1.4, 0.1]
    assert [suspect.symbol for suspect in suspects(Panel.from_frames(prices), 399)] == ["B"]


def test_real_prices_are_seldom_suspect_and_no_later_row_changes_a_finding():
    panel = Panel.from_frames(load_sp500_dataset())
    found = suspects(panel)
    assert 0 < len(found) < 0.02 * len(panel) / 5
    assert not [suspect for suspect in found if suspect.day.year in (2008, 2020)]
    for suspect in found:
        then = panel.until(suspect.day)
        assert suspect in suspects(then, len(then) - 1)
