"""How often the verdict calls luck skill, and how often it finds a planted signal. It exits 1 if a target is missed.

Arguments choose among "single" and "sweep".
"""

import sys
from itertools import product

from markets import market

from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.policy import Training
from trimtab_models.evidence.comparison import Tested, rank
from trimtab_models.evidence.study import study
from trimtab_models.evidence.verdict import verdict_on
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

SINGLE = [("direct", {}, 0)]
# The default agent mostly stays at equal weight on noise, which would make a sweep of its seeds no test of the verdict.
SWEEP = [
    *(("direct", {}, seed) for seed in range(3)),
    *(
        ("regime", {"doubt": doubt, "discount": discount}, 0)
        for doubt, discount in product((0, 0.5, 1, 1.5), (0, 0.95))
    ),
    *(("inverse-volatility", {"years": years}, 0) for years in (0.5, 0.75, 1, 1.5, 2, 3)),
    *((name, {"years": 1}, 0) for name in ("markowitz", "min-variance", "hrp")),
]


def verdicts(trials, panel: Panel, start: int, terms: Terms) -> tuple[bool, bool]:
    """Whether the best trial gets beats_baseline, and whether it would on its bootstrap interval alone."""
    tested = {}
    for number, (agent, options, seed) in enumerate(trials):
        training = Training(terms, seed=seed, options=options)
        done = study(panel, policy_class(agent).fit(panel.rows(slice(start + 1)), training), training, start)
        tested[str(number)] = Tested(done.evidence, done.curves)
    order, overfitting = rank(tested)
    best = tested[order[0]].evidence.among(len(trials), overfitting)
    return best.verdict == "beats_baseline", verdict_on(best.sharpe_difference) == "beats_baseline"


def rate(trials, signal: float, markets: int, training_days: int, test_days: int, cost_bps: float = 10) -> float:
    panels = (Panel.from_frames(market(11, training_days + test_days, 1000 + seed, signal)) for seed in range(markets))
    found = [verdicts(trials, panel, training_days, Terms(cost_bps=cost_bps)) for panel in panels]
    wins, uncorrected = map(sum, zip(*found, strict=True))
    print(
        f"best of {len(trials)}, signal {signal}, {training_days} + {test_days} days, {cost_bps} bp: "
        f"beats_baseline on {wins} of {markets} markets ({uncorrected} by the interval alone)",
        flush=True,
    )
    return wins / markets


if __name__ == "__main__":
    parts, held = sys.argv[1:] or ["single", "sweep"], []
    if "single" in parts:
        held += [rate(SINGLE, 0, 100, 6000, 6000) <= 0.05, rate(SINGLE, 0.12, 30, 6000, 6000) >= 0.8]
        rate(SINGLE, 0.06, 30, 6000, 6000)
    if "sweep" in parts:
        # Free trading, so that costs do not hide false alarms.
        held += [rate(SWEEP, 0, 100, 1500, 1000, cost_bps=0) <= 0.05, rate(SWEEP, 0.12, 10, 6000, 6000) >= 0.8]
    sys.exit(not all(held))
