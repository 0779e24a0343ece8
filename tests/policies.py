"""Asks a policy for the decision on the last row."""

import torch

from trimtab_models.agents.decision import decide, observe
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.projection import Limits, Size
from trimtab_models.prices.panel import Panel


def decision(policy, prices, holdings=None, mandate=None):
    panel = prices if isinstance(prices, Panel) else Panel.from_frames(prices)
    holdings = torch.tensor([0] * len(panel.symbols) if holdings is None else list(holdings), dtype=torch.float64)
    situation = observe(policy, panel, torch.tensor([len(panel) - 1])).at(0)
    return decide(policy, situation, holdings, Limits(mandate or Mandate(), panel.symbols), Size(1e6))


def target(policy, prices, mandate=None):
    """From all cash, by symbol."""
    found = decision(policy, prices, mandate=mandate)
    assert not found.fault
    return dict(zip(sorted(getattr(prices, "symbols", prices)), found.target.tolist(), strict=True))
