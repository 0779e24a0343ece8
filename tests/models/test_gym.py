import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tests.markets import random_walks
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.evidence.backtest import backtest
from trimtab_models.gym import PortfolioEnv
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

PRICES = random_walks(200)
PRICES.iloc[100:103, 1] = PRICES.iloc[150:, 2] = np.nan
PANEL = Panel.from_frames(PRICES, volume=0 * PRICES + 20_000)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [None, 5])
def test_it_passes_the_gymnasium_checker(steps):
    assert check_env(PortfolioEnv(PANEL, steps=steps), skip_render_check=True) is None


@pytest.mark.parametrize(
    ("terms", "limits"),
    [
        ({}, {}),
        ({"rebalance": "daily", "delay": 3, "cash_rate": 0.04}, {"max_weight": 0.2}),
        ({"impact": 1, "min_commission": 20, "max_volume_share": 0.05}, {"max_turnover": 0.1, "no_trade_band": 0.003}),
    ],
)
def test_its_rewards_add_up_to_the_backtest_of_the_same_wishes(terms, limits):
    training = Training(Terms(**terms), Mandate(**limits))
    env, total, over = PortfolioEnv(PANEL, training), 0, False
    values = backtest(PANEL, EqualWeight(), training.terms, training.mandate, start=63).values
    env.reset(seed=0)
    while not over:
        _, reward, _, over, info = env.step(np.array([0, 0, 0, 0, -1], np.float32))
        total += reward
        assert np.exp(total) == pytest.approx(values[str(info["date"])], rel=1e-9)


def test_a_bad_action_or_length_is_refused():
    with pytest.raises(InputError, match="5 finite numbers"):
        PortfolioEnv(PANEL).step(np.full(5, np.nan, np.float32))
    with pytest.raises(InputError, match="episodes of 1 to"):
        PortfolioEnv(PANEL, steps=1000)
