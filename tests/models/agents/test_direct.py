import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.markets import random_walks, trending
from trimtab_models.agents.artifact import Artifact
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.decision import decide, observe
from trimtab_models.agents.direct import Direct, Settings, Trainer
from trimtab_models.agents.features import FeatureSet
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import backtest
from trimtab_models.market.ledger import Market
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

PRICES = trending(2000)
PANEL = Panel.from_frames(PRICES)
QUICK = Settings(updates=10)


@pytest.fixture(scope="module")
def agent():
    return Direct.fit(PANEL, Training())


def target(policy, prices, mandate=None):
    panel = Panel.from_frames(prices)
    situation = observe(policy, panel, torch.tensor([len(panel) - 1])).at(0)
    decision = decide(policy, situation, torch.zeros(len(panel.symbols)).double(), mandate or Mandate())
    assert not decision.fault
    return dict(zip(panel.symbols, decision.target.tolist(), strict=True))


def trainer_for(prices, **training):
    panel = Panel.from_frames(prices)
    return Trainer(panel, FeatureSet(252).compute(panel, torch.arange(len(panel))), Training(**training), QUICK)


def test_it_gains_on_fresh_data_from_the_same_market(agent):
    fresh = Panel.from_frames(trending(3000, assets=12, seed=1))
    sharpes = [backtest(fresh, policy, Terms(), Mandate(), 252).metrics.sharpe for policy in (agent, EqualWeight())]
    assert sharpes[0] > sharpes[1] + 1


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


def test_a_seed_gives_its_own_weights_every_time():
    def weights(seed):
        return Artifact.pack(Direct.fit(PANEL, Training(seed=seed), settings=QUICK), PANEL, Training()).weights

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize("terms", [Terms(), Terms(rebalance="daily", delay=3), Terms(rebalance="monthly", delay=0)])
@pytest.mark.parametrize("kind", ["shortest", "ragged", "flat", "one asset", "monthly bars"])
def test_awkward_prices_train_and_trade(kind, terms):
    prices = random_walks(700)
    if kind == "ragged":
        prices.iloc[:300, 0] = prices.iloc[400:, 1] = prices.iloc[100::7, 2] = np.nan
    prices = {
        "shortest": prices.iloc[: Direct.rows_needed(PANEL, terms)],
        "flat": prices * 0 + 5,
        "one asset": prices[["A"]],
        "monthly bars": prices.iloc[:60].set_axis(pd.date_range("2010-01-31", periods=60, freq="ME")),
    }.get(kind, prices)
    panel, mandate = Panel.from_frames(prices), Mandate(max_weight=0.4)
    run = backtest(panel, Direct.fit(panel, Training(terms, mandate), settings=QUICK), terms, mandate)
    assert run.values.gt(0).all()
    assert "invalid_output" not in run.fallbacks


def test_no_fold_trains_on_its_held_back_rows():
    trainer = trainer_for(PRICES, terms=Terms(delay=2))
    first_return = trainer.draw_starts() + 2 + 1
    last_return = first_return - 1 + (trainer.steps - 1) * trainer.stride
    held_from = trainer.block_starts[:, None] + 2 + 1
    held_to = held_from - 1 + (trainer.stride - 1) + (trainer.block // trainer.stride - 1) * trainer.stride
    assert ((last_return < held_from) | (first_return > held_to)).all()


def test_an_update_is_fit_for_a_cuda_graph():
    """A graph replays fixed operations on fixed shapes, and may not read from or write to the host."""

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            shapes = [tuple(x.shape) for x in args if isinstance(x, torch.Tensor)]
            masks = [i for x in args if isinstance(x, list) for i in x if getattr(i, "dtype", None) == torch.bool]
            self.calls.append((operation.__name__, shapes, bool(masks) and "index" in operation.__name__))
            return operation(*args, **(kwargs or {}))

    prices = PRICES.copy()
    prices.iloc[500:520, 0] = np.nan
    trainer, traces = trainer_for(prices, mandate=Mandate(max_weight=0.3)), []
    for starts in trainer.draw_starts()[:3]:
        trainer.starts.copy_(starts)
        with Recorder() as recorder:
            recorder.calls = []
            trainer.backward()
        traces.append(recorder.calls)
    assert traces[1] == traces[2]
    host = ("_local_scalar_dense", "lift_fresh", "nonzero", "masked_select", "equal", "is_nonzero")
    assert [name for name, _, by_mask in traces[2] if by_mask or name.split(".")[0] in host] == []
    assert trainer.optimiser.param_groups[0]["lr"] is trainer.learning_rate


def test_an_update_stays_on_its_device():
    """Torch's meta device has no data to read back and does not mix with the CPU, so it stands in for a GPU."""
    prices = PRICES.copy()
    prices.iloc[500:520, 0] = np.nan
    trainer = trainer_for(prices, mandate=Mandate(max_weight=0.3))
    trainer.market = Market(Panel.from_frames(prices), Terms(), "meta", torch.float32)
    trainer.network = {name: value.detach().to("meta").requires_grad_() for name, value in trainer.network.items()}
    for name in ("own", "pooled", "usable", "starts"):
        setattr(trainer, name, getattr(trainer, name).to("meta"))
    trainer.backward()
    assert {value.grad.device.type for value in trainer.network.values()} == {"meta"}


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_learns_what_the_cpu_learns():
    on_cpu, on_cuda = (Direct.fit(PANEL, Training(device=device)) for device in ("cpu", "cuda"))
    assert target(on_cuda, PRICES) == pytest.approx(target(on_cpu, PRICES), abs=0.01)


def test_a_saved_policy_decides_the_same(agent, tmp_path):
    Artifact.pack(agent, PANEL, Training()).write(tmp_path)
    assert target(Artifact.read(tmp_path).load(), PRICES) == target(agent, PRICES)


def test_a_damaged_or_foreign_policy_is_refused(agent):
    artifact = Artifact.pack(agent, PANEL, Training())
    manifest = json.loads(artifact.manifest_json)
    for changes, cause in [
        ({"weights": artifact.weights[:-1] + b"\x01"}, "weights.safetensors is damaged"),
        ({"manifest_json": json.dumps(manifest | {"config": manifest["config"] | {"trust": None}})}, "config: trust"),
        ({"manifest_json": "{"}, "policy.json cannot be read"),
        ({"manifest_json": json.dumps(manifest | {"format": 2})}, "format"),
        (
            {"manifest_json": json.dumps(manifest | {"config": manifest["config"] | {"feature_version": 0}})},
            "train it again",
        ),
    ]:
        with pytest.raises(InputError, match=cause):
            replace(artifact, **changes).load()


def test_prices_of_another_rhythm_are_refused(agent):
    with pytest.raises(InputError, match="trained on 252 rows a year, and these prices have 12"):
        target(agent, PRICES.resample("ME").last())
