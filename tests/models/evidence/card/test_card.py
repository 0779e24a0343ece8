from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.markets import random_walks, table, trending
from tests.policies import decision
from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.policy import Training
from trimtab_models.evidence.card.build import Card, make_card
from trimtab_models.evidence.card.coverage import coverage, gauges_of
from trimtab_models.evidence.card.futures import SHOCKS, Shock, futures, without_gaps
from trimtab_models.evidence.card.labels import labels
from trimtab_models.evidence.card.manipulation import manipulation, worst_errors
from trimtab_models.evidence.card.paths import Paths
from trimtab_models.evidence.card.record import Holdings, by_year
from trimtab_models.evidence.card.replays import crises, frictions
from trimtab_models.evidence.card.subject import Subject
from trimtab_models.evidence.report import page_of
from trimtab_models.evidence.walk_forward import walk_forward
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import silent

FREE = Terms(cost_bps=0, rebalance="daily", delay=0)
QUICK = {"updates": 2}


def subject_of(prices, agent="equal-weight", start=None, **training):
    panel, kind, training = Panel.from_frames(prices), policy_class(agent), Training(**training)
    done = walk_forward(panel, kind, training, start and prices.index[start].date())
    return Subject(panel, training, done.evidence, done.fits, kind.fit(panel, training), (panel, training))


@pytest.fixture(scope="module")
def skilled():
    return subject_of(trending(3000), "direct", start=2500)


@pytest.fixture(scope="module")
def unskilled():
    return subject_of(random_walks(600), "direct", start=500, options=QUICK)


def test_a_card_shows_the_very_test_that_gave_the_verdict_beside_other_seeds_and_strategies(skilled):
    card = Card.model_validate_json(make_card(skilled, seeds=2).model_dump_json())
    assert card.seeds[0].metrics == card.strategies["direct"].metrics == skilled.evidence.metrics
    assert card.seeds[1].metrics != card.seeds[0].metrics
    assert {"equal-weight", "buy-and-hold", "markowitz", "hrp", "multi-period"} < set(card.strategies)
    assert (card.labels, [each.paths for each in card.paths]) == ({}, [1000] + [250] * 5)
    learning = card.reliability.learning
    assert (learning.updates[0], learning.updates[-1]) == (0, 120)
    assert all(abs(curve[0]) < 0.1 and curve[-1] > 0.5 for curve in learning.curves.values())
    costs = [each.model.annual_return for each in card.frictions[:2]]
    assert skilled.evidence.metrics.annual_return > costs[0] > costs[1]


@pytest.mark.parametrize(
    ("prices", "agent", "terms"),
    [
        (table(A=[1, 2, 3, 4, 5, 6]), "equal-weight", {}),
        (table(A=[5] * 200, B=[7] * 200), "equal-weight", {}),
        (random_walks(700, 1), "direct", {"delay": 0, "rebalance": "monthly"}),
        (table("ME", "2010-01-31", **random_walks(60).to_dict("list")), "regime", {"delay": 13, "cash_rate": 0.03}),
        (random_walks(260, 3).mask(np.arange(260)[:, None] > [300, 150, 257]), "hrp", {"min_commission": 1e5}),
    ],
    ids=["six rows", "flat", "one asset", "monthly", "delisted and dear"],
)
def test_an_odd_history_gives_a_card_with_no_broken_figure(prices, agent, terms, monkeypatch):
    monkeypatch.setattr("trimtab_models.evidence.card.paths.SHOCKS", [each._replace(paths=20) for each in SHOCKS])
    options = QUICK if agent == "direct" else {}
    card = make_card(subject_of(prices, agent, terms=Terms(**terms), options=options, capital=1e7), seeds=1)
    assert Card.model_validate_json(card.model_dump_json()) == card
    text = page_of(card.evidence, card.curves, card).partition("<script>")[0]
    assert ("nan" in text.replace("finan", "").lower(), "In brief" in text) == (False, True)


