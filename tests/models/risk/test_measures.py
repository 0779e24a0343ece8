from datetime import date

import numpy as np
import pandas as pd
import pytest
from skfolio import measures as skfolio

from tests.markets import panel_of, random_walks, table
from tests.rebalances import rebalance
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.risk.history import History
from trimtab_models.risk.measures import measure, profile


def levels(returns):
    return 100 * np.cumprod([1, *(1 + np.asarray(returns))])


def risk(prices, *weights):
    return profile(History(prices if isinstance(prices, Panel) else Panel.from_frames(prices)), np.array(weights))


def stresses(found):
    return {stress.name: stress for stress in found.stresses}


@pytest.mark.parametrize(("freq", "bar", "periods"), [("B", "day", 252), ("W", "week", 52), ("ME", "month", 12)])
def test_the_tail_is_of_one_bar_and_the_volatility_of_a_year(freq, bar, periods):
    """Returns of -5.0%, -4.9%, ... 4.9%: the worst five of the hundred run from 5.0% to 4.6%."""
    panel = panel_of(freq, A=levels(np.random.default_rng(0).permutation(np.arange(-50, 50)) / 1000))
    found, window = risk(panel, 0.5), History(panel).window
    assert (window.bar, window.returns) == (bar, 100)
    assert (found.var, found.cvar) == pytest.approx((0.023, 0.024))
    assert found.volatility == pytest.approx(0.5 * (100 * 101 / 12) ** 0.5 / 1000 * periods**0.5)


def test_the_last_year_agrees_with_skfolio_and_with_the_covariance():
    prices, weights = random_walks(600), np.array([0.5, 0.2, 0.1, 0])
    returns = prices.pct_change().iloc[-252:]
    found, mixed, covariance = risk(prices, *weights), returns.to_numpy() @ weights, returns.cov().to_numpy()
    assert (found.var, found.cvar) == pytest.approx((skfolio.value_at_risk(mixed), skfolio.cvar(mixed)))
    variance = weights @ covariance @ weights
    assert found.volatility == pytest.approx((252 * variance) ** 0.5)
    assert list(found.risk_shares.values()) == pytest.approx(weights * (covariance @ weights) / variance)


def test_a_hedge_has_a_negative_share_of_the_risk():
    moves = np.resize([0.01, -0.01], 100)
    assert risk(table(A=levels(moves), B=levels(-moves)), 0.6, 0.2).risk_shares == pytest.approx({"A": 1.5, "B": -0.5})


def test_concentration_and_shocks_need_no_history_and_the_rest_says_why_it_is_missing():
    found = risk(random_walks(1, 6), 0.05, 0.3, 0.1, 0.1, 0.1, 0.15)
    assert (found.largest_weight, found.top_five, found.effective_assets) == pytest.approx((0.3, 0.75, 0.64 / 0.145))
    assert [stress.loss for stress in found.stresses] == pytest.approx([0.16, 0.15, None])
    assert (found.volatility, found.var, found.cvar, found.risk_shares) == (None,) * 4
    assert found.reason == "Volatility needs 63 returns, and the prices give 0."
    monthly = risk(panel_of("ME", A=levels(np.resize([0.1, -0.1], 24))), 1.0)
    assert (monthly.var, monthly.reason) == (None, "VaR needs 60 returns, and the prices give 24.")
    assert monthly.stresses[-1].loss == pytest.approx(3 * 0.1 * (24 / 23) ** 0.5)


def test_cash_has_no_risk():
    found = risk(random_walks(), 0.0, 0, 0, 0)
    assert (found.volatility, found.var, found.effective_assets, found.risk_shares) == (0, 0, None, None)


def test_bars_of_mixed_lengths_give_no_figure():
    dates = pd.date_range(end="2024-01-01", periods=60, freq="ME").union(pd.bdate_range("2024-01-02", periods=100))
    found = risk(random_walks(160, 1).set_axis(dates), 1.0)
    assert (found.volatility, "different lengths" in found.reason) == (None, True)


@pytest.mark.parametrize("old", [0.0001, 0])
def test_a_new_listing_keeps_its_own_volatility_even_beside_a_fund_that_hardly_moves(old):
    prices = table(Fund=levels(np.resize([old, -old], 252)), New=levels(np.resize([0.03, -0.03], 252)))
    prices.iloc[:-31, 1] = np.nan
    found = risk(prices, 0.7, 0.3)
    assert found.volatility == pytest.approx(0.3 * 0.03 * 252**0.5, rel=0.03)
    assert (found.proxied.symbols, found.proxied.weight) == (["New"], 0.3)
    mostly_new = risk(prices, 0.3, 0.7)
    assert (mostly_new.volatility, mostly_new.var) == (None, None)
    assert "most of what is held has fewer" in mostly_new.reason


