"""An agent that can be read as a table: from the market's regime and the mix held, to the mix to hold next.

Training replays every switch between mixes at every decision, and averages what they earned by regime. The best of
several such averages is mostly luck, so each mix is first marked down by a few standard errors, and may be bought
only in a regime where it then still beats equal weight. A solver weighs what is left against the cost of switching.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, model_validator
from torch import Tensor

from trimtab_models.agents.devices import one_thread
from trimtab_models.agents.policy import Options, Policy, Prepared, Training, require_rhythm
from trimtab_models.agents.regime_view import EQUAL, HALF_IN_CASH, MIXES, REGIMES, Familiar, View, window_of
from trimtab_models.errors import InputError
from trimtab_models.market.bounds import SmoothLimits
from trimtab_models.market.ledger import Market, Schedule, simulate
from trimtab_models.market.mandate import Mandate
from trimtab_models.market.terms import Terms
from trimtab_models.prices.calendar import require_one_rhythm, stride_of
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, part, silent
from trimtab_models.tabular import exact, learning, ratio
from trimtab_models.tabular.problem import Array, Indices, Problem
from trimtab_models.tabular.sampling import Sampling

LEAST_SEEN = 12
"""Decisions in a regime, below which it always gets equal weight."""
POOLED = 5
"""A regime's variance is blended with this many decisions' worth of the variance over all regimes."""
BETA = 50
"""How hard G-learning's maximum ends up, with the largest marked-down gain as the unit of reward."""

SOLVERS: dict[str, Callable[[Problem, Sampling, Array | None], Array]] = {
    "value-iteration": lambda problem, *_: exact.value_iteration(problem),
    "policy-iteration": lambda problem, *_: exact.policy_iteration(problem),
    "soft-iteration": lambda problem, *_: exact.soft_iteration(problem, BETA),
    "monte-carlo": learning.monte_carlo,
    "sarsa": learning.sarsa,
    "q-learning": learning.q_learning,
    "g-learning": lambda problem, sampling, _: learning.g_learning(problem, sampling, BETA / sampling.steps),
    "ratio-lp": lambda problem, *_: ratio.linear_program(problem).policy,
    "omega-actor-critic": lambda problem, sampling, _: ratio.actor_critic(problem, sampling),
}
"""Each scores every action in every state, and the highest is taken."""
TAKE_FEATURES = ("monte-carlo", "sarsa", "q-learning")
SEEK_RATIO = ("ratio-lp", "omega-actor-critic")


class RegimeOptions(Options):
    solver: str = Field("value-iteration", description="What solves the table.", json_schema_extra={"enum": [*SOLVERS]})
    features: Literal["table", "linear"] = Field(
        "table", description=f"With {', '.join(TAKE_FEATURES)}: linear adds up volatility, trend and the mix held."
    )
    doubt: float = Field(3, ge=0, le=100, description="The standard errors by which a mix's gain is marked down.")
    discount: float = Field(0.95, ge=0, le=0.99, description="What the next decision's reward is worth beside this.")

    @model_validator(mode="after")
    def _solver_takes_the_features(self) -> Self:
        if self.solver not in SOLVERS:
            raise ValueError(f"solver={self.solver} is unknown: choose from {', '.join(SOLVERS)}")
        if self.features == "linear" and self.solver not in TAKE_FEATURES:
            raise ValueError(f"features=linear goes with {', '.join(TAKE_FEATURES)}, and not with {self.solver}")
        return self


class Rule(BaseModel):
    """One regime's part of the table. Each list has an entry per mix."""

    model_config = ConfigDict(allow_inf_nan=False)

    seen: int
    next_mix: list[Annotated[int, Field(ge=0, lt=len(MIXES))]] = Field(min_length=len(MIXES), max_length=len(MIXES))
    yearly_gain: list[float] = Field(min_length=len(MIXES), max_length=len(MIXES))
    t: list[float] = Field(min_length=len(MIXES), max_length=len(MIXES))


class Fitted(BaseModel):
    """The whole policy. Raise `version` whenever a regime's or a mix's meaning changes."""

    model_config = ConfigDict(allow_inf_nan=False)

    version: Literal[1]
    options: RegimeOptions
    periods_per_year: int = Field(gt=0)
    mandate: Mandate
    calm_up_to: float
    familiar: Familiar
    rules: list[Rule] = Field(min_length=len(REGIMES), max_length=len(REGIMES))


def replay(panel: Panel, training: Training, rows: Tensor, fills: Tensor, mixes: Tensor, progress: Progress) -> Array:
    """(decisions - 2, mix held, next mix) log returns beyond cash, for all decisions but the first and the last.

    Each pays for its own fill, and runs up to the next one.
    """

    def around(series: Tensor) -> Tensor:
        return torch.stack([series[:-2], series[1:-1], series[2:]])

    market, targets = Market(panel, training.terms), around(mixes)
    schedule = Schedule(around(rows), around(fills), torch.zeros_like(around(rows)), most_pending=0)
    cash = market.move(fills[1:-1], fills[2:]).cash[:, 0]
    rewards = np.empty((len(cash), len(MIXES), len(MIXES)))
    for done, (held, chosen) in enumerate(np.ndindex(rewards.shape[1:]), 1):
        path = torch.stack([targets[0, :, held], targets[1, :, chosen], targets[2, :, chosen]])
        trades = simulate(market, schedule, torch.zeros_like(path[0]), path, training.capital)
        rewards[:, held, chosen] = (trades.left[1] * trades.growth[2] / trades.left[2] / cash).log()
        progress(done / len(MIXES) ** 2)
    return rewards


