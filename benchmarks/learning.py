"""What each agent gains over equal weight, out of sample and after costs. Arguments name the agents to run."""

import sys
import time

import numpy as np
from markets import market
from skfolio.datasets import load_sp500_dataset

from trimtab_models.agents.catalog import policy_class
from trimtab_models.agents.policy import Training
from trimtab_models.evidence.study import Evidence, study
from trimtab_models.evidence.walk_forward import walk_forward
from trimtab_models.prices.panel import Panel

TRAINING_DAYS = 6000


def tested(agent: str, signal: float, seed: int) -> tuple[Evidence, float]:
    """The evidence, and the seconds that the fit took."""
    panel, started = Panel.from_frames(market(11, 2 * TRAINING_DAYS, seed, signal)), time.perf_counter()
    policy = policy_class(agent).fit(panel.rows(slice(TRAINING_DAYS)), Training())
    seconds = time.perf_counter() - started
    return study(panel, policy, Training(), TRAINING_DAYS).evidence, seconds


def report(agent: str, signal: float, seeds: range) -> None:
    results, seconds = zip(*(tested(agent, signal, seed) for seed in seeds), strict=True)
    gains = [result.sharpe_difference.estimate for result in results]
    wins = sum(result.verdict == "beats_baseline" for result in results)
    print(
        f"{agent}, signal {signal}: Sharpe {np.mean(gains):+z.2f} (worst {min(gains):+z.2f}), "
        f"beats_baseline {wins} of {len(results)}, {np.median(seconds):.1f} s a fit",
        flush=True,
    )


if __name__ == "__main__":
    for agent in sys.argv[1:] or ["direct", "ppo", "a2c", "sac", "omega", "regime"]:
        for signal in (0.12, 0.06, 0.0):
            report(agent, signal, range(100, 110 if agent == "direct" else 103))
        if agent == "direct":
            found = walk_forward(Panel.from_frames(load_sp500_dataset()), policy_class(agent), Training()).evidence
            print(f"direct, 20 US stocks: {found.sharpe_difference}, {found.verdict}", flush=True)
