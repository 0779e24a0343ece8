from decimal import Decimal

import numpy as np
import pytest

from tests.markets import panel_of, random_walks, table
from trimtab_models.agents.baselines import BuyAndHold, EqualWeight
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import backtest
from trimtab_models.evidence.study import study
from trimtab_models.market.book import Book, latest_quotes
from trimtab_models.market.costs import Tariff
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.orders import size_orders
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

EVERYTHING = {"cost_bps": 5, "per_share": 0.02, "min_commission": 30, "half_spread_bps": 4, "impact": 0.8}


def run(panel, policy=None, capital=1000, **terms):
    return backtest(panel, policy or BuyAndHold(), Terms(**{"cost_bps": 0} | terms), Mandate(), capital=capital)


@pytest.mark.parametrize(
    ("terms", "left"),
    [
        ({"half_spread_bps": 100}, 1000 / 1.01),
        ({"per_share": 0.5}, 500 / 10.5 * 10 + 500 / 10.5 * 10),
        ({"min_commission": 7}, 986),
        ({"min_commission": 7, "cost_bps": 200}, 1000 / 1.02),
        ({"min_commission": 7, "cost_bps": 1, "half_spread_bps": 100}, 986 / 1.01),
        ({"cost_bps": 100, "overrides": {"A": {"cost_bps": 0}}}, 1000 / 1.005),
    ],
)
def test_each_cost_is_charged_as_worked_by_hand(terms, left):
    assert 1000 * run(panel_of(A=[10] * 3, B=[10] * 3), **terms).values.iloc[-1] == pytest.approx(left)


def test_a_portfolio_on_target_pays_no_minimum_again():
    values = run(panel_of(A=[10] * 6, B=[7] * 6), EqualWeight(), min_commission=7, rebalance="daily").values
    assert (1000 * values[1:]).tolist() == pytest.approx([986] * 5)


def cost_by_definition(amounts, prices, volumes):
    volatility = (np.log(prices).diff().iloc[-63:] ** 2).mean() ** 0.5
    impact = 0.8 * volatility * (amounts / (prices * volumes).iloc[-21:].mean()) ** 0.5
    commission = (5e-4 * amounts + 0.02 * amounts / prices.iloc[-1]).clip(lower=30)
    return commission + amounts * (4e-4 + impact)


def test_every_fill_pays_all_the_costs_of_what_it_trades():
    prices = random_walks(120)
    volumes = prices * 0 + np.random.default_rng(0).uniform(5e3, 5e4, prices.shape)
    done = run(Panel.from_frames(prices, volume=volumes), EqualWeight(), 3e6, rebalance="monthly", **EVERYTHING)
    amounts = done.weights.mul(3e6 * done.values, axis=0)
    before = (amounts.shift() * prices / prices.shift()).iloc[2:]
    fills = before.index[(amounts.iloc[2:] - before).abs().sum(axis=1) > 1]
    assert len(fills) == 5
    for day in fills:
        costs = cost_by_definition((amounts - before).loc[day].abs(), prices[:day], volumes[:day])
        assert before.loc[day].sum() - 3e6 * done.values[day] == pytest.approx(costs.sum(), rel=1e-7)


def test_an_order_expects_the_same_costs():
    prices = random_walks(300)
    volumes = prices * 0 + np.random.default_rng(0).uniform(5e3, 5e4, prices.shape)
    panel = Panel.from_frames(prices, volume=volumes)
    book, tariff = Book(Decimal(10**6), {}, latest_quotes(panel)), Tariff.latest(panel, Terms(**EVERYTHING))
    orders = size_orders(book, {"A": 0.9, "B": 0.09, "C": 0.009, "D": 0.001}, Mandate(), tariff.at(-1))
    amounts = prices.iloc[-1] * [float(order.quantity) for order in orders]
    assert [float(order.fee) for order in orders] == pytest.approx(
        cost_by_definition(amounts, prices, volumes).tolist()
    )


def test_an_order_is_capped_by_volume_where_that_is_known():
    panel = Panel.from_frames(table(A=[10] * 4, B=[10] * 4), volume=table(A=[100] * 4))
    training = Training(Terms(cost_bps=0, rebalance="daily", max_volume_share=0.2), capital=1000)
    done = study(panel, EqualWeight(), training)
    assert done.run.weights["A"].tolist() == pytest.approx([0, 0.2, 0.4, 0.5])
    assert "No volume is known, so there is no impact and no volume cap: B." in done.evidence.notes
    slow = study(panel.select("A"), EqualWeight(), training).evidence.notes
    assert "Buy-and-hold trades once, and could place only 20% of the capital then." in slow


def test_the_last_known_volume_still_caps_an_asset_that_has_stopped_trading():
    panel = Panel.from_frames(table(A=[10] * 300), volume=table(A=[100] * 30 + [0] * 270))
    terms = Terms(max_volume_share=0.2)
    assert Tariff(panel, terms).capacity_at(-1) == Tariff.latest(panel, terms).capacity_at(-1) == pytest.approx([200])


def test_no_trade_is_smaller_than_its_own_commission_and_idle_cash_is_noted():
    done = study(panel_of(A=[10] * 3, B=[10] * 3), EqualWeight(), Training(Terms(min_commission=15), capital=20))
    assert done.run.values.tolist() == [1, 1, 1]
    assert done.evidence.notes == ["The limits keep 100% in cash, even at equal weight."]


def test_cash_compounds_by_the_calendar_and_so_does_a_delisted_asset_once_it_is_cash():
    panel = panel_of("D", A=[10, 10, *[None] * 364], B=[5] * 366)
    values = run(panel, cash_rate=0.05, delay=0).values
    assert values.iloc[-1] == pytest.approx(0.5 + 0.5 * 1.05 ** ((365 - 7) / 365))
    assert run(panel_of(A=[1, 1]), cash_rate=0.05, delay=5).values.iloc[-1] == pytest.approx(1.05 ** (1 / 365))


def test_sitting_in_cash_that_earns_is_not_taken_for_skill():
    panel, terms = Panel.from_frames(random_walks(750)), Terms(cash_rate=0.05, cost_bps=0)
    full, sliver = (backtest(panel, EqualWeight(), terms, Mandate(min_cash=cash)).metrics for cash in (0, 0.99))
    assert sliver.sharpe == pytest.approx(full.sharpe, abs=0.02)
    on_cash = 252 * np.log(1.05) * 7 / 5 / 365
    assert sliver.annual_return == pytest.approx(0.99 * on_cash + 0.01 * full.annual_return, abs=2e-4)


def test_costs_that_would_eat_the_portfolio_are_refused():
    with pytest.raises(InputError, match="costs took over half of the portfolio on 2024-01-03"):
        run(panel_of(A=[10] * 3), capital=20, min_commission=15)


def test_an_override_for_an_unknown_symbol_is_refused():
    with pytest.raises(InputError, match="overrides names an unknown symbol: Z"):
        run(panel_of(A=[10] * 3), overrides={"Z": {"cost_bps": 1}})
