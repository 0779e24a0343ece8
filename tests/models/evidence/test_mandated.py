"""A backtest's own weights are held to the mandate, at each fill's prices and after its fee."""

import numpy as np
import pytest
import torch

from tests.mandates import random_mandate, random_terms
from tests.markets import random_walks
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.policy import Policy
from trimtab_models.evidence.backtest import backtest
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.panel import Panel

CAPITAL, NEAR = 1e6, 2e-6


class Restless(Policy):
    """Wants another random mix each day."""

    name = "restless"

    def prepare(self, history, rows):
        wishes = np.random.default_rng(0).dirichlet(np.full(len(history.symbols), 0.5), len(history))
        return super().prepare(history, rows)._replace(inputs=(torch.tensor(wishes)[rows],))

    def act(self, prepared, holdings):
        return prepared.inputs[0]


def breaches(weights, mandate):
    """Of caps and of floors, for a row of weights by symbol."""
    ranges = [(weights[s], mandate.floor_of(s), mandate.cap_of(s)) for s in weights.index]
    ranges += [(weights[group.symbols].sum(), group.min, group.max) for group in mandate.groups.values()]
    ranges.append((weights.sum(), 1 - mandate.max_cash, 1 - mandate.min_cash))
    ranges.append((weights[weights > 0.05 + NEAR].sum(), 0, 0.4 if mandate.ucits else 1))
    ranges.append(((weights > 0).sum(), 0, mandate.max_assets or len(weights)))
    return max(total - high for total, _, high in ranges), max(low - total for total, low, _ in ranges)


def check_run(seed):
    rng = np.random.default_rng(seed)
    prices = random_walks(40, int(rng.choice([3, 6, 12, 25])), seed)
    symbols, volume = list(prices), 0 * prices + rng.uniform(1e4, 1e5, prices.shape[1])
    mandate, terms = random_mandate(rng, symbols, CAPITAL), random_terms(rng, CAPITAL)
    run = backtest(Panel.from_frames(prices, volume=volume), Restless(), terms, mandate)
    amounts = run.weights.mul(CAPITAL * run.values, axis=0)
    before = (amounts.shift() * prices / prices.shift()).fillna(0)
    values = before.sum(axis=1) + (CAPITAL * run.values - amounts.sum(axis=1)).shift().fillna(CAPITAL)
    trades = (amounts - before).where(lambda trade: trade.abs() > 1e-4, 0)
    assert (trades[mandate.restricted] <= 0).all(axis=None)
    assert (trades[mandate.do_not_sell] >= 0).all(axis=None)
    assert (trades.abs() <= float(mandate.max_order or np.inf) + NEAR * CAPITAL).all(axis=None)
    assert (trades.abs() <= (terms.max_volume_share or np.inf) * (volume * prices).cummax()).all(axis=None)
    assert ((trades.abs() >= float(mandate.min_order) - NEAR * CAPITAL) | (trades == 0) | (amounts == 0)).all(axis=None)
    always_free = not (mandate.do_not_sell or mandate.max_order or terms.max_volume_share)
    for day in trades.index[trades.any(axis=1)]:
        shares, (over, short) = trades.loc[day] / values[day], breaches(run.weights.loc[day], mandate)
        was_within = max(breaches(before.loc[day] / values[day], mandate)) <= 0
        # The fee lifts the weight of what cannot be sold.
        lifted = 0 if always_free else 1 - CAPITAL * run.values[day] / values[day]
        assert over <= NEAR + lifted or not (always_free or was_within)
        assert short <= NEAR or not ((always_free and not mandate.min_order) or was_within)
        if was_within:
            assert max(shares.clip(lower=0).sum(), -shares.clip(upper=0).sum()) <= (mandate.max_turnover or 1) + NEAR
        # Under UCITS, one purchase can need a small sale to make room for it.
        if was_within and not mandate.ucits:
            drifted = (shares != 0) & (amounts.loc[day] > 0) & (before.loc[day] > 0)
            assert (shares.abs() >= mandate.no_trade_band - NEAR)[drifted].all() or not always_free


@pytest.mark.parametrize("ten", range(6))
def test_every_fill_obeys_a_random_mandate(ten):
    for seed in range(10 * ten, 10 * ten + 10):
        check_run(seed)


def test_a_turnover_cap_slows_the_first_purchase_unless_cash_is_limited():
    def invested(**limits):
        prices = Panel.from_frames(0 * random_walks(5) + 10)
        run = backtest(prices, EqualWeight(), Terms(cost_bps=0, rebalance="daily"), Mandate(max_turnover=0.3, **limits))
        return run.weights.sum(axis=1).tolist()

    assert invested() == pytest.approx([0, 0.3, 0.6, 0.9, 1])
    assert invested(max_cash=0.2) == pytest.approx([0, 0.8, 1, 1, 1])
