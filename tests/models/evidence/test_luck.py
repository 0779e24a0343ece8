from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from trimtab_models.evidence.luck import Luck, Overfitting, best_by_luck, confidence_above


@pytest.mark.parametrize(
    ("trials", "skewness", "kurtosis", "published"), [(100, -3, 10, 0.9004), (46, -3, 10, 0.9505), (88, 0, 3, 0.9505)]
)
def test_the_deflated_sharpe_ratio_is_the_published_one(trials, skewness, kurtosis, published):
    hurdle = best_by_luck(trials, 0.5 / 250)
    assert confidence_above(hurdle, 2.5 / 250**0.5, 1250, skewness, kurtosis) == pytest.approx(published, abs=5e-5)


def test_the_hurdle_is_the_published_one_and_zero_for_one_trial():
    assert (best_by_luck(100, 0.5 / 250), best_by_luck(1, 1)) == (pytest.approx(0.1132, abs=5e-5), 0)


def test_luck_is_measured_on_the_returns_beyond_the_baselines():
    rng = np.random.default_rng(0)
    baseline, extra = rng.normal(0.01, 0.05, 500), rng.exponential(0.01, 500) - 0.009
    luck = Luck.of(baseline + extra, baseline)
    assert (luck.sharpe, luck.skewness, luck.kurtosis) == pytest.approx(
        (extra.mean() / extra.std(ddof=1), stats.skew(extra), stats.kurtosis(extra, fisher=False))
    )
    assert Luck.of(baseline, baseline).deflated_sharpe == 0.5


@pytest.mark.parametrize("trials", [1, 2, 20])
def test_the_best_of_many_trials_without_skill_passes_at_most_one_time_in_forty(trials):
    rng, passed, naive = np.random.default_rng(trials), 0, 0
    for _ in range(2000):
        extras = rng.normal(0, 0.01, (trials, 250))
        luck = Luck.of(extras[extras.mean(1).argmax()], 0)
        passed, naive = passed + (not luck.model_copy(update={"trials": trials}).doubt), naive + (not luck.doubt)
    assert passed <= stats.binom.ppf(0.99, 2000, 0.025)
    assert naive == pytest.approx(2000 * (1 - 0.975**trials), rel=0.3)


def overfitting(returns, blocks=10):
    return Overfitting.of(returns, np.zeros(len(returns)), blocks)


def test_overfitting_is_even_odds_on_noise_none_with_a_real_leader_and_certain_when_demeaned():
    rng = np.random.default_rng(0)
    matrices = rng.standard_normal((100, 1000, 50))
    assert np.mean([overfitting(noise).probability for noise in matrices]) == pytest.approx(0.5, abs=0.06)
    assert overfitting(matrices[0] + 0.3 * (np.arange(50) == 7)).probability == 0
    assert overfitting(matrices[0] - matrices[0].mean(0)).probability == 1


def test_overfitting_follows_the_papers_ranks_with_ties():
    rng = np.random.default_rng(1)
    returns, baseline = rng.standard_normal((120, 4))[:, [0, 0, 1, 2, 3]], rng.standard_normal(120)
    blocks, logits, lost = np.arange(120) // 20, [], []
    for chosen in combinations(range(6), 3):
        inside = np.isin(blocks, chosen)
        best = (returns[inside].mean(0) / returns[inside].std(0)).argmax()
        later = returns[~inside].mean(0) / returns[~inside].std(0)
        share = stats.rankdata(later)[best] / 6
        logits.append(np.log(share / (1 - share)))
        lost.append(later[best] <= baseline[~inside].mean() / baseline[~inside].std())
    found = Overfitting.of(returns, baseline, 6)
    assert (found.probability, found.losing) == (np.mean(np.array(logits) <= 0), np.mean(lost))


def test_a_sweep_of_equally_good_trials_is_not_doubted_and_one_that_was_good_for_a_while_is():
    rng = np.random.default_rng(2)
    baseline, noise = rng.normal(0, 0.01, 3200), rng.normal(0, 0.005, (3200, 10))

    def pick_of(extra):
        returns = baseline[:, None] + noise + extra
        luck = Luck.of(returns[:, returns.mean(0).argmax()], baseline)
        return luck.model_copy(update={"trials": 10, "overfitting": Overfitting.of(returns, baseline)})

    alike = pick_of(0.001)
    assert (alike.doubt, alike.overfitting.probability > 0.2) == (None, True)
    assert "sweep's pick" in pick_of(0.008 * (np.arange(3200) < 200)[:, None]).doubt
