"""Stable-Baselines3's PPO, with its defaults, on the first market of `learning.py`. It needs the `bench` extra."""

import time

import numpy as np
import torch
from learning import TRAINING_DAYS
from markets import market
from stable_baselines3 import PPO

from trimtab_models.gym import PortfolioEnv
from trimtab_models.prices.panel import Panel

STEPS, WARM_UP = 500_000, 63


def sharpe(env: PortfolioEnv, act) -> float:
    """Of weekly returns, over one episode from the first decision to the last."""
    (seen, _), returns, over = env.reset(), [], False
    while not over:
        seen, reward, _, over, _ = env.step(act(seen))
        returns.append(np.expm1(reward))
    return np.mean(returns) / np.std(returns) * 52**0.5


if __name__ == "__main__":
    torch.set_num_threads(1)
    panel, started = Panel.from_frames(market(11, 2 * TRAINING_DAYS, 100, 0.12)), time.perf_counter()
    model = PPO("MlpPolicy", PortfolioEnv(panel.rows(slice(TRAINING_DAYS)), steps=52), seed=0).learn(STEPS)
    seconds, test = time.perf_counter() - started, PortfolioEnv(panel.rows(slice(TRAINING_DAYS - WARM_UP, None)))
    learned = sharpe(test, lambda seen: model.predict(seen, deterministic=True)[0])
    equal = sharpe(test, lambda _: np.array([0] * 11 + [-1], np.float32))
    print(f"Sharpe {learned:.2f} against equal weight's {equal:.2f}, after {STEPS:,} steps and {seconds:.0f} s")
