import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from tests.markets import random_walks
from tests.policies import decision
from trimtab_models.agents.artifact import Artifact
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.decision import Fault
from trimtab_models.agents.policy import Training
from trimtab_models.agents.regime import SOLVERS, Record, Regime, RegimeOptions, replay
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import backtest
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import silent

EQUAL, LOW_VOLATILITY, MOMENTUM, HALF_IN_CASH = range(4)
EVERY_WAY = [{"solver": solver} for solver in SOLVERS] + [
    {"solver": solver, "features": "linear"} for solver in ("monte-carlo", "sarsa", "q-learning")
]


def named(options):
    return " ".join(options.values())


def prices_of(returns):
    dates = pd.bdate_range("2000-01-03", periods=len(returns))
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates, [chr(65 + i) for i in range(returns.shape[1])])


def planted(days, seed=0):
    """After a falling quarter the stronger half of the assets goes on winning, and after a rising one it loses."""
    rng = np.random.default_rng(seed)
    returns = rng.normal(0, 0.012, (days, 6)) + rng.normal(0, 0.006, (days, 1))
    for day in range(63, days):
        quarter = returns[day - 63 : day].sum(0)
        returns[day] += np.where(quarter > np.median(quarter), 1, -1) * (0.002 if quarter.mean() < 0 else -0.001)
    return prices_of(returns)


PRICES = planted(3000)
PANEL = Panel.from_frames(PRICES)


@pytest.fixture(scope="module")
def agent():
    return Regime.fit(PANEL, Training())


def moves_of(policy):
    return [rule["next_mix"] for rule in policy.config["rules"]]


def with_moves(policy, *moves):
    """The same policy, with one list of next mixes for every regime or a list for each."""
    rules = [rule | {"next_mix": moves[i % len(moves)]} for i, rule in enumerate(policy.config["rules"])]
    return Regime({}, policy.config | {"rules": rules})


def zigzag(drifts, swings):
    return prices_of(np.array(drifts) + np.array(swings) * (-1) ** np.arange(100)[:, None])


FOUR = zigzag(drifts=[0.002, 0.001, 0.003, 0.0], swings=[0.01, 0.011, 0.014, 0.015])
FOUR_MIXES = [[0.25] * 4, [0.5, 0.5, 0, 0], [0.5, 0, 0.5, 0], [0.125] * 4]


@pytest.mark.parametrize("options", EVERY_WAY, ids=named)
def test_every_solver_finds_the_regime_that_favours_momentum(options):
    assert moves_of(Regime.fit(PANEL, Training(options=options))) == [[EQUAL] * 4, [MOMENTUM] * 4] * 2


def test_it_gains_on_fresh_prices_from_the_same_market(agent):
    fresh = Panel.from_frames(planted(1500, seed=1))
    sharpes = [backtest(fresh, policy, Terms(), Mandate(), 63).metrics.sharpe for policy in (agent, EqualWeight())]
    assert sharpes[0] > sharpes[1] + 0.5


def test_on_random_walks_it_holds_equal_weight_only_because_it_doubts():
    """Twelve one-sided tests at three standard errors let 1.6% of them through."""

    def share_that_strays(walks, **options):
        panels = (Panel.from_frames(random_walks(1500, 8, seed)) for seed in range(walks))
        return np.mean([np.any(moves_of(Regime.fit(panel, Training(options=options)))) for panel in panels])

    assert share_that_strays(100) <= 0.05
    assert share_that_strays(20, doubt="0") >= 0.75


@pytest.mark.parametrize("options", EVERY_WAY, ids=named)
def test_on_a_random_walk_every_solver_is_exactly_equal_weight(options):
    prices = random_walks(800, 8)
    policy = Regime.fit(Panel.from_frames(prices), Training(options=options))
    assert not np.any(moves_of(policy))
    assert decision(policy, prices).target.tolist() == [1 / 8] * 8
    assert "holds equal weight" in policy.summary


def record_of(gain, switch, spell, mix=MOMENTUM):
    """The regimes take turns. The mix gains in the falling ones, and loses a tenth as much in the rising ones."""
    regimes = np.arange(2000) // spell % 4
    rewards = np.random.default_rng(0).normal(0.001, 0.01, (2000, 1, 1)) - switch * (1 - np.eye(4))
    rewards[:, :, mix] += np.where(regimes % 2, gain, -gain / 10)[:, None]
    return Record(regimes, rewards)


@pytest.mark.parametrize("options", EVERY_WAY, ids=named)
def test_every_solver_pays_more_for_a_switch_than_one_period_repays_and_then_stays(options):
    moves = record_of(gain=0.002, switch=0.004, spell=10).best_moves(RegimeOptions(**options), Training())
    assert moves[1::2, EQUAL].tolist() + moves[:, MOMENTUM].tolist() == [MOMENTUM] * 6


