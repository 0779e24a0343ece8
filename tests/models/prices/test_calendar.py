from datetime import date

import numpy as np
import pandas as pd
import pytest

from trimtab_models.prices.calendar import decision_rows, periods_per_year, trading_days_since


@pytest.mark.parametrize(("freq", "periods"), [("B", 252), ("D", 365), ("W-FRI", 52), ("ME", 12), ("QE", 4)])
def test_periods_come_from_the_dates(freq, periods):
    assert periods_per_year(pd.date_range("2020-01-01", periods=40, freq=freq).to_numpy("datetime64[D]")) == periods


def test_a_market_open_sunday_to_thursday_has_252_periods():
    dates = pd.bdate_range("2020-01-01", periods=40, freq="C", weekmask="Sun Mon Tue Wed Thu")
    assert periods_per_year(dates.to_numpy("datetime64[D]")) == 252


def test_decisions_follow_iso_weeks_across_the_new_year():
    dates = np.array(["2024-12-27", "2024-12-29", "2024-12-30", "2025-01-02", "2025-01-07"], "datetime64[D]")
    assert decision_rows(dates, "weekly").tolist() == [0, 2, 4]
    assert decision_rows(dates, "monthly").tolist() == [0, 3]
    assert decision_rows(dates, "daily").tolist() == [0, 1, 2, 3, 4]


def test_a_weekend_ages_prices_only_where_it_trades():
    friday, monday = date(2024, 1, 5), date(2024, 1, 8)
    assert trading_days_since(friday, monday, weekends_trade=False) == 1
    assert trading_days_since(friday, monday, weekends_trade=True) == 3
    assert trading_days_since(monday, friday, weekends_trade=False) == 0
