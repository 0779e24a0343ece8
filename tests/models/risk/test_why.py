from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

from tests.mandates import random_mandate
from tests.markets import panel_of, random_walks, table, trending
from tests.rebalances import rebalance
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.catalog import POLICIES, policy_class
from trimtab_models.agents.direct import Direct
from trimtab_models.agents.policy import Training
from trimtab_models.agents.regime import Regime
from trimtab_models.errors import InputError
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signals import Signal
from trimtab_models.risk.why import explain

FOUR = panel_of(A=[700], B=[100], C=[100], D=[100])
PRICES = random_walks(800)
EVEN = dict.fromkeys("ABCD", 0.25)


def why(policy, panel, held=None, **limits):
    found = explain(policy, panel, *rebalance(policy, panel, held, **limits))
    return found, {trade.symbol: trade for trade in found.trades}


def parts(trade):
    return {part.cause: part.change for part in trade.parts if abs(part.change) > 1e-7}


def part(trade, cause):
    return next(part for part in trade.parts if part.cause == cause)


def otherwise(trade):
    return {each.condition: each.target for each in trade.counterfactuals}


@cache
def untrained():
    return Direct.fit(Panel.from_frames(PRICES), Training(options={"updates": 2}))


def wired(selection=0, timing=0, **entries):
    """An agent whose network is zero but for these `layer=(input, weight)`. It trades half of the way."""
    agent = untrained()
    tensors = {name: x if name == "extremes" else torch.zeros_like(x) for name, x in agent.tensors.items()}
    for layer, (column, weight) in entries.items():
        tensors[f"{layer}.weight"][:, column] = weight
    return Direct(tensors, agent.config | {"selection_trust": selection, "timing_trust": timing})


def test_a_trade_is_split_into_drift_cash_a_limit_and_lots():
    """A goes from 40% to the 15% that is the average, to 25% with the cash, to its cap of 20%, and to 19% in lots."""
    found, trades = why(
        EqualWeight(), FOUR, {"A": 0.4, "B": 0.2}, bounds={"A": {"max": 0.2}}, lot_size=100, max_weight=0.9
    )
    assert parts(trades["A"]) == pytest.approx(
        {"drift": -0.25, "cash": 0.1, "limits": -0.05, "rounding": -0.01}, abs=1e-6
    )
    assert (found.limits, part(trades["A"], "limits").words) == (["bounds"], "Limits: the limit on weight of A")


def test_two_limits_that_say_the_same_are_both_named_and_an_idle_one_is_not():
    groups = {"Only": {"symbols": ["A"], "max": 0.1}}
    _, trades = why(EqualWeight(), FOUR, bounds={"A": {"max": 0.1}}, groups=groups, max_order=900_000)
    assert trades["A"].limits == ["bounds", "groups"]


def test_a_target_that_the_policy_does_not_give_is_not_explained():
    case, target = rebalance(EqualWeight(), FOUR)
    with pytest.raises(InputError, match="does not give the target"):
        explain(EqualWeight(), FOUR, case, target | {"A": 0.2499})


def test_with_no_trust_a_storm_is_sold_by_the_rule_alone():
    returns = PRICES.pct_change().fillna(0)
    returns.iloc[-18:] = np.resize([0.025, -0.025], 18)[:, None]
    market = np.log1p(returns.mean(axis=1)) ** 2
    exposure = (market.iloc[-756:].mean() / market.iloc[-21:].mean()) ** 0.5 * np.exp(2 / 42**0.5)
    assert 0.5 < exposure < 0.7
    found, trades = why(
        wired(linear=(4, 1)), Panel.from_frames((1 + returns).cumprod()), EVEN, bounds={"A": {"max": 0.2}}
    )
    assert found.summary.startswith("Nothing learned played a part")
    assert parts(trades["A"]) == pytest.approx({"volatility_rule": (exposure - 1) / 4}, abs=1e-6)
    # A month ago all was calm, and A would stop at its cap.
    assert otherwise(trades["A"])["At last month's volatility"] == pytest.approx(0.2, abs=1e-6)
    assert otherwise(trades["B"])["At last month's volatility"] == pytest.approx(0.8 / 3, abs=1e-6)


def test_a_network_that_reads_one_trend_has_it_as_its_only_driver():
    returns = np.log(PRICES).diff()
    trend = returns.iloc[-63:].sum() / (returns.iloc[-252:] ** 2).mean() ** 0.5 / 63**0.5
    aim, best, worst = np.exp(trend) / np.exp(trend).sum(), trend.idxmax(), trend.idxmin()
    _, trades = why(wired(1, linear=(4, 1)), Panel.from_frames(PRICES), EVEN)
    assert parts(trades[best]) == pytest.approx({"selection": aim[best] - 0.25, "pace": -(aim[best] - 0.25) / 2})
    for symbol, side in ((best, "stronger"), (worst, "weaker")):
        driver, *others = part(trades[symbol], "selection").drivers
        assert (driver.words, others) == (f"its three-month trend is {side} than the others'", [])
        assert driver.change == pytest.approx(aim[symbol] - 0.25)
    trend[best] = trend.drop(best).mean()
    levelled = np.exp(trend[best]) / np.exp(trend).sum()
    assert otherwise(trades[best])["Were its three-month trend like the others'"] == pytest.approx(
        (0.25 + levelled) / 2
    )