def test_a_gain_too_small_to_repay_the_switch_is_left():
    assert not record_of(gain=0.001, switch=0.03, spell=10).best_moves(RegimeOptions(), Training())[:, EQUAL].any()


def test_half_in_cash_is_chosen_only_if_the_mandate_allows_it():
    record = record_of(gain=0.002, switch=0, spell=10, mix=HALF_IN_CASH)
    assert record.best_moves(RegimeOptions(), Training())[1, EQUAL] == HALF_IN_CASH
    assert not record.best_moves(RegimeOptions(), Training(mandate=Mandate(max_cash=0.3))).any()


def test_a_regime_that_was_hardly_seen_gets_equal_weight():
    assert not record_of(gain=0.1, switch=0, spell=1990).best_moves(RegimeOptions(), Training()).any()


def test_a_reward_pays_for_its_switch_and_runs_from_its_fill_to_the_next():
    returns = np.zeros((8, 2))
    returns[:, 1] = [0, 0, 0, 0, 0.5, 0.1, 0.2, 0.3]
    mixes = torch.tensor([[1.0, 0], [0, 1], [0, 1], [0, 0]]).double().expand(3, 4, 2)
    rows, training = torch.tensor([0, 2, 4]), Training(Terms(cost_bps=100))
    (rewards,) = np.exp(replay(Panel.from_frames(prices_of(returns)), training, rows, rows + 2, mixes, silent))
    assert rewards[0] == pytest.approx([1, *[0.99 / 1.01 * 1.1 * 1.2] * 2, 0.99])
    assert rewards[1:, 1] == pytest.approx([1.1 * 1.2, 1.1 * 1.2, 1.1 * 1.2 / 1.01])


@pytest.mark.parametrize("held", range(4))
def test_the_nearest_mix_picks_the_row_of_the_table(agent, held):
    drifted = np.array(FOUR_MIXES[held]) * [0.9, 1, 0.95, 1]
    assert decision(with_moves(agent, [1, 2, 3, 0]), FOUR, drifted).target.tolist() == FOUR_MIXES[(held + 1) % 4]


def test_a_book_in_cash_does_not_buy_a_mix_that_is_only_to_be_kept(agent):
    policy = with_moves(agent, [EQUAL, EQUAL, MOMENTUM, HALF_IN_CASH])
    assert decision(policy, FOUR).target.tolist() == FOUR_MIXES[EQUAL]
    assert policy.summary.startswith("It moves only to equal weight")


@pytest.mark.parametrize(("drift", "swing", "regime"), [(1, 0.005, 0), (-1, 0.005, 1), (1, 0.015, 2), (-1, 0.015, 3)])
def test_volatility_and_trend_pick_the_regime(agent, drift, swing, regime):
    prices = zigzag(drift / 1000 + np.array([2, 1, 3, 0]) / 1e4, swing * np.array([1, 1.1, 1.2, 1.3]))
    by_regime = with_moves(agent, *([mix] * 4 for mix in range(4)))
    assert decision(by_regime, prices).target.tolist() == FOUR_MIXES[regime]


def test_its_mixes_meet_the_mandate_in_the_shared_projection_alone():
    policy = with_moves(Regime.fit(PANEL, Training(mandate=Mandate(max_weight=0.4))), [MOMENTUM] * 4)
    assert decision(policy, FOUR).target.tolist() == [0.5, 0, 0.5, 0]
    assert decision(policy, FOUR, mandate=Mandate(max_weight=0.4)).target.tolist() == pytest.approx(
        [0.4, 0.1, 0.4, 0.1]
    )


def test_weights_follow_the_asset_and_not_its_place_even_in_a_tie(agent):
    policy, tied = with_moves(agent, [MOMENTUM] * 4), FOUR.assign(B=FOUR["A"])
    assert decision(policy, tied).target.tolist() == [1 / 3, 1 / 3, 1 / 3, 0]
    assert decision(policy, tied.set_axis(list("DCBA"), axis=1)).target.tolist() == [0, 1 / 3, 1 / 3, 1 / 3]


def test_a_decision_depends_on_its_own_quarter_alone(agent):
    prices = PRICES.iloc[:600].copy()
    prices.iloc[:300, 0] = prices.iloc[100::7, 2] = np.nan
    rows = torch.arange(70, 600, 13)
    together = agent.prepare(Panel.from_frames(prices), rows)
    for index, row in enumerate(rows.tolist()):
        cut = Panel.from_frames(prices).rows(slice(row - 65, row + 1))
        alone, batched = agent.prepare(cut, torch.tensor([65])).at(0), together.at(index)
        assert all(map(torch.equal, (*alone[:2], *alone.inputs), (*batched[:2], *batched.inputs)))


def test_a_late_listing_is_left_out_by_itself(agent):
    late = FOUR.copy()
    late.iloc[:-20, 3] = np.nan
    target, fault = decision(with_moves(agent, [EQUAL] * 4), late)
    assert (target.tolist(), fault) == ([1 / 3, 1 / 3, 1 / 3, 0], Fault.NONE)


