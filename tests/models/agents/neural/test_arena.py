import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.markets import random_walks
from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.features import FeatureSet
from trimtab_models.agents.neural.arena import Arena, ArenaSettings
from trimtab_models.agents.neural.network import Aim, approach
from trimtab_models.agents.neural.widening import crashed, widen
from trimtab_models.agents.policy import Training
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.prices.signals import Signal

PRICES = random_walks(1500, 8)
PANEL = Panel.from_frames(PRICES)


def arena_for(panel=PANEL, features=None, **training):
    return Arena(panel, features or FeatureSet(252), Training(**training), ArenaSettings())


@pytest.mark.parametrize("delay", [0, 2])
def test_no_fold_earns_a_held_back_return_in_training_not_even_a_resampled_one(delay):
    arena = arena_for(terms=Terms(delay=delay))
    tested = arena.held_back().schedule.fills[:, 0]
    for _ in range(30):
        fills = arena.draw().schedule.fills[:, 0]
        for fold in range(4):
            earned = np.concatenate([arena.sources[a + 1 : b + 1] for a, b in fills[[0, -1], fold].T])
            assert not ((earned > int(tested[:, fold].min())) & (earned <= int(tested[:, fold].max()))).any()


def test_each_episode_draws_its_own_costs_delay_holdings_and_history():
    episodes = arena_for(terms=Terms(delay=2)).draw()
    assert set((episodes.schedule.fills - episodes.schedule.decisions).unique().tolist()) == {2, 3}
    assert 0.5 <= episodes.cost_factor.min() < 0.6 < 2.7 < episodes.cost_factor.max() <= 3
    assert episodes.stray.std(-1).min() > 0.01
    assert episodes.stray.sum(-1).min() < 0.5 < 0.99 < episodes.stray.sum(-1).max() <= 1
    assert 0.1 < (episodes.schedule.decisions >= len(PANEL)).double().mean() < 0.3


def test_a_step_earns_what_follows_its_fill_less_its_own_fee():
    arena = arena_for(terms=Terms(cost_bps=100))
    episodes = arena.held_back()
    held = (torch.arange(len(episodes.seen.own)) // 2 % 2)[:, None, None, None].expand(episodes.schedule.fills.shape)
    ones = torch.ones_like(held[..., None]).float()
    returns = arena.play(episodes, Aim(torch.eye(8)[held], ones, ones)).returns[:3, 0, 0, 0]
    at = PRICES.iloc[episodes.schedule.fills[:4, 0, 0, 0]].pct_change().iloc[1:].to_numpy()
    assert returns.tolist() == pytest.approx([at[0, 0], at[1, 0], (1 + at[2, 1]) * 0.99 / 1.01 - 1], abs=1e-6)


def test_an_agent_moves_part_of_the_way_but_from_cash_all_of_it():
    aim = Aim(*map(torch.tensor, ([0.0, 0.8], [0.25], [0.5])))
    assert approach(aim, torch.tensor([0.0, 0.0])).tolist() == pytest.approx([0, 0.8])
    assert approach(aim, torch.tensor([0.4, 0.0])).tolist() == pytest.approx([0.3, 0.3])
    assert approach(aim, torch.tensor([1.0, 0.0])).tolist() == pytest.approx([0.675, 0.225])


def test_made_up_history_is_long_blocks_of_real_rows_with_their_gaps():
    prices = PRICES.copy()
    prices.iloc[200:203, 1] = np.nan
    panel = Panel.from_frames(prices)
    wide = widen(panel, [range(100, 600)], 5000, np.random.default_rng(0))
    sources = wide.sources[len(panel) :]
    np.testing.assert_allclose(wide.growth[: len(panel)], panel.growth)
    assert (sources.min(), sources.max()) == (100, 599)
    assert 60 < 5000 / (np.diff(sources) % 500 != 1).sum() < 250
    assert (wide.priced[len(panel) :] == panel.priced[sources]).all()


def test_crashes_hit_by_beta_and_leave_the_total_return_alone():
    market = np.random.default_rng(0).normal(0, 0.01, (7500, 1))
    returns = market * [2, 1, 0]
    added = np.log(crashed(np.exp(returns), 252, np.random.default_rng(0))) - returns
    np.testing.assert_allclose(added, added[:, 1:2] * [2, 1, 0], atol=1e-12)
    assert added.sum(axis=0) == pytest.approx([0, 0, 0], abs=1e-9)
    assert np.convolve(added[:, 1], np.ones(21)).min() < -0.15


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        shapes = [tuple(x.shape) for x in args if isinstance(x, torch.Tensor)]
        masks = [i for x in args if isinstance(x, list) for i in x if getattr(i, "dtype", None) == torch.bool]
        self.calls.append((operation.__name__, shapes, bool(masks) and "index" in operation.__name__))
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("name", "encoder"),
    [("direct", "mlp"), ("ppo", "unet"), ("a2c", "recurrent"), ("sac", "attention"), ("omega", "mlp")],
)
def test_an_update_is_fit_for_a_cuda_graph(name, encoder):
    """A graph replays fixed operations on fixed shapes, and may not read from or write to the host."""
    prices, kind = PRICES.copy(), policy_class(name)
    prices.iloc[500:520, 0] = np.nan
    mandate = Mandate(max_weight=0.3, groups={"x": {"symbols": ["A", "B"], "min": 0.3}})
    terms = Terms(rebalance="daily", impact=1, min_commission=5, per_share=0.01)
    panel = Panel.from_frames(prices, volume=0 * prices + 1e5)
    arena = arena_for(panel, FeatureSet(252, with_path=True), terms=terms, mandate=mandate)
    trainer, traces = kind.trainer(arena, kind.options(encoder=encoder, timing=True)), []
    for _ in range(3):
        with Recorder() as recorder:
            trainer.update()
        traces.append(recorder.calls)
    assert traces[1] == traces[2]
    host = ("_local_scalar_dense", "lift_fresh", "nonzero", "masked_select", "equal", "is_nonzero")
    assert [name for name, _, by_mask in traces[2] if by_mask or name.split(".")[0] in host] == []
    assert trainer.actor_optimiser.param_groups[0]["lr"] is trainer.rates[0][0]
    # A tensor made without naming its device would land on this one, which holds no data and mixes with no other.
    with torch.device("meta"):
        trainer.update()
    assert all(parameter.isfinite().all() for parameter in trainer.actor.parameters())


def test_with_a_signal_episodes_decide_on_the_same_days_as_the_portfolio():
    panel = PANEL.with_signals({"s": Signal.from_frame(PRICES["A"], lag_days=1)})
    for arena, days in ((arena_for(panel), {0}), (arena_for(), {0, 1, 2, 3, 4})):
        for episodes in (arena.draw(), arena.held_back()):
            assert set(PRICES.index[arena.sources[episodes.schedule.decisions.flatten()]].day_of_week) == days


def test_no_episode_trades_while_only_a_coin_has_a_price():
    prices = PRICES.asfreq("D").assign(COIN=lambda frame: frame["A"].interpolate())
    arena = arena_for(Panel.from_frames(prices), FeatureSet(365))
    for schedule in (arena.draw().schedule, arena.held_back().schedule):
        assert arena.market.priced[schedule.anchors].all()