def test_timing_is_put_down_to_the_market_trend_that_it_reads():
    returns = np.log(PRICES).diff()
    trend = (returns.iloc[-21:].sum() / (returns.iloc[-252:] ** 2).mean() ** 0.5 / 21**0.5).mean()
    invested, neutral = 1 / (1 + np.exp(-2 - 3 * 0.5 * trend)), 1 / (1 + np.exp(-2))
    _, trades = why(wired(timing=1, exposure=(2, 0.5)), Panel.from_frames(PRICES))
    assert parts(trades["A"]) == pytest.approx({"cash": 0.25, "timing": (invested - 1) / 4})
    driver, rest = part(trades["A"], "timing").drivers
    assert driver.words == f"the market's one-month trend is {'up' if trend > 0 else 'down'}"
    assert (driver.change, rest.change) == pytest.approx(((invested - neutral) / 4, (neutral - 1) / 4))
    assert otherwise(trades["A"])["With the market's one-month trend at neutral"] == pytest.approx(neutral / 4)


def test_a_planted_signal_that_an_agent_learns_is_named_and_a_decoy_is_not():
    rng = np.random.default_rng(0)
    planted, decoy = rng.standard_normal((2, 1200, 6))
    planted[-1] = [2, 0, 0, 0, 0, 0]
    prices = random_walks(1200, 6, drift=0.004 * np.roll(planted, 1, axis=0))
    frames = {"tip": planted, "decoy": decoy}
    signals = {name: Signal.from_frame(pd.DataFrame(x, prices.index, prices.columns), 0) for name, x in frames.items()}
    panel = Panel.from_frames(prices).with_signals(signals)
    agent = Direct.fit(panel, Training(Terms(cost_bps=0, rebalance="daily", delay=0), options={"updates": 60}))
    trade = why(agent, panel)[1]["A"]
    assert part(trade, "selection").drivers[0].words == "its signal tip is higher than the others'"
    assert otherwise(trade)["Were its signal tip like the others'"] < 0.6 * trade.target


def test_the_regime_table_says_which_half_an_asset_is_in_and_what_another_regime_would_hold():
    prices = table(
        **{
            s: 100 * np.cumprod(1 + np.resize([x, -x], 400))
            for s, x in zip("ABCD", [0.01, 0.02, 0.03, 0.04], strict=True)
        }
    )
    config = Regime.fit(panel := Panel.from_frames(prices), Training()).config | {"calm_up_to": 0.1}
    config["rules"] = [rule | {"next_mix": [mix] * 4} for rule, mix in zip(config["rules"], [3, 3, 1, 1], strict=True)]
    found, trades = why(Regime({}, config), panel, EVEN)
    assert found.summary.startswith("The market is turbulent")
    assert (parts(trades["A"]), parts(trades["D"])) == (
        pytest.approx({"regime": 0.25}),
        pytest.approx({"regime": -0.25}),
    )
    assert part(trades["A"], "regime").words.endswith("its volatility of 15.9% is in the lower half")
    assert list(otherwise(trades["A"]).values()) == pytest.approx([0.125, 0.5])


def test_a_classical_trade_is_split_between_drift_and_new_estimates():
    returns = random_walks(400, 2).pct_change().fillna(0)
    returns.loc["2024-05-02":"2024-06-03", "A"] *= 3
    panel = Panel.from_frames((1 + returns).cumprod())
    was, now = ((x := 1 / returns.iloc[1:].loc[:day].std())["A"] / x.sum() for day in ("2024-05-01", "2024-06-03"))
    trade = why(policy_class("inverse-volatility").fit(panel, Training()), panel, {"A": 0.7, "B": 0.3})[1]["A"]
    assert parts(trade) == pytest.approx({"drift": was - 0.7, "estimates": now - was})
    assert otherwise(trade) == pytest.approx({"On last month's estimates": was})


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_is_explained_under_any_mandate_and_without_later_prices(name):
    """With fine lots and no fees, rounding cannot hide a part that is wrong."""
    prices = trending(330, assets=6)
    prices.iloc[:270, 4], prices.iloc[299, 5] = np.nan, np.nan
    panel, kind, rng = Panel.from_frames(prices.iloc[:300]), policy_class(name), np.random.default_rng(0)
    if neural := "updates" in kind.options.model_fields:
        encoder = {"ppo": "unet", "a2c": "recurrent", "sac": "attention"}.get(name, "mlp")
    policy = kind.fit(panel, Training(options={"updates": 2, "encoder": encoder} if neural else {}))
    if neural:
        policy = kind(policy.tensors, policy.config | {"selection_trust": 1, "timing_trust": 0.5})
    trades = []
    for _ in range(5):
        limits = random_mandate(rng, list(panel.symbols), 10**6).model_dump(exclude={"lot_size"})
        held = dict(zip(panel.symbols, rng.dirichlet(np.ones(7)).round(4), strict=False))
        case, target = rebalance(policy, panel, held, **limits)
        found = explain(policy, Panel.from_frames(prices), case, target)
        assert found == explain(policy, panel, case, target)
        trades += [(trade, target[trade.symbol] - held[trade.symbol]) for trade in found.trades]
    assert len(trades) > 10
    for trade, wanted in trades:
        assert sum(x.change for x in trade.parts if x.cause != "rounding") == pytest.approx(wanted, abs=5e-6)
        assert sum(x.change for x in trade.parts) == pytest.approx(trade.proposed - trade.current, abs=1e-12)
        assert all(sum(d.change for d in x.drivers) == pytest.approx(x.change) for x in trade.parts if x.drivers)
        assert "policy" not in parts(trade)