@dataclass(frozen=True)
class Record:
    """What training saw, decision by decision."""

    regimes: Indices
    rewards: Array
    """(decisions, mix held, next mix)"""

    @property
    def seen(self) -> Indices:
        return np.bincount(self.regimes, minlength=len(REGIMES))

    def by_regime(self, values: Array) -> Array:
        """The means (regimes, ...) of (decisions, ...)."""
        return np.array([values[self.regimes == r].sum(0) / max(count, 1) for r, count in enumerate(self.seen)])

    def gains(self) -> tuple[Array, Array]:
        """(regimes, mixes) what keeping each mix earned beyond equal weight, and the standard error of that."""
        gains = self.rewards.diagonal(axis1=1, axis2=2) - self.rewards[:, EQUAL, EQUAL, None]
        means, seen = self.by_regime(gains), self.seen[:, None].clip(min=1)
        squares = (gains - means[self.regimes]) ** 2
        variance = (seen * self.by_regime(squares) + POOLED * squares.mean(0)) / (seen - 1 + POOLED)
        return means, np.sqrt(variance / seen).clip(min=1e-9)

    def best_moves(self, options: RegimeOptions, training: Training) -> Indices:
        """(regimes, mix held) the mix to hold next."""
        (gains, errors), mixes = self.gains(), np.arange(len(MIXES))
        margins = options.doubt * errors * (mixes != EQUAL)
        known = self.seen[:, None] >= LEAST_SEEN
        proven = known & (gains > margins)
        proven[:, HALF_IN_CASH] &= training.mandate.max_cash >= (1 + training.mandate.min_cash) / 2
        if not proven.any():
            return np.full(gains.shape, EQUAL)
        # A mix that is proven in some regime may be kept through another, to save the cost of coming back.
        # Any other action does what equal weight does, so no solver's error can buy an unproven mix.
        allowed = proven[:, None] | ((known & proven.any(0))[..., None] & np.eye(len(MIXES), dtype=bool))
        moves = np.where(allowed, mixes, EQUAL)
        rewards = np.take_along_axis(self.rewards - margins[self.regimes, None], moves[self.regimes], -1)
        if options.solver not in SEEK_RATIO:
            # No choice moves the market, so taking it out changes no ranking, and spares the learners its noise.
            rewards = rewards - self.rewards[:, EQUAL, EQUAL, None, None]
        problem = self._problem(moves, rewards / (gains - margins)[proven].max(), options.discount)
        one_hot = np.array([np.concatenate(parts) for parts in product(np.eye(2), np.eye(2), np.eye(len(MIXES)))])
        sampling = Sampling(steps=2000, walkers=256, seed=training.seed, decay=0.5)
        scores = SOLVERS[options.solver](problem, sampling, one_hot if options.features == "linear" else None)
        return np.take_along_axis(moves, scores.reshape(moves.shape).argmax(-1, keepdims=True), -1)[..., 0]

    def _problem(self, moves: Indices, rewards: Array, discount: float) -> Problem:
        """A state is a regime and the mix held."""
        states, shares = len(REGIMES) * len(MIXES), self.seen / len(self.regimes)
        followed = np.tile(shares, (len(REGIMES), 1))
        np.add.at(followed, (self.regimes[:-1], self.regimes[1:]), 1)
        transitions = np.einsum("rs,rham->rhasm", followed / followed.sum(-1)[:, None], np.eye(len(MIXES))[moves])
        # The same little on both sides leaves the reward as it is, and the ratio defined.
        gains, losses = (self.by_regime(x.clip(min=0)).reshape(states, -1, 1) + 1e-6 for x in (rewards, -rewards))
        start = shares.repeat(len(MIXES)) / len(MIXES)
        return Problem(transitions.reshape(states, -1, states), gains, losses, start, discount)


