import numpy as np
import pytest

from tests.markets import random_walks, table
from trimtab_models.errors import InputError
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.updates import overlay, update

STORED = Panel.from_frames(table(A=[100, 110, 121], B=[50, 50, None]))


def appended(start, adjusted=None, **close):
    arrived = Panel.from_frames(table(start=start, **close), adjusted and table(start=start, **adjusted))
    return overlay([STORED, update(STORED, arrived).cells])


def test_new_rows_new_symbols_and_late_prices_are_added():
    whole = appended("2024-01-04", B=[55, 60], C=[7, 8])
    np.testing.assert_array_equal(whole.close, [[100, 50, np.nan], [110, 50, np.nan], [121, 55, 7], [np.nan, 60, 8]])
    assert whole.growth[2:, 1] == pytest.approx([1.1, 60 / 55])


def test_history_rescaled_by_a_dividend_keeps_its_returns():
    whole = appended("2024-01-03", A=[107.8, 118.58, 118.58])
    assert whole.close[:, 0].tolist() == [100, 110, 121, 118.58]
    assert whole.growth[1:, 0] == pytest.approx([1.1, 1.1, 1])


def test_a_dividend_in_the_adjusted_close_counts_as_return():
    whole = appended("2024-01-04", A=[121, 119], adjusted={"A": [119, 119]})
    assert (whole.close[-1, 0], whole.growth[-1, 0]) == (119, pytest.approx(1))


def test_without_overlap_the_raw_closes_join_the_series():
    assert appended("2024-01-05", A=[133.1, 140], adjusted={"A": [66.55, 77]}).growth[-2:, 0] == pytest.approx(
        [1.1, 77 / 66.55]
    )


def test_late_prices_join_the_stored_row_before_them():
    close, adjusted = table(A=[100, 101, 102, 103, 104.0]), table(A=[50, 50.5, 51, 103, 104.0])
    stored = Panel.from_frames(close.iloc[[0, 2, 3]], adjusted)
    whole = overlay([stored, update(stored, Panel.from_frames(close.iloc[[1, 4]])).cells])
    np.testing.assert_allclose(whole.adjusted, adjusted)


def test_a_rescaling_is_reported_whichever_price_shows_it():
    close, adjusted = table(start="2024-01-04", A=[121, 119]), table(start="2024-01-04", A=[118.58, 119])
    assert update(STORED, Panel.from_frames(close, adjusted)).rescaled == {"A": 0.98}
    assert update(STORED, Panel.from_frames(table(start="2024-01-03", A=[107.8, 118.58, 119]))).rescaled == {"A": 0.98}
    assert update(STORED, Panel.from_frames(table(start="2024-01-03", A=[110, 121, 119]))).rescaled == {}


@pytest.mark.parametrize("sent", [slice(3, 4), slice(2, 5), slice(2, 8), slice(8)], ids=str)
def test_a_restated_bad_tick_leaves_the_right_series_whatever_rows_are_sent_with_it(sent):
    right = random_walks(8, 2)
    wrong = right.iloc[:7].copy()
    wrong.iloc[3, 0] *= 10
    stored = Panel.from_frames(wrong, wrong / 2)
    found = update(stored, Panel.from_frames(right.iloc[sent]), restate=True)
    whole = overlay([stored, found.cells])
    np.testing.assert_allclose(whole.close, right.iloc[: len(whole)])
    np.testing.assert_allclose(whole.adjusted, right.iloc[: len(whole)] / 2)
    assert all(case.startswith("A on") for case in found.restated)


@pytest.mark.parametrize(("sent", "more"), [(slice(1, 3), "start a row earlier"), (slice(2), "end a row later")])
def test_a_restatement_whose_edge_could_be_wrong_or_only_rescaled_is_refused(sent, more):
    with pytest.raises(InputError, match=more):
        update(Panel.from_frames(table(A=[100, 102, 100])), Panel.from_frames(table(A=[100] * 3).iloc[sent]), True)


def test_restating_from_a_rescaled_and_rounded_close_keeps_the_return_before_it():
    stored = Panel.from_frames(table(A=[400, 404.03, 102, 103, 114]), table(A=[400, 404.03, 408, 412, 456]))
    arrived = Panel.from_frames(table(start="2024-01-03", A=[101.01, 102, 103, 104]))
    whole = overlay([stored, update(stored, arrived, restate=True).cells])
    assert whole.growth[1:, 0] == pytest.approx([404.03 / 400, 102 / 101.01, 103 / 102, 104 / 103])


def test_a_restated_dividend_moves_the_later_levels_and_no_other_return():
    stored = Panel.from_frames(table(A=[100, 100, 95, 95, 190]))
    arrived = Panel.from_frames(table(start="2024-01-03", A=[100, 95]), table(start="2024-01-03", A=[95, 95]))
    whole = overlay([stored, update(stored, arrived, restate=True).cells])
    assert (whole.growth[1:, 0], whole.close[:, 0].tolist()) == (pytest.approx([1, 1, 1, 2]), [100, 100, 95, 95, 190])


def test_rounding_cheap_prices_to_the_cent_is_no_disagreement():
    prices = (random_walks(60) / 50).round(2)
    stored, arrived = Panel.from_frames(prices.iloc[:-1]), Panel.from_frames((prices * 0.987).round(2))
    assert len(update(stored, arrived).cells) == 1


@pytest.mark.parametrize(
    ("start", "prices", "cause"),
    [
        (
            "2024-01-03",
            [110, 125, 126],
            r"returns disagree with the stored ones: A on 2024-01-04 \(by \+3.31%\).*set restate",
        ),
        ("2024-01-04", [120, 126], "A on 2024-01-04.*One overlapping row cannot show"),
        ("2023-12-01", [90, 95], "earlier history must overlap"),
        ("2024-01-03", [110, 121], "stored already"),
    ],
)
def test_prices_that_contradict_the_stored_ones_are_refused(start, prices, cause):
    with pytest.raises(InputError, match=cause):
        appended(start, A=prices)