def test_years_compound_and_parts_of_years_are_marked():
    prices = pd.DataFrame({"A": 100.0}, pd.bdate_range("2021-06-01", "2023-12-29"))
    prices.loc["2021-12-31":] *= 1.1
    prices.loc["2022-01-03":] *= 1.5
    prices.loc["2022-07-01":] *= 0.5
    found = by_year({"held": subject_of(prices, start=1, terms=FREE).run})
    assert [(each.year, each.partial, each.returns["held"]) for each in found] == [
        (2021, True, pytest.approx(0.1)),
        (2022, False, pytest.approx(-0.25)),
        (2023, False, 0),
    ]


def test_the_weights_shown_add_up_with_the_rest_and_cash():
    held = Holdings.of(subject_of(random_walks(1000, 25), terms=FREE, mandate=Mandate(max_weight=0.03)).run, 0)
    assert (len(held.assets), len(held.weights), str(held.dates[-1])) == (25, 20, "2024-06-28")
    assert (held.assets[0].mean, held.others[-1], held.cash[-1]) == pytest.approx((0.03, 0.15, 0.25))


def test_a_crisis_is_in_sample_if_the_fit_saw_it_and_is_left_out_if_the_prices_miss_part_of_it():
    prices = random_walks(1300, 2, end="2023-06-30")
    subject = subject_of(prices, "direct", 900, terms=FREE, options=QUICK)
    seen, unseen = crises(subject)
    assert [(each.start.year, each.sample) for each in (seen, unseen)] == [(2020, "in_sample"), (2022, "out_of_sample")]
    for crisis, first, last in [(seen, "2020-02-19", "2020-03-23"), (unseen, "2022-01-03", "2022-10-12")]:
        growth = (1 + prices.loc[first:last].pct_change().mean(axis=1).fillna(0)).cumprod()
        assert crisis.equal_weight.total_return == pytest.approx(growth.iloc[-1] - 1)
        assert crisis.equal_weight.max_drawdown == pytest.approx((1 - growth / growth.cummax()).max())
    assert [each.start.year for each in crises(subject_of(prices.loc[:"2022-10-11"]))] == [2020]


def test_a_crisis_that_comes_too_early_for_the_model_still_shows_what_equal_weight_lost():
    prices = random_walks(400, 2, end="2021-06-30")
    (crisis,) = crises(subject_of(prices, "direct", 350, terms=Terms(cost_bps=0), options=QUICK))
    held = (prices.loc["2020-03-23"] / prices.loc["2020-02-19"]).mean() - 1
    assert (crisis.model, crisis.equal_weight.total_return) == (None, pytest.approx(held, abs=0.003))


def test_paths_hold_no_more_assets_than_the_mandate_allows(unskilled):
    def spread(**limits):
        paths = Paths(replace(unskilled, training=Training(mandate=Mandate(**limits))))
        return np.diff(np.log(paths.under(Shock("", paths=20), silent).model)).std()

    assert spread(max_assets=1) / spread() == pytest.approx(((6**2 + 12**2) / (6**2 + 12**2 / 4)) ** 0.5, rel=0.1)


def test_worse_terms_scale_every_cost_and_delay_every_fill():
    terms = Terms(cost_bps=0, delay=0, overrides={"A": {"half_spread_bps": 100}})
    twice, five_times, later, _ = frictions(subject_of(table(A=[100] * 2 + [110] * 20), start=1, terms=terms), silent)
    assert twice.model.annual_return == pytest.approx(252 / 20 * (1.1 / 1.02 - 1))
    assert five_times.model.annual_return == pytest.approx(252 / 20 * (1.1 / 1.05 - 1))
    assert later.model.annual_return == pytest.approx(252 / 20 * (1 / 1.01 - 1))


def test_each_shock_does_what_its_name_says():
    panel = without_gaps(Panel.from_frames(random_walks(2000, 6)))
    usual, market, asset, volatile, correlated = (
        np.stack([futures(panel, range(1, 2000), 252, shock)(number).growth[-252:] for number in range(40)])
        for shock in SHOCKS
    )
    np.testing.assert_allclose((market / usual).prod(1), 0.8)
    np.testing.assert_allclose(np.sort((asset / usual).prod(1)), [[0.5, 1, 1, 1, 1, 1]] * 40)
    assert volatile.std() == pytest.approx(2 * usual.std(), rel=0.01)
    assert correlated.std() == pytest.approx(usual.std(), rel=0.05)
    assert np.corrcoef(correlated.reshape(-1, 6).T)[np.triu_indices(6, 1)].mean() == pytest.approx(0.9, abs=0.03)


