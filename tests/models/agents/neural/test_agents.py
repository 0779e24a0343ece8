import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from tests.markets import random_walks, trending
from tests.policies import decision, target
from trimtab_models.agents.artifact import Artifact
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.decision import Fault
from trimtab_models.agents.direct import Direct
from trimtab_models.agents.neural.network import Trust
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import backtest
from trimtab_models.evidence.walk_forward import walk_forward
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signals import Signal

AGENTS = ["direct", "ppo", "a2c", "sac", "omega"]
PRICES = trending(2000)
PANEL = Panel.from_frames(PRICES)
FRESH = Panel.from_frames(trending(3000, assets=12, seed=1))
QUICK = {"updates": 3}


@pytest.fixture(scope="module")
def agent():
    return Direct.fit(PANEL, Training())


def gain_on_fresh_data(policy):
    own, equal = (backtest(FRESH, each, Terms(), Mandate(), 252).metrics.sharpe for each in (policy, EqualWeight()))
    return own - equal


def test_the_default_agent_gains_on_fresh_data_from_the_same_market(agent):
    assert gain_on_fresh_data(agent) > 1


@pytest.mark.parametrize("name", AGENTS[1:])
def test_each_actor_critic_learns(name):
    assert gain_on_fresh_data(policy_class(name).fit(PANEL, Training(options={"updates": 50}))) > 1


@pytest.mark.parametrize("objective", ["differential-sharpe", "differential-downside", "log-return", "omega", "cvar"])
def test_each_objective_teaches(objective):
    assert gain_on_fresh_data(Direct.fit(PANEL, Training(options={"objective": objective, "updates": 25}))) > 1


def test_an_asset_that_gains_daily_gets_most_of_the_weight():
    prices = random_walks(750, 10, drift=np.eye(10)[3] * 0.005)
    policy = Direct.fit(Panel.from_frames(prices), Training())
    assert target(policy, prices)["D"] > 0.5
    assert target(policy, prices, Mandate(max_weight=0.25))["D"] == pytest.approx(0.25)


def test_opposite_signals_get_opposite_weights(agent):
    up, down = (target(agent, random_walks(300, 2, drift=np.array([sign, -sign]) * 0.003)) for sign in (1, -1))
    assert up["A"] > 0.6 > 0.4 > down["A"]


def test_weights_follow_the_asset_and_not_its_place(agent):
    renamed = PRICES.set_axis(PRICES.columns[::-1], axis=1)
    assert list(target(agent, renamed).values())[::-1] == pytest.approx(list(target(agent, PRICES).values()))


def test_on_noise_it_is_exactly_equal_weight():
    prices = random_walks(1500, 8, seed=3)
    policy = Direct.fit(Panel.from_frames(prices), Training())
    assert set(target(policy, prices).values()) == {1 / 8}
    assert "holds equal weight" in policy.summary


def test_it_holds_cash_in_a_storm_unless_its_prior_is_plain_equal_weight():
    calm = random_walks(900, seed=3)
    stormy = calm.mul(np.append(np.ones(880), 1.025 ** (np.arange(20) % 2 * 1.5)), axis=0)
    managed, plain = (
        Direct.fit(Panel.from_frames(calm), Training(options=QUICK | more)) for more in ({}, {"prior": "equal-weight"})
    )
    assert [sum(target(policy, stormy).values()) for policy in (managed, plain)] == pytest.approx([0.5, 1])


@pytest.mark.parametrize("name", AGENTS)
def test_a_seed_gives_its_own_weights_every_time(name):
    def weights(seed):
        training = Training(seed=seed, options=QUICK)
        return Artifact.pack(policy_class(name).fit(PANEL.rows(slice(400)), training), PANEL, training).weights

    assert weights(1) == weights(1) != weights(2)


AWKWARD_TERMS = [
    Terms(),
    Terms(rebalance="daily", delay=3, min_commission=5, impact=1, cash_rate=0.03),
    Terms(rebalance="monthly", delay=0),
]
KINDS = ["shortest", "ragged", "flat", "one asset", "monthly bars"]


