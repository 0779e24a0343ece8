"""What the default agent gains over equal weight, out of sample and after costs."""

import numpy as np
from markets import market
from skfolio.datasets import load_sp500_dataset

from trimtab_models.agents.direct import Direct
from trimtab_models.agents.policy import Training
from trimtab_models.evidence.study import Evidence, study
from trimtab_models.evidence.walk_forward import walk_forward
from trimtab_models.prices.panel import Panel

SEEDS, TRAINING_DAYS = range(100, 110), 6000


def tested(signal: float, seed: int) -> Evidence:
    panel, training = Panel.from_frames(market(11, 2 * TRAINING_DAYS, seed, signal)), Training()
    policy = Direct.fit(panel.rows(slice(TRAINING_DAYS)), training)
    return study(panel, policy, training, TRAINING_DAYS).evidence


def report(label: str, results: list[Evidence]) -> None:
    gains = [result.sharpe_difference.estimate for result in results]
    wins = sum(result.verdict == "beats_baseline" for result in results)
    print(f"{label}: Sharpe {np.mean(gains):+z.2f} (worst {min(gains):+z.2f}), beats_baseline {wins} of {len(results)}")


if __name__ == "__main__":
    for signal in (0.12, 0.06, 0.0):
        report(f"signal {signal}", [tested(signal, seed) for seed in SEEDS])
    report("20 US stocks", [walk_forward(Panel.from_frames(load_sp500_dataset()), Direct, Training()).evidence])
