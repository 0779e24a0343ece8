"""Trades the model that would serve, and equal weight, through made-up next years."""

from typing import NamedTuple, Self

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from trimtab_models.agents.decision import Situation, decide, observe
from trimtab_models.agents.policy import Prepared
from trimtab_models.evidence.card.futures import SHOCKS, Shock, futures, without_gaps
from trimtab_models.evidence.card.subject import Subject
from trimtab_models.evidence.metrics import deepest_drawdown
from trimtab_models.evidence.verdict import fewest_returns
from trimtab_models.market.bounds import equal_weights
from trimtab_models.market.costs import VOLATILITY_ROWS
from trimtab_models.market.ledger import Decide, Market, Schedule, Trades, mark, simulate
from trimtab_models.market.projection import RoughLimits, Size
from trimtab_models.prices.calendar import stride_of
from trimtab_models.prices.panel import Table
from trimtab_models.prices.scenario import Scenario
from trimtab_models.progress import Progress, steps

CELLS_AT_ONCE = 1_500_000


class Outcomes(BaseModel):
    """Of one year, over the paths."""

    median_return: float
    bad_return: float = Field(description="One path in twenty was worse.")
    median_drawdown: float
    bad_drawdown: float = Field(description="One path in twenty was deeper.")

    @classmethod
    def of(cls, values: Table) -> Self:
        returns = np.quantile(values[:, -1] - 1, [0.5, 0.05])
        drawdowns = np.quantile([deepest_drawdown(path) for path in values], [0.5, 0.95])
        return cls(**dict(zip(cls.model_fields, [*returns, *drawdowns], strict=True)))


class Stress(BaseModel):
    name: str
    paths: int
    model: Outcomes
    equal_weight: Outcomes
    ahead: float = Field(description="The share of paths on which the model ended above equal weight.")
    behind: float
    fallbacks: float = Field(description="The share of its decisions that fell back to equal weight.")


class Traded(NamedTuple):
    """Each has a leading entry per path."""

    model: Table
    """(paths, rows) its value, from 1."""
    equal: Table
    fallbacks: Table
    """(paths,) the share of decisions that fell back."""
    wishes: Table
    """(paths, assets) what the model wants from cash at the last decision, before limits. NaN where that fell back."""

    def stress(self, name: str) -> Stress:
        return Stress(
            name=name,
            paths=len(self.model),
            model=Outcomes.of(self.model),
            equal_weight=Outcomes.of(self.equal),
            ahead=(self.model[:, -1] > self.equal[:, -1] + 1e-9).mean(),
            behind=(self.model[:, -1] < self.equal[:, -1] - 1e-9).mean(),
            fallbacks=self.fallbacks.mean(),
        )


def stresses(traded: dict[str, Traded]) -> list[Stress]:
    """The shocks have fewer paths, so the first is also given on those alone, to compare them with."""
    found = [each.stress(name) for name, each in traded.items()]
    for usual in list(traded.values())[:1]:
        found.insert(1, Traded._make(part[: found[-1].paths] for part in usual).stress("The paths below, unshocked"))
    return found


class Paths:
    """An agent decides afresh all along each path. A strategy holds the weights that it ended its test with, since
    solving for each decision would take hours."""

    def __init__(self, subject: Subject) -> None:
        self.policy, self.training, self.panel = subject.final, subject.training, without_gaps(subject.panel)
        panel, terms = self.panel, subject.training.terms
        known = max([1, *(int(panel.signal(name).missing.argmin()) for name in self.policy.signals)])
        self.pool, self.year = range(known, len(panel)), panel.periods_per_year
        self.length = self.year + terms.delay
        self.decisions = torch.arange(0, self.year, stride_of(self.year, terms.rebalance))
        self.limits = RoughLimits(subject.training.mandate, panel.symbols)
        self.held, self.equal = (
            torch.tensor(run.weights[list(panel.symbols)].iloc[-1].to_numpy()) for run in (subject.run, subject.equal)
        )
        if self.policy.learns:
            everything = torch.ones(len(panel.symbols), dtype=torch.bool)
            equal = equal_weights(everything)
            self.equal = self.limits.project(equal, 0 * equal, everything, everything, Size(1))

    def under_each_shock(self, progress: Progress) -> dict[str, Traded]:
        """Nothing, where the history is too short to draw years from."""
        shocks = SHOCKS if len(self.pool) >= fewest_returns(self.year) else ()
        return {shock.name: self.under(shock, share) for shock, share in steps(shocks, progress)}

    @torch.inference_mode()
    def under(self, shock: Shock, progress: Progress) -> Traded:
        path = futures(self.panel, self.pool, self.length, shock)
        at_once = max(1, CELLS_AT_ONCE // (4 * self.length * len(self.panel.symbols)))
        batches = [range(shock.paths)[first : first + at_once] for first in range(0, shock.paths, at_once)]
        parts = [self._trade([path(number) for number in batch]) for batch, _ in steps(batches, progress)]
        return Traded._make(np.concatenate(each) for each in zip(*parts, strict=True))

    def _trade(self, paths: list[Scenario]) -> Traded:
        """The paths lie end to end in one market, each after the real rows that its costs look back on."""
        terms, today = self.training.terms, len(paths[0]) - self.length - 1
        kept = slice(max(0, today - VOLATILITY_ROWS), None)
        levels = np.vstack([path.adjusted[kept] for path in paths])
        sources = np.concatenate([path.sources[kept] for path in paths])
        market = Market(Scenario.of(self.panel, sources, levels / np.vstack([levels[:1], levels[:-1]])), terms)
        starts = today - kept.start + torch.arange(len(paths)) * (len(levels) // len(paths))
        rows = self.decisions[:, None] + starts
        schedule = Schedule.on_rows(rows, rows + terms.delay)

        def values(start: Tensor, targets: Tensor | Decide) -> Table:
            trades = simulate(market, schedule, start, targets, self.training.capital)
            marked = (
                mark(market, schedule.of_run(run), Trades._make(part[:, run] for part in trades), first + days)[0]
                for run, first in enumerate(starts)
            )
            return np.stack([each.numpy() for each in marked])

        def holding(weights: Tensor) -> Table:
            return values(weights.expand(len(paths), -1), weights.expand(*rows.shape, -1))

        days, cash = torch.arange(self.year + 1), torch.zeros(len(paths), len(self.equal)).double()
        if not self.policy.learns:
            return Traded(holding(self.held), holding(self.equal), np.zeros(len(paths)), (cash + self.held).numpy())
        seen, faults = _side_by_side([observe(self.policy, path, today + self.decisions) for path in paths]), []

        def target(step: int, holdings: Tensor, _: object = None) -> Tensor:
            decision = decide(self.policy, seen.at(step), holdings, self.limits, Size(1))
            faults.append(decision.fault > 0)
            return decision.target

        wishes = self.policy.act(seen.prepared.at(-1), cash).masked_fill(seen.fault[-1, :, None] > 0, torch.nan)
        model = values(target(0, cash), target)
        return Traded(model, holding(self.equal), torch.stack(faults[1:]).double().mean(0).numpy(), wishes.numpy())


def _side_by_side(situations: list[Situation]) -> Situation:
    """One whose tensors are (decisions, paths, ...)."""
    flat = [(*each[1:], each.prepared.usable, each.prepared.unfamiliar, *each.prepared.inputs) for each in situations]
    priced, fault, usable, unfamiliar, *inputs = (torch.stack(parts, 1) for parts in zip(*flat, strict=True))
    return Situation(Prepared(usable, unfamiliar, tuple(inputs)), priced, fault)
