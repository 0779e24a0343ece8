import numpy as np
import pytest

from trimtab_models.evidence.verdict import bootstrap_means, sharpe_difference, verdict_on


def verdict(edge, days=1000, seed=0):
    rng = np.random.default_rng(seed)
    baseline = rng.normal(0.0003, 0.01, days)
    return verdict_on(sharpe_difference(baseline + rng.normal(edge, 0.003, days), baseline, 252))


def test_the_bootstrap_has_its_closed_form_variance():
    means = bootstrap_means(np.arange(1.0, 11)[:, None], block=4, draws=100_000)
    assert 10 * means.var() == pytest.approx(9.1284, rel=0.02)


def test_a_clear_edge_is_found_either_way():
    assert (verdict(0.001), verdict(-0.001)) == ("beats_baseline", "worse")


def test_luck_is_rarely_called_skill():
    assert sum(verdict(0, days=300, seed=seed) == "beats_baseline" for seed in range(100)) <= 5


def test_a_few_months_show_nothing():
    assert verdict(0.01, days=100) == "no_evidence"
