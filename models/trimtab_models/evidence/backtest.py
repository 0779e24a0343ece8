"""Runs policies through history on the simulator."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from trimtab_models.agents.decision import Fault, decide, observe
from trimtab_models.agents.policy import Policy
from trimtab_models.errors import InputError
from trimtab_models.evidence.metrics import Metrics, measure, returns_of
from trimtab_models.market.costs import Costs
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.ledger import Fill, Market, Schedule, mark, simulate
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.projection import Limits, Size
from trimtab_models.market.terms import CAPITAL, Terms
from trimtab_models.prices.calendar import cash_levels, require_one_rhythm
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent


@dataclass(frozen=True)
class Run:
    """A backtest from the start row on, after each day's trades and fees."""

    values: "pd.Series[float]"
    """Starting from 1 in cash."""
    returns: NDArray[np.float64]
    """Beyond what cash earns."""
    weights: pd.DataFrame
    metrics: Metrics
    fallbacks: dict[str, int]
    """How many decisions fell back to equal weight, by cause."""


@torch.inference_mode()
def backtest(
    panel: Panel,
    policy: Policy | Mapping[int, Policy],
    terms: Terms,
    mandate: Mandate,
    start: int = 0,
    progress: Progress = silent,
    capital: float = CAPITAL,
) -> Run:
    """Trade from cash at row `start`. A mapping gives the policy that takes over at each row, from `start` on."""
    require_feasible(mandate, panel.symbols, held=mandate.restricted)
    terms.require_known(panel.symbols)
    require_one_rhythm(panel.dates)
    policies = {start: policy} if isinstance(policy, Policy) else dict(sorted(policy.items()))
    rows, fills = torch.tensor(
        panel.schedule(terms.rebalance, terms.delay, start)[:, : None if policies[start].rebalances else 1]
    )
    period = panel.rows(slice(start, None))
    cash = cash_levels(period.dates, terms.cash_rate)
    values, weights = torch.from_numpy(cash), torch.zeros(len(period), len(panel.symbols)).double()
    traded, faults = 0.0, []
    if len(rows):
        market, schedule = Market(panel, terms), Schedule.on_rows(rows, fills)
        decider = _Decider(market, schedule, policies, mandate, progress)
        plain = decider.limits.closed_form and market.tariff.capacity is None
        in_turn = market.has_gaps or mandate.max_cash < 1 or any(each.reads_holdings for each in policies.values())
        execute = None if plain and market.tariff.proportional else decider.execute
        trades = simulate(
            market, schedule, weights[0], decider.all() if plain and not in_turn else decider.one, capital, execute
        )
        if (ruin := torch.nonzero(trades.left < 0.5)).numel():
            raise InputError(
                f"the costs took over half of the portfolio on {panel.day(int(fills[ruin[0]]))}: "
                f"check the terms, and the capital of {capital:,.0f}"
            )
        first = int(rows[0]) - start
        marked = mark(market, schedule, trades, torch.arange(int(rows[0]), len(panel)))
        values = torch.cat([values[:first], values[first] * marked[0]])
        weights[first:] = marked[1]
        traded, faults = float(trades.traded[1:].sum()), decider.faults
    # With no delay the first row's value is already net of a fee, which belongs in the first return.
    invested = np.append(1.0, values[1:].numpy())
    frame = period.frame(weights.numpy())
    return Run(
        values=pd.Series(values.numpy(), frame.index, name="value"),
        weights=frame,
        returns=returns_of(invested / cash),
        metrics=measure(invested, panel.periods_per_year, traded, cash),
        fallbacks=dict(Counter(Fault(fault).name.lower() for fault in faults if fault)),
    )


class _Decider:
    """Takes a backtest's decisions, each by the policy in charge on its row, and keeps their faults."""

    def __init__(
        self, market: Market, schedule: Schedule, policies: dict[int, Policy], mandate: Mandate, progress: Progress
    ) -> None:
        panel, rows = market.tariff.panel, schedule.decisions
        self.tariff, self.schedule, self.progress = market.tariff, schedule, progress
        self.limits = Limits(mandate, panel.symbols, self.tariff.terms)
        self.faults: list[int] = []
        shares = rows.tensor_split(torch.searchsorted(rows, torch.tensor(list(policies)[1:], dtype=torch.long)))
        self.spells = [
            (policy, observe(policy, panel, share))
            for policy, share in zip(policies.values(), shares, strict=True)
            if len(share)
        ]
        self.steps = [(policy, seen, row) for policy, seen in self.spells for row in range(len(seen.fault))]

    def one(self, step: int, holdings: Tensor, value: Tensor) -> Tensor:
        policy, seen, row = self.steps[step]
        decision = decide(policy, seen.at(row), holdings, self.limits, self._size(step, value))
        self.faults.append(int(decision.fault))
        self.progress((step + 1) / len(self.steps))
        return decision.target

    def all(self) -> Tensor:
        """Every target in one batch, for when neither the holdings nor the value can matter."""
        decisions = [
            decide(policy, seen, torch.zeros(seen.priced.shape).double(), self.limits, Size(1))
            for policy, seen in self.spells
        ]
        self.faults = torch.cat([decision.fault for decision in decisions]).tolist()
        return torch.cat([decision.target for decision in decisions])

    def execute(
        self, step: int, before: Tensor, target: Tensor, frozen: Tensor, costs: Costs[Tensor], value: Tensor
    ) -> Fill:
        return self.limits.fill(before, target, frozen, costs, self._size(step, value))

    def _size(self, step: int, value: Tensor) -> Size:
        """An order is capped by the volume that was known when it was decided."""
        return Size(float(value), self.tariff.capacity_at(self.schedule.decisions[step]))