def test_a_fall_during_a_halt_counts():
    prices = table(A=[100] * 50 + [np.nan] * 2 + [60] * 49, B=[1] * 101, C=[1] * 101)
    assert risk(prices, 1.0, 0, 0).cvar == pytest.approx(0.4 / 5)


def pandemic():
    """A falls by 40% and B rises by 10%, from the close of 19 February to that of 23 March."""
    dates = pd.bdate_range("2019-12-02", "2021-06-30")
    fallen = np.interp(dates.asi8, pd.to_datetime(["2020-02-19", "2020-03-23"]).as_unit(dates.unit).asi8, [0, 1])
    return pd.DataFrame({"A": 100 - 40 * fallen, "B": 50 + 5 * fallen}, dates)


def test_weights_are_held_through_the_crises_that_the_prices_cover():
    found = stresses(risk(pandemic(), 0.5, 0.3))
    crash = found["Pandemic crash of 2020"]
    assert (crash.loss, crash.first, crash.last) == (pytest.approx(0.2 - 0.03), date(2020, 2, 19), date(2020, 3, 23))
    assert found["Worst year"].loss == pytest.approx(0.17)
    assert not {"Financial crisis of 2008", "Rate shock of 2022"} & found.keys()


def test_monthly_bars_reach_the_bottom_of_a_crash_and_yearly_ones_do_not_claim_to():
    crash = stresses(risk(pandemic().resample("ME").last(), 1.0, 0))["Pandemic crash of 2020"]
    assert (crash.loss, crash.first, crash.last) == (pytest.approx(0.4), date(2020, 1, 31), date(2020, 3, 31))
    assert "Rate shock of 2022" not in stresses(risk(table("YE", "2015", A=range(1, 10)), 1.0))


def test_the_worst_month_is_each_portfolios_own():
    prices = table("ME", A=[100, 70, 77, 77], B=[100, 100, 100, 80])
    first, second = (stresses(risk(prices, *weights))["Worst month"] for weights in ([0.5, 0.5], [0.2, 0.8]))
    assert (first.loss, first.last) == (pytest.approx(0.15), date(2024, 2, 29))
    assert (second.loss, second.last) == (pytest.approx(0.16), date(2024, 4, 30))


def test_an_asset_that_was_not_listed_in_a_crisis_falls_with_the_market_and_is_named():
    """C is three times as volatile as A, so 1.5 times as volatile as the average of the two."""
    prices = pandemic()[["A"]]
    moves = np.resize([0.01, -0.01], 252)
    prices.iloc[-253:, 0], prices.loc[prices.index[-253:], "C"] = 0.6 * levels(moves), levels(3 * moves)
    crash = stresses(risk(prices, 0.6, 0.4))["Pandemic crash of 2020"]
    assert crash.loss == pytest.approx(0.6 * 0.4 + 0.4 * (1 - 0.6**1.5))
    assert (crash.proxied.symbols, crash.proxied.weight) == (["C"], 0.4)
    withheld = stresses(risk(prices, 0.4, 0.6))["Pandemic crash of 2020"]
    assert (withheld.loss, withheld.reason) == (None, "Most of what is held had no prices then.")
    # The worst month is still the crash, and not a mild one from after the listing.
    assert stresses(risk(prices, 0.4, 0.6))["Worst month"].loss is None


def test_the_three_portfolios_and_the_cost_ignore_later_prices():
    prices = random_walks(400)
    prices.iloc[300:] /= 3
    case, target = rebalance(EqualWeight(), Panel.from_frames(prices.iloc[:300]), {"A": 0.5}, Terms(cost_bps=20))
    found = measure(Panel.from_frames(prices), case, target | {"A": 0.1})
    assert found == measure(Panel.from_frames(prices.iloc[:300]), case, target | {"A": 0.1})
    assert [each.invested for each in (found.current, found.proposed, found.equal)] == pytest.approx([0.5, 1, 0.85])
    # A quarter is sold and three are bought.
    assert (float(found.cost), found.cost_bps, found.cost_bps_of_traded) == pytest.approx((2000, 20, 20), rel=0.002)


def test_a_price_that_never_moves_and_a_likely_split_are_named():
    prices = random_walks(assets=3).assign(B=1.0)
    prices.iloc[200:, 2] /= 4
    case, target = rebalance(EqualWeight(), panel := Panel.from_frames(prices))
    still, split = measure(panel, case, target).notes
    assert (still.endswith("riskless: B."), "C (-75% on" in split) == (True, True)