@pytest.mark.parametrize("kind", ["split", "stuck feed"])
def test_inputs_far_outside_training_are_unfamiliar(agent, kind):
    prices = PRICES.iloc[-200:].copy()
    assert decision(agent, prices).fault == Fault.NONE
    prices.iloc[-70:, 0] = 50 if kind == "stuck feed" else prices.iloc[-70:, 0] / np.repeat([1, 3], [69, 1])
    assert decision(agent, prices).fault == Fault.INPUTS_OUT_OF_RANGE


@pytest.mark.parametrize("terms", [Terms(rebalance="daily", delay=3, min_commission=5), Terms(rebalance="monthly")])
@pytest.mark.parametrize("kind", ["shortest", "ragged", "flat", "one asset", "weekly bars", "monthly bars"])
def test_awkward_prices_train_and_trade(kind, terms):
    prices = random_walks(600)
    if kind == "ragged":
        prices.iloc[:300, 0] = prices.iloc[570:, 1] = prices.iloc[100::7, 2] = np.nan
    prices = {
        "shortest": prices.iloc[: Regime.rows_needed(PANEL, terms)],
        "flat": prices * 0 + 5,
        "one asset": prices[["A"]],
        "weekly bars": prices.resample("W").last(),
        "monthly bars": prices.iloc[:60].set_axis(pd.date_range("2010-01-31", periods=60, freq="ME")),
    }.get(kind, prices)
    panel, mandate = Panel.from_frames(prices), Mandate(max_weight=0.4)
    policy = Regime.fit(panel, Training(terms, mandate, options={"doubt": 0, "solver": "ratio-lp"}))
    run = backtest(panel, policy, terms, mandate, len(panel) - 45)
    assert run.values.gt(0).all()
    assert not run.fallbacks


def test_the_table_says_the_policy_in_words(agent):
    policy = with_moves(agent, [EQUAL, EQUAL, MOMENTUM, EQUAL], [MOMENTUM] * 4, [EQUAL] * 4, [EQUAL] * 4)
    header, *rows = policy.table
    assert header[:5] == ["Volatility", "Trend", "Seen", "Holding", "Then hold"]
    assert [(row[0].split()[0], row[1], *row[3:5]) for row in rows] == [
        ("calm", "rising", "equal weight or low volatility or half in cash", "equal weight"),
        ("calm", "rising", "momentum", "momentum"),
        ("calm", "falling", "any mix", "momentum"),
        ("turbulent", "rising", "any mix", "equal weight"),
        ("turbulent", "falling", "any mix", "equal weight"),
    ]
    weeks = 3000 // 5 - 7 - 1
    assert sum(int(row[2].removesuffix(f" of {weeks}")) for row in rows[1:]) == weeks
    assert float(rows[2][5].removeprefix("momentum").split("%")[0]) == pytest.approx(100 * 0.002 * 261, rel=0.35)
    assert policy.summary == "Solved by value-iteration, it moves to momentum when the market is calm and falling."


def test_a_seed_gives_the_same_policy_and_saving_keeps_it(tmp_path):
    training = Training(seed=1, options={"solver": "monte-carlo"})
    first, again = (Artifact.pack(Regime.fit(PANEL, training), PANEL, training) for _ in range(2))
    first.write(tmp_path)
    assert Artifact.read(tmp_path) == again
    assert decision(Artifact.read(tmp_path).load(), 1e4 / FOUR).target.tolist() == [0, 0.5, 0, 0.5]


def test_a_damaged_table_is_refused(agent):
    artifact = Artifact.pack(agent, PANEL, Training())
    manifest = json.loads(artifact.manifest_json)
    manifest["config"]["rules"][0]["next_mix"][0] = -1
    with pytest.raises(InputError, match="next_mix"):
        replace(artifact, manifest_json=json.dumps(manifest)).load()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"solver": "ppo"}, "solver=ppo is unknown: choose from value-iteration, policy-iteration"),
        ({"features": "linear"}, "features=linear goes with monte-carlo, sarsa, q-learning, and not with value-iter"),
        ({"discount": "1"}, "discount: Input should be less than or equal to 0.99"),
        ({"encoder": "mlp"}, "encoder is not an option here"),
    ],
)
def test_bad_options_are_refused_by_name(options, cause):
    with pytest.raises(InputError, match=cause):
        Regime.fit(PANEL, Training(options=options))


def test_too_little_history_or_another_rhythm_is_refused(agent):
    with pytest.raises(InputError, match="needs 184 rows of prices to train on, and has 100"):
        Regime.fit(PANEL.rows(slice(100)), Training())
    with pytest.raises(InputError, match="trained on 252 rows a year, and these prices have 12"):
        decision(agent, PRICES.resample("ME").last())
