from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch

from tests.markets import random_walks, trending
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.direct import Direct
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.study import study
from trimtab_models.evidence.verdict import verdict_on
from trimtab_models.evidence.walk_forward import walk_forward
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel


def evaluate(prices, start=None, agent=Direct):
    return walk_forward(Panel.from_frames(prices), agent, Training(), start and prices.index[start].date())


def test_a_planted_signal_beats_the_baseline_and_later_rows_change_no_earlier_decision():
    prices = trending(3000)
    whole = evaluate(prices, start=2000)
    assert (whole.evidence.verdict, whole.evidence.in_effect_equal_weight) == ("beats_baseline", False)

    changed = prices.iloc[:2700].copy()
    changed.iloc[2600:] *= np.linspace(0.5, 3, 8)
    cut = evaluate(changed, start=2000)
    pd.testing.assert_frame_equal(
        cut.run.weights.iloc[:600], whole.run.weights.iloc[:600], check_exact=False, atol=1e-12
    )


def test_noise_gives_no_evidence_and_is_labelled_equal_weight():
    evidence = evaluate(random_walks(1500, 8), start=1000).evidence
    assert (evidence.verdict, evidence.in_effect_equal_weight) == ("no_evidence", True)
    assert "in effect equal weight" in evidence.summary


def test_skipping_new_listings_is_not_credited_as_skill():
    drift, listings = np.zeros((1500, 12)), {column: 1000 + 60 * (column - 4) for column in range(4, 12)}
    for column, row in listings.items():
        drift[row : row + 60, column] = -0.02
    prices = random_walks(1500, 12, drift=drift)
    for column, row in listings.items():
        prices.iloc[:row, column] = np.nan
    panel, untrained = Panel.from_frames(prices), Direct.fit(Panel.from_frames(prices.iloc[:1000]), Training())
    evidence = study(panel, untrained, Training(), 999).evidence
    assert (untrained.trust.selection, verdict_on(evidence.sharpe_difference)) == (0, "beats_baseline")
    assert (evidence.verdict, evidence.in_effect_equal_weight) == ("no_evidence", True)


def test_each_fit_sees_only_rows_up_to_where_it_takes_over():
    seen = []

    class Spy(EqualWeight):
        learns = True

        @classmethod
        def fit(cls, panel, training, progress):
            seen.append(panel.day(-1))
            return cls()

    prices = random_walks(1000)
    evidence = evaluate(prices, agent=Spy).evidence
    assert seen == evidence.refits == [prices.index[row].date() for row in (400, 501, 627, 784, 981)]
    assert evidence.start == seen[0]


def test_too_little_history_is_refused():
    with pytest.raises(InputError, match="too few rows"):
        evaluate(random_walks(100))
    with pytest.raises(InputError, match="needs 199 rows of prices up to the start, and has 51"):
        evaluate(random_walks(400), start=50)
    with pytest.raises(InputError, match="after the last price"):
        walk_forward(Panel.from_frames(random_walks()), Direct, Training(), date(2030, 1, 1))


def test_a_lead_that_comes_from_the_prior_is_said_to_and_is_not_called_equal_weight():
    prices, stormy = random_walks(3000), np.arange(3000) % 500 > 460
    storms = stormy * np.random.default_rng(1).normal(-0.02, 0.03, 3000)
    panel = Panel.from_frames(prices.mul(np.exp(np.cumsum(storms - storms.mean())), axis=0))
    evidence = study(
        panel, Direct.fit(panel.rows(slice(1000)), Training(options={"updates": 1})), Training(), 999
    ).evidence
    assert (evidence.verdict, evidence.in_effect_equal_weight) == ("beats_baseline", False)
    assert evidence.summary.endswith("and used nothing that it learned.")


@pytest.mark.parametrize(
    ("drift", "training"),
    [
        (0, Training(Terms(min_commission=5), capital=50_000)),
        (-0.002 * (np.arange(20) == 0), Training(mandate=Mandate(max_assets=1))),
    ],
    ids=["least commission", "most assets"],
)
def test_a_lead_over_a_baseline_that_the_terms_cripple_does_not_count(drift, training):
    class Last(EqualWeight):
        name = "last"

        def act(self, prepared, holdings):
            return torch.eye(20).double()[-1].expand_as(holdings)

    evidence = study(Panel.from_frames(random_walks(1500, 20, 1, drift)), Last(), training).evidence
    assert (verdict_on(evidence.sharpe_difference), evidence.verdict) == ("beats_baseline", "no_evidence")
    assert "hold equal weight back" in evidence.summary
