import numpy as np
import pandas as pd
import pytest

from tests.markets import panel_of, random_walks, table
from trimtab_models.agents.baselines import BuyAndHold, EqualWeight
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import backtest
from trimtab_models.evidence.report import write_report
from trimtab_models.evidence.study import study
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

FREE = Terms(cost_bps=0, delay=0, rebalance="monthly")


def values(panel, policy, terms):
    return backtest(panel, policy, terms, Mandate()).values.tolist()


def test_a_fill_gets_the_later_price():
    assert values(panel_of(A=[100, 110, 121]), BuyAndHold(), Terms(cost_bps=0)) == pytest.approx([1, 1, 1.1])


def test_holdings_drift_and_returns_compound():
    assert values(panel_of(A=[10, 20, 10], B=[10, 10, 10]), EqualWeight(), FREE) == pytest.approx([1, 1.5, 1])
    assert values(panel_of(A=[100, 150, 75]), BuyAndHold(), FREE)[-1] == pytest.approx(0.75)


def test_a_file_too_short_to_fill_stays_in_cash():
    assert values(panel_of(A=[100]), EqualWeight(), Terms()) == [1]


def test_buy_and_hold_trades_once_whatever_the_delay():
    prices = random_walks(50)
    run = backtest(Panel.from_frames(prices), BuyAndHold(), Terms(rebalance="daily", delay=3), Mandate())
    assert run.values.iloc[-1] == pytest.approx((prices.iloc[-1] / prices.iloc[3]).mean() / 1.001)
    assert run.metrics.turnover == 0


def test_turnover_is_half_of_what_is_traded_a_year():
    run = backtest(panel_of("ME", A=[10, 30], B=[10, 10]), EqualWeight(), FREE, Mandate())
    assert run.metrics.turnover == pytest.approx(0.25 * 12)


def test_a_late_listing_is_bought_only_once_it_has_a_price():
    run = backtest(
        panel_of(A=[1, 1, 1], B=[None, 5, 10]), EqualWeight(), Terms(cost_bps=0, delay=0, rebalance="daily"), Mandate()
    )
    assert run.weights.to_numpy().tolist() == [[1, 0], [0.5, 0.5], [0.5, 0.5]]
    assert run.values.tolist() == [1, 1, 1.5]


def test_trading_waits_for_the_market_when_only_a_coin_has_weekend_prices():
    stock = [10, None, None, 10, 20]
    panel = Panel.from_frames(table("D", "2024-01-05", A=stock, B=stock, C=stock, COIN=[1] * 5))
    assert values(panel, BuyAndHold(), Terms(cost_bps=0)) == pytest.approx([1, 1, 1, 1, 1.75])


def test_the_opening_fee_counts_even_with_no_delay():
    run = backtest(panel_of(A=[5, 5, 5]), BuyAndHold(), Terms(cost_bps=100, delay=0), Mandate())
    assert run.metrics.max_drawdown == pytest.approx(1 - 1 / 1.01)


def test_monthly_bars_that_run_into_daily_ones_are_refused():
    prices = pd.concat([table("ME", "2000-01-31", A=[1] * 240), table("B", "2020-01-02", A=[1] * 252)])
    with pytest.raises(InputError, match="mix bars of different lengths"):
        values(Panel.from_frames(prices), EqualWeight(), Terms())


def test_targets_obey_the_mandate():
    run = backtest(
        Panel.from_frames(random_walks(30)), EqualWeight(), Terms(rebalance="daily"), Mandate(max_weight=0.2)
    )
    np.testing.assert_allclose(run.weights.iloc[1:], 0.2)


def test_nan_from_a_policy_falls_back_and_is_counted():
    class Broken(EqualWeight):
        def act(self, prepared, holdings):
            return holdings * np.nan

    panel = Panel.from_frames(random_walks(20))
    run = backtest(panel, Broken(), Terms(), Mandate())
    assert run.values.tolist() == values(panel, EqualWeight(), Terms())
    assert run.fallbacks == {"invalid_output": 4}


def test_the_report_keeps_symbols_as_text(tmp_path):
    panel = Panel.from_frames(random_walks(5, 2).set_axis(["=1+1", "B"], axis=1))
    write_report(study(panel, EqualWeight(), Training(capital=1000)), tmp_path)
    assert list(pd.read_csv(tmp_path / "weights.csv")) == ["date", "'=1+1", "B"]
    assert pd.read_csv(tmp_path / "values.csv")["value"][:2].tolist() == pytest.approx([1000, 1000 / 1.001])