def test_a_path_is_traded_as_a_plain_loop_would_trade_it(skilled):
    subject = replace(skilled, training=Training(Terms(cost_bps=0, delay=0), Mandate(max_weight=0.3)))
    paths, shock = Paths(subject), Shock("", paths=3, market_gap=-0.1)
    traded, path = paths.under(shock, silent), futures(paths.panel, paths.pool, 252, shock)(2)
    prices = pd.DataFrame(path.adjusted, pd.bdate_range(end="2024-06-28", periods=len(path)), path.symbols)
    value, today = 1.0, len(path) - 253
    held = decision(subject.final, prices.iloc[: today + 1], mandate=subject.training.mandate).target.numpy()
    for row in range(today, today + 252):
        if (row - today) % 5 == 0:
            held = decision(subject.final, prices.iloc[: row + 1], held, subject.training.mandate).target.numpy()
        growth = 1 + held @ (path.growth[row + 1] - 1)
        value, held = value * growth, held * path.growth[row + 1] / growth
    assert traded.model[2, -1] == pytest.approx(value)
    assert traded.model[2, -1] != pytest.approx(traded.equal[2, -1], rel=0.01)


def test_the_gradient_finds_errors_that_do_far_more_harm_than_random_ones(skilled):
    history, rng = skilled.panel, np.random.default_rng(0)

    def moved(errors):
        wrong = replace(history, adjusted=history.adjusted * (1 + errors))
        return float((decision(skilled.final, wrong).target - decision(skilled.final, history).target).abs().sum())

    random = [0.001 * rng.choice([-1, 1], history.close.shape) for _ in range(5)]
    worst = worst_errors(skilled.final, history, random[0])
    assert (np.abs(worst) == 0.001).all()
    assert moved(worst) > 1.5 * max(map(moved, random))


def test_wrong_prices_move_a_model_that_reads_them_and_never_equal_weight(skilled):
    moved, still = manipulation(skilled, silent), manipulation(subject_of(random_walks()), silent)
    assert moved.bad_price.worst > moved.small_errors.worst > 0.001
    assert (still.bad_price.worst, still.small_errors.worst, still.by_gradient) == (0, 0, False)


def test_gauges_recover_a_markets_volatility_and_correlation():
    gauges = gauges_of(Panel.from_frames(random_walks(5000, 8))).median()
    assert gauges["Market volatility"] == pytest.approx((252 * (0.006**2 + 0.012**2 / 8)) ** 0.5, rel=0.03)
    assert gauges["Mean correlation"] == pytest.approx(0.2, abs=0.02)


def test_a_storm_that_training_never_saw_lies_outside_until_a_fit_has_seen_it():
    returns = np.resize([0.01, -0.01], 1500) * np.r_[np.linspace(0.5, 1.5, 1000), np.full(250, 4), np.ones(250)]
    prices = table(start="2010-01-04", A=100 * np.exp(returns.cumsum()))
    found = coverage(subject_of(prices, "direct", 1000, options=QUICK))
    assert found.gauges[0].outside == pytest.approx(0.5, abs=0.01)
    assert found.gauges[0].final_fit[1] == pytest.approx(0.04 * 252**0.5, rel=0.02)
    assert found.gauges[0].first_fit[1] < 0.3


def test_labels_say_what_a_model_ignores_and_what_was_never_tested(unskilled, skilled):
    def codes(subject):
        traded = Paths(subject).under(Shock("", paths=100, market_gap=-0.05), silent)
        return set(labels(subject, traded.wishes))

    blind = type(unskilled.final)(
        unskilled.final.tensors,
        unskilled.final.config | {"features": unskilled.final.config["features"] | {"manages_volatility": False}},
    )
    assert codes(unskilled) == {"equal_weight", "only_times_cash"}
    assert codes(replace(unskilled, final=blind)) == {"equal_weight", "ignores_inputs"}
    assert codes(replace(unskilled, final=skilled.final)) == {"equal_weight", "untested"}
    assert codes(skilled) == set()
