"""How well officers' rules and investors' profiles are recovered, and how often one is found where there is none.

It exits 1 if a target is missed. Arguments choose among "officer" and "investor".
"""

import sys

import numpy as np

from tests.investors import OTHER_RULES, OUTLOOK, STEADY, WARY, asked, by_rule, misses, record
from tests.officers import RULES, auc, judged, learn
from trimtab_models.preferences.investor import profile_investors

METHODS = ("t-rex", "max-ent", "failure")


def officer() -> bool:
    held = []
    for rule, whim in [*((rule, 0) for rule in RULES), ("limits", 0.1)]:
        for method in METHODS:
            found = []
            for rng in map(np.random.default_rng, range(100, 120)):
                learned = learn(*judged(rng, 200, rule, whim), method).learned
                found.append(auc(learned.score, *judged(rng, 2000, rule, whim)) if learned else 0.5)
            print(f"{rule}, whim {whim}, {method}: AUC {np.mean(found):.3f}, at worst {min(found):.3f}", flush=True)
            held.append(whim > 0 or min(found) > 0.9)
    for method in METHODS:
        alarms = sum(bool(learn(*judged(np.random.default_rng(s), 100, whim=1), method).learned) for s in range(200))
        print(f"coin tosses, {method}: a score for {alarms} of 200 officers", flush=True)
        held.append(alarms <= 4)
    return all(held)


def recovered(label: str, records, truths, **changes) -> np.ndarray:
    """(profiles, figures) the misses, in standard errors."""
    profiles = [profile_investors(asked(each, **changes)).profiles for each in records]
    found = np.abs([misses(each[0], truth) for each, truth in zip(profiles, truths, strict=False) if each])
    print(f"{label}: {len(found)} of {len(records)} get a profile", end="")
    print(f", {(found < 2).mean():.0%} within 2 errors, at worst {found.max():.1f}" if found.size else "", flush=True)
    return found


def investor() -> bool:
    held, truths = [], [STEADY, WARY] * 10
    for noise in (0.0001, 0.0005, 0.002, 0.01):
        found = recovered(f"noise {noise:.2%}", [record(s, truth, noise) for s, truth in enumerate(truths)], truths)
        held += [(found < 4).all(), noise > 0.0005 or len(found) >= 18]
    for name, rule in OTHER_RULES.items():
        held.append(not recovered(name, [by_rule(seed, rule) for seed in range(5)], truths).size)
    records = [record(seed, truth) for seed, truth in enumerate(truths[:6])]
    flat = {symbol: each | {"expected_return": 0.05} for symbol, each in OUTLOOK.items()}
    recovered("told a benchmark of 5% for 6%", records, truths, benchmark_growth=0.05)
    recovered("told 10 years left for 5", records, truths, years_left=10)
    recovered("told that every asset returns 5%", records, truths, outlook=flat)
    return all(held)


if __name__ == "__main__":
    results = [{"officer": officer, "investor": investor}[name]() for name in sys.argv[1:] or ("officer", "investor")]
    sys.exit(not all(results))
