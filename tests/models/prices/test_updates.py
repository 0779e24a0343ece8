import numpy as np
import pytest

from tests.markets import random_walks, table
from trimtab_models.errors import InputError
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.updates import additions, overlay

STORED = Panel.from_frames(table(A=[100, 110, 121], B=[50, 50, None]))


def appended(start, adjusted=None, **close):
    arrived = Panel.from_frames(table(start=start, **close), adjusted and table(start=start, **adjusted))
    return overlay([STORED, additions(STORED, arrived)])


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
    whole = overlay([stored, additions(stored, Panel.from_frames(close.iloc[[1, 4]]))])
    np.testing.assert_allclose(whole.adjusted, adjusted)


def test_a_split_that_shows_only_in_the_adjusted_close_is_refused():
    with pytest.raises(InputError, match=r"as by a split.*A on 2024-01-05"):
        appended("2024-01-03", A=[110, 121, 30.25], adjusted={"A": [27.5, 30.25, 30.25]})


def test_rounding_cheap_prices_to_the_cent_is_no_disagreement():
    prices = (random_walks(60) / 50).round(2)
    stored, arrived = Panel.from_frames(prices.iloc[:-1]), Panel.from_frames((prices * 0.987).round(2))
    assert len(additions(stored, arrived)) == 1


@pytest.mark.parametrize(
    ("start", "prices", "cause"),
    [
        ("2024-01-03", [110, 125, 126], "returns disagree with the stored ones: A on 2024-01-04"),
        ("2024-01-04", [120, 126], "a price differs from the stored one.*A on 2024-01-04"),
        ("2024-01-03", [27.5, 30.25, 31], "as by a split"),
        ("2023-12-01", [90, 95], "earlier history must overlap"),
        ("2024-01-03", [110, 121], "stored already"),
    ],
)
def test_prices_that_contradict_the_stored_ones_are_refused(start, prices, cause):
    with pytest.raises(InputError, match=cause):
        appended(start, A=prices)