@pytest.mark.parametrize(
    ("name", "kind", "terms"),
    [("direct", kind, terms) for kind in KINDS for terms in AWKWARD_TERMS]
    + [(name, kind, AWKWARD_TERMS[1]) for name in AGENTS[1:] for kind in KINDS[:4]],
)
def test_awkward_prices_train_and_trade(name, kind, terms):
    prices = random_walks(700 if terms.rebalance == "monthly" else 300)
    if kind == "ragged":
        prices.iloc[:150, 0] = prices.iloc[200:, 1] = prices.iloc[100::7, 2] = np.nan
    prices = {
        "shortest": prices.iloc[: Direct.rows_needed(PANEL, terms)],
        "flat": prices * 0 + 5,
        "one asset": prices[["A"]],
        "monthly bars": prices.iloc[:60].set_axis(pd.date_range("2010-01-31", periods=60, freq="ME")),
    }.get(kind, prices)
    panel, mandate = Panel.from_frames(prices, volume=0 * prices + 1e5), Mandate(max_weight=0.4)
    policy = policy_class(name).fit(panel, Training(terms, mandate, options=QUICK))
    policy.trust = Trust(1, 1)
    run = backtest(panel, policy, terms, mandate)
    assert run.values.gt(0).all()
    assert "invalid_output" not in run.fallbacks


@pytest.mark.parametrize("encoder", ["mlp", "unet", "recurrent", "attention"])
@pytest.mark.parametrize("name", ["direct", "sac"])
def test_a_saved_policy_decides_the_same_alone_as_in_a_backtest(name, encoder, tmp_path):
    training = Training(options={"updates": 2, "encoder": encoder})
    Artifact.pack(policy := policy_class(name).fit(PANEL.rows(slice(400)), training), PANEL, training).write(tmp_path)
    loaded = Artifact.read(tmp_path).load()
    policy.trust = loaded.trust = Trust(1, 0)
    in_batch = policy.act(policy.prepare(PANEL, torch.arange(900, 1100)).at(100), torch.zeros(8).double())
    assert list(target(loaded, PRICES.iloc[:1001]).values()) == pytest.approx(in_batch.tolist(), abs=1e-12)
    assert in_batch.std() > 1e-4


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("omega", {"objective": "cvar"}, "option objective: Input should be 'omega'"),
        ("ppo", {"encoder": "lstm"}, "option encoder: Input should be 'mlp', 'unet'"),
        ("direct", {"solver": "sarsa"}, "solver is not an option here: it takes encoder, objective"),
        ("regime", {"encoder": "mlp"}, "encoder is not an option here"),
        ("equal-weight", {"objective": "cvar"}, "it takes none"),
    ],
)
def test_choices_that_do_not_go_together_are_refused(name, options, cause):
    with pytest.raises(InputError, match=cause):
        policy_class(name).fit(PANEL, Training(options=options))


def with_forecast(seed, lag_days, rows=slice(None)):
    """A signal, dated each Friday, that gives away a part of the next week's returns."""
    prices = random_walks(1500, 6, seed)
    fridays = prices[prices.index.day_of_week == 4]
    forecast = fridays.pct_change().shift(-1) + np.random.default_rng(seed + 1).normal(0, 0.05, fridays.shape)
    signal = Signal.from_frame(forecast.fillna(0).iloc[rows], lag_days)
    return Panel.from_frames(prices).with_signals({"forecast": signal})


@pytest.fixture(scope="module")
def informed():
    return Direct.fit(with_forecast(0, lag_days=1), Training(options={"updates": 50}))


def test_a_signal_is_learned_only_if_it_is_published_in_time(informed):
    fresh = with_forecast(5, lag_days=1)
    own, equal = (backtest(fresh, each, Terms(), Mandate(), 252).metrics.sharpe for each in (informed, EqualWeight()))
    assert own > equal + 1
    assert Direct.fit(with_forecast(0, lag_days=8), Training(options={"updates": 50})).trust == (0, 0)


