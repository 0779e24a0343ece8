import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
import torch

from tests.markets import random_walks
from tests.officers import COVARIANCE, RULES, auc, judged, learn, named, rejects, weights
from trimtab_models.errors import InputError
from trimtab_models.preferences.figures import dislikes
from trimtab_models.preferences.objections import likely_objections
from trimtab_models.preferences.officer import Preferences
from trimtab_models.preferences.score import measure_traits
from trimtab_models.preferences.traits import traits_of
from trimtab_models.prices.panel import Panel
from trimtab_models.risk.history import History
from trimtab_models.risk.measures import profile

METHODS = ["t-rex", "max-ent", "failure"]
RISK = pd.DataFrame([[0.04, 0], [0, 0.01]], ["A", "B"], ["A", "B"])


@pytest.fixture(scope="module")
def limits():
    """This officer rejects turnover above 30%, and a position above 27%."""
    return learn(*judged(np.random.default_rng(0), 200))


def test_traits_are_matched_by_symbol_and_agree_with_sums_by_hand():
    found = traits_of({"A": 0.5}, {"B": 0.8, "A": 0.15}, RISK.loc[["B", "A"]])
    after = (0.03**2 + 0.08**2) ** 0.5
    assert found.row() == pytest.approx([0.8, 0.8, 0.8, 0.6625, after, after - 0.1, 0.05])
    assert traits_of({"A": 0.6, "B": 0.4}, {"A": 0.1, "B": 0.6}, RISK).turnover == pytest.approx(0.5)
    assert traits_of({}, {}, RISK).row() == pytest.approx([0, 0, 0, 0, 0, 0, 1], abs=1e-8)


def test_volatility_from_prices_is_the_one_that_the_officer_was_shown():
    prices = random_walks()
    prices.iloc[:300, 1] = np.nan
    panel = Panel.from_frames(prices)
    shown = profile(History(panel), np.array([0.5, 0.3, 0, 0.1])).volatility
    assert traits_of({"A": 1}, {"A": 0.5, "B": 0.3, "D": 0.1}, panel).volatility == pytest.approx(shown)


@pytest.mark.parametrize(
    ("proposed", "risk", "cause"),
    [
        ({"A": 60}, RISK, "sum to at most 1"),
        ({"A": -0.1}, RISK, "0 or more"),
        ({"A": np.nan}, RISK, "0 or more"),
        ({"C": 0.1}, RISK, "risk of C is not known"),
        ({"A": 1}, -RISK, "positive semidefinite"),
        ({"A": 1}, RISK * np.nan, "finite"),
        ({"A": 1}, RISK[["A"]], "once on each axis"),
        ({"A": 1}, Panel.from_frames(random_walks(20)), "needs 63 returns, and the prices give 19"),
    ],
)
def test_bad_weights_and_risks_are_refused(proposed, risk, cause):
    with pytest.raises(InputError, match=cause):
        traits_of({"A": 0.5}, proposed, risk)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rule", RULES)
def test_200_decisions_predict_held_back_ones(rule, method):
    rng = np.random.default_rng(1)
    learned = learn(*judged(rng, 200, rule), method).learned
    fresh = auc(learned.score, *judged(rng, 2000, rule))
    assert fresh > 0.9
    assert learned.auc == pytest.approx(fresh, abs=0.05)


def test_the_score_names_the_hidden_rule(limits):
    assert {each.trait for each in limits.learned.concerns[:2]} == {"turnover", "largest_weight"}
    assert "rejection went with high turnover, a large position." in limits.summary
    assert Preferences.model_validate_json(limits.model_dump_json()) == limits


def test_the_chances_come_true_about_as_often_as_they_say():
    rng = np.random.default_rng(0)
    score = learn(*judged(rng, 600, whim=0.2)).learned.score
    traits, rejected = judged(rng, 20_000, whim=0.2)
    chances = score.log_odds(traits).sigmoid().numpy()
    for among in (chances < 0.25, chances >= 0.25):
        assert chances[among].mean() == pytest.approx(rejected[among].mean(), abs=0.07)


@pytest.mark.parametrize(("approved", "rejected"), [(0, 0), (15, 14), (200, 9), (9, 200), (50, 0)])
def test_too_few_decisions_give_words_and_no_numbers(approved, rejected):
    traits, verdicts = judged(np.random.default_rng(0), 2000)
    rows = np.append(np.flatnonzero(~verdicts)[:approved], np.flatnonzero(verdicts)[:rejected])
    found = learn(traits[rows], verdicts[rows])
    advice = likely_objections(found, named(traits[0]))
    assert (found.learned, advice.chance_of_rejection, advice.objections) == (None, None, [])
    assert f"too few decisions to learn from: {approved} approved and {rejected} rejected" in advice.summary