class Regime(Policy):
    """A table that an officer can read: from the market's regime and the mix held, to the next mix."""

    name = "regime"
    options = RegimeOptions
    learns = needs_history = reads_holdings = True

    def __init__(self, tensors: dict[str, Tensor], config: dict[str, Any]) -> None:
        super().__init__(tensors, config)
        self.fitted = Fitted.model_validate(config)

    @classmethod
    def rows_needed(cls, panel: Panel, terms: Terms) -> int:
        stride = stride_of(panel.periods_per_year, terms.rebalance)
        return window_of(panel.periods_per_year) + terms.delay + 2 * LEAST_SEEN * stride

    @classmethod
    @one_thread()
    def fit(cls, panel: Panel, training: Training, progress: Progress = silent) -> Self:
        options, terms = RegimeOptions.of(training), training.terms
        require_one_rhythm(panel.dates)
        if len(panel) < (needed := cls.rows_needed(panel, terms)):
            raise InputError(f"{cls.name} needs {needed} rows of prices to train on, and has {len(panel)}")
        rows, fills = torch.tensor(panel.schedule(terms.rebalance, terms.delay))
        view = View.of(panel, rows, panel.periods_per_year) if len(rows) else None
        if view is None or (judged := view.usable.any(-1)[1:-1]).sum() < LEAST_SEEN:
            raise InputError(f"{cls.name} needs {LEAST_SEEN} decisions with a recent history of prices to train on")

        limits = SmoothLimits(training.mandate, panel.symbols)
        calm_up_to = float(view.market_volatility[1:-1][judged].median())
        rewards = replay(panel, training, rows, fills, view.mixes_within(limits), part(progress, 0, 0.8))
        record = Record(view.regimes(calm_up_to)[1:-1][judged].numpy(), rewards[judged.numpy()])
        moves, (gains, errors) = record.best_moves(options, training), record.gains()
        per_year = 365.25 * (len(rows) - 1) / (panel.day(int(rows[-1])) - panel.day(int(rows[0]))).days
        fitted = Fitted(
            version=1,
            options=options,
            periods_per_year=panel.periods_per_year,
            mandate=training.mandate,
            calm_up_to=calm_up_to,
            familiar=view.familiar,
            rules=[
                Rule(seen=seen, next_mix=move.tolist(), yearly_gain=(gain * per_year).tolist(), t=t.tolist())
                for seen, move, gain, t in zip(record.seen.tolist(), moves, gains, gains / errors, strict=True)
            ],
        )
        progress(1)
        return cls({}, fitted.model_dump(mode="json"))

    @property
    def summary(self) -> str:
        rules, options = self.fitted.rules, self.fitted.options
        uses = [
            f"{MIXES[mix]} when the market is {volatility} and {trend}"
            for (volatility, trend), rule in zip(REGIMES, rules, strict=True)
            for mix in sorted({after for held, after in enumerate(rule.next_mix) if after not in (held, EQUAL)})
        ]
        if uses:
            return f"Solved by {options.solver}, it moves to {', and to '.join(uses)}."
        if any(mix != EQUAL for rule in rules for mix in rule.next_mix):
            return "It moves only to equal weight, and in some regimes keeps another mix that it finds already held."
        return (
            f"It holds equal weight: in no regime did another mix beat that by {options.doubt:g} standard errors "
            "and the cost of switching."
        )

    @property
    def table(self) -> list[list[str]]:
        """Beside equal weight, it shows the gain of the mix that came nearest to replacing it."""
        table = [["Volatility", "Trend", "Seen", "Holding", "Then hold", "In sample, against equal weight"]]
        calm, total = self.fitted.calm_up_to, sum(rule.seen for rule in self.fitted.rules)
        levels = {"calm": f"calm (up to {calm:.1%})", "turbulent": f"turbulent (over {calm:.1%})"}
        for (volatility, trend), rule in zip(REGIMES, self.fitted.rules, strict=True):
            for mix in dict.fromkeys(rule.next_mix):
                held = [name for name, after in zip(MIXES, rule.next_mix, strict=True) if after == mix]
                shown = mix if mix != EQUAL else 1 + int(np.argmax(rule.t[1:]))
                gain = f"{MIXES[shown]} {rule.yearly_gain[shown]:+z.1%} a year (t = {rule.t[shown]:z.1f})"
                gain = gain if rule.seen >= LEAST_SEEN else "seen too seldom"
                holding = "any mix" if len(held) == len(MIXES) else " or ".join(held)
                table.append([levels[volatility], trend, f"{rule.seen} of {total}", holding, MIXES[mix], gain])
        return table

    def prepare(self, history: Panel, rows: Tensor) -> Prepared:
        fitted = self.fitted
        require_rhythm(history, fitted.periods_per_year)
        limits = SmoothLimits(fitted.mandate, history.symbols)
        view = View.of(history, rows, fitted.periods_per_year)
        next_mix = torch.tensor([rule.next_mix for rule in fitted.rules])[view.regimes(fitted.calm_up_to)]
        return Prepared(
            view.usable, view.outside(fitted.familiar), (view.mixes, view.mixes_within(limits) / limits.most, next_mix)
        )

    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        """The mix held is taken to be the one that the least trading would reach, and the first of any that tie."""
        mixes, as_held, next_mix = prepared.inputs
        distances = (as_held - holdings[..., None, :]).abs().sum(-1)
        # A book that is nearest to all cash has no mix to keep, so it reads the row of equal weight.
        distances[..., EQUAL] = distances[..., EQUAL].minimum(holdings.sum(-1))
        held = (distances <= distances.amin(-1, keepdim=True) + 1e-9).int().argmax(-1, keepdim=True)
        chosen = next_mix.expand_as(distances).gather(-1, held)
        return (mixes * (torch.arange(len(MIXES)) == chosen)[..., None]).sum(-2)