def test_a_signal_that_is_absent_stale_or_in_other_units_is_a_fault(informed):
    whole = with_forecast(5, lag_days=1)
    in_percent = whole.with_signals({"forecast": Signal.from_frame(100 * whole.signals["forecast"].frame(), 1)})
    faults = [
        decision(informed, panel).fault for panel in (whole, whole.with_signals({}), with_forecast(5, 1, slice(-5)))
    ]
    assert faults == [Fault.NONE, Fault.MISSING_SIGNAL, Fault.MISSING_SIGNAL]
    assert decision(informed, in_percent.rows(slice(-10))).fault == Fault.INPUTS_OUT_OF_RANGE


def test_a_signal_that_starts_late_puts_off_training():
    late = with_forecast(0, lag_days=1, rows=slice(-10, None))
    with pytest.raises(InputError, match="has 1500, counting only those with the signals forecast"):
        Direct.fit(late, Training())


@pytest.mark.parametrize("flaw", ["constant at first", "a long hole"])
def test_an_awkward_signal_is_walked_forward(flaw):
    prices = random_walks(600)
    values = pd.Series(np.random.default_rng(0).normal(size=600), prices.index)
    values = values.where(np.arange(600) > 300, 1) if flaw == "constant at first" else values.drop(values.index[90:300])
    panel = Panel.from_frames(prices).with_signals({"s": Signal.from_frame(values, 1)})
    assert walk_forward(panel, Direct, Training(options=QUICK)).evidence.fallbacks == {}


def test_neither_an_ignored_signal_nor_a_new_listing_changes_what_the_prior_holds():
    prices = random_walks(900, seed=3)
    calm = Signal.from_frame(prices["A"] / prices["A"].shift(), lag_days=1)
    policy = Direct.fit(Panel.from_frames(prices).with_signals({"s": calm}), Training(options=QUICK))
    prices["NEW"] = np.append([np.nan] * 870, 10 * 1.3 ** (np.arange(30) % 2))
    wild = Signal.from_frame(prices["A"], lag_days=1)
    assert policy.trust == (0, 0)
    assert list(target(policy, Panel.from_frames(prices).with_signals({"s": wild})).values()) == [0.25] * 4 + [0]


def test_a_damaged_or_foreign_policy_is_refused(agent):
    artifact = Artifact.pack(agent, PANEL, Training())
    manifest = json.loads(artifact.manifest_json)

    def with_config(**changes):
        return {"manifest_json": json.dumps(manifest | {"config": manifest["config"] | changes})}

    for changes, cause in [
        ({"weights": artifact.weights[:-1] + b"\x01"}, "weights.safetensors is damaged"),
        (with_config(selection_trust=None), "config: selection_trust"),
        (with_config(options={"encoder": "unet"}), "do not fit"),
        (with_config(feature_version=0), "train it again"),
        ({"manifest_json": "{"}, "policy.json cannot be read"),
        ({"manifest_json": json.dumps(manifest | {"format": 2})}, "format"),
    ]:
        with pytest.raises(InputError, match=cause):
            replace(artifact, **changes).load()


def test_prices_of_another_rhythm_are_refused(agent):
    with pytest.raises(InputError, match="trained on 252 rows a year, and these prices have 12"):
        target(agent, PRICES.resample("ME").last())


def test_agents_load_without_the_classical_libraries():
    code = f"""
import sys
import trimtab_models.evidence.walk_forward
from trimtab_models.agents.catalog import policy_class
list(map(policy_class, {[*AGENTS, "regime"]}))
print(sorted({{"cvxpy", "skfolio", "gymnasium"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("name", AGENTS)
def test_each_agent_learns_on_cuda(name):
    assert gain_on_fresh_data(policy_class(name).fit(PANEL, Training(device="cuda"))) > 1