@pytest.mark.parametrize("method", METHODS)
def test_an_officer_who_tosses_a_coin_shows_no_pattern(method):
    for seed in range(8):
        found = learn(*judged(np.random.default_rng(seed), 100, whim=1), method)
        assert found.learned is None
        assert "no pattern" in found.summary


def test_proposals_that_are_all_alike_count_once():
    traits, rejected = judged(np.random.default_rng(0), 100)
    assert "1 approved and 1 rejected" in learn(traits[:1].expand(100, -1), rejected).summary


def test_one_whim_asked_many_times_is_no_pattern():
    for seed in range(8):
        traits, rejected = judged(np.random.default_rng(seed), 40, whim=1)
        assert learn(traits.repeat_interleave(8, 0), rejected.repeat(8)).learned is None


def test_objections_name_what_breaks_the_rule_and_nothing_else(limits):
    usual = limits.learned.usual
    calm = likely_objections(limits, usual)
    assert calm.summary == "No objection stands out. Going by past decisions, the chance of rejection is under 5%."
    busy = likely_objections(limits, usual.model_copy(update={"turnover": 0.45}))
    assert [each.trait for each in busy.objections] == ["turnover"]
    assert busy.summary.startswith(f"High turnover: it turns over 45.0% of the portfolio, against {usual.turnover:.1%}")
    assert busy.chance_of_rejection > 0.9
    heavy = likely_objections(limits, usual.model_copy(update={"largest_weight": 0.4}))
    assert [each.trait for each in heavy.objections] == ["largest_weight"]


def test_a_proposal_unlike_any_before_gets_no_chance(limits):
    advice = likely_objections(limits, limits.learned.usual.model_copy(update={"cash": 0.9}))
    assert (advice.chance_of_rejection, advice.unfamiliar) == (None, ["cash"])
    assert "it leaves 90.0% in cash" in advice.summary


def test_the_penalty_has_the_slope_of_its_differences_even_in_all_cash(limits):
    current, proposed = weights(np.random.default_rng(0), 6)
    penalty = limits.learned.score.penalty
    assert torch.autograd.gradcheck(lambda w: penalty(current, w, COVARIANCE), proposed.requires_grad_())
    nothing = torch.zeros(2, 3, 10, requires_grad=True)
    penalty(nothing, nothing, COVARIANCE.float()).sum().backward()
    assert nothing.grad.isfinite().all()


def test_with_the_penalty_in_its_reward_an_optimiser_is_rejected_far_less_and_still_trades(limits):
    rng = np.random.default_rng(5)
    current, wish = weights(rng, 400)

    def chosen(weight):
        logits = torch.cat([wish, 1 - wish.sum(-1, keepdim=True)], -1).log().requires_grad_()
        optimiser = torch.optim.Adam([logits], 0.03)
        for _ in range(60):
            optimiser.zero_grad()
            proposed = logits.softmax(-1)[:, :-1]
            penalty = limits.learned.score.penalty(current, proposed, COVARIANCE)
            ((proposed - wish).square().sum(-1) + weight * penalty).sum().backward()
            optimiser.step()
        return measure_traits(current, proposed.detach(), COVARIANCE)

    plain, tactful = chosen(0), chosen(0.01)
    assert rejects("limits", plain).mean() > 0.15
    assert rejects("limits", tactful).mean() < rejects("limits", plain).mean() / 2
    assert tactful[:, 0].mean() > 0.8 * plain[:, 0].mean()


def test_the_chart_rises_where_the_hidden_limit_is(limits):
    chart = go.Figure(dislikes(limits.learned, limits.learned.usual.model_copy(update={"turnover": 0.45})))
    line, point = chart.data[:2]
    assert (line.name, point.x) == ("Turnover", (0.45,))
    assert np.interp(0.5, line.y, line.x) == pytest.approx(0.3, abs=0.05)


def test_a_limit_that_is_seldom_broken_alone_is_still_learned(limits):
    traits, _ = judged(np.random.default_rng(9), 5000)
    alone = traits[(traits[:, 0] < 0.25) & (traits[:, 2] > 0.3)]
    assert limits.learned.score.log_odds(alone).sigmoid().mean() > 0.5


def test_a_few_proposals_that_take_turns_count_once_each():
    traits, rejected = judged(np.random.default_rng(0), 100)
    rows = np.tile([*np.flatnonzero(rejected)[:2], *np.flatnonzero(~rejected)[:2]], 15)
    assert "2 approved and 2 rejected" in learn(traits[rows], rejected[rows]).summary
