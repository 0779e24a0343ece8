"""Made-up proposals, and officers who judge them by a rule that the learner is not told."""

import numpy as np
import torch

from trimtab_models.preferences.officer import Decision, PreferencesRequest, learn_preferences
from trimtab_models.preferences.score import NAMES, Traits, measure_traits

ASSETS = 10
VOLATILITY = np.linspace(0.08, 0.4, ASSETS)
COVARIANCE = torch.tensor((0.35 + 0.65 * np.eye(ASSETS)) * np.outer(VOLATILITY, VOLATILITY))

RULES = {
    "limits": lambda t: (t["turnover"] > 0.3) | (t["largest_weight"] > 0.27),
    "trade-off": lambda t: t["turnover"] + 3 * t["concentration"] + 8 * t["risk_change"] > 0.7,
    "both ways": lambda t: (abs(t["risk_change"]) > 0.022) | (t["cash"] > 0.16),
    "only together": lambda t: (t["turnover"] > 0.17) & (t["risk_change"] > 0),
}


def weights(rng, count):
    """(count, assets) current and proposed."""
    current = rng.dirichlet(np.full(ASSETS, 5), count) * rng.uniform(0.85, 1, (count, 1))
    wish = rng.dirichlet(np.full(ASSETS, 1), count) * rng.uniform(0.7, 1, (count, 1))
    return torch.tensor(current), torch.tensor(current + rng.uniform(0.05, 0.95, (count, 1)) * (wish - current))


def rejects(rule, traits):
    return RULES[rule](dict(zip(NAMES, traits.numpy().T, strict=True)))


def judged(rng, count, rule="limits", whim=0.0):
    """Traits (count, traits) and rejections. A share `whim` of the decisions are tosses of a coin."""
    traits = measure_traits(*weights(rng, count), COVARIANCE)
    return traits, np.where(rng.random(count) < whim, rng.random(count) < 0.5, rejects(rule, traits))


def named(row):
    return Traits(**dict(zip(NAMES, row.tolist(), strict=True)))


def learn(traits, rejected, method="t-rex"):
    decisions = [Decision(traits=named(row), approved=not no) for row, no in zip(traits, rejected, strict=True)]
    return learn_preferences(PreferencesRequest(decisions=decisions, method=method))


def auc(score, traits, rejected):
    odds = score.log_odds(traits).numpy()
    gaps = odds[rejected, None] - odds[~rejected]
    return (gaps > 0).mean() + (gaps == 0).mean() / 2
