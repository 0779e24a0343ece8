"""Where agents train: history on the device, and batches of episodes played on the ledger.

Tensors are (steps, twins, folds, episodes, ...). Twins take different actions in the same episode.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from trimtab_models.agents.devices import pick_device
from trimtab_models.agents.features import FeatureSet, extremes
from trimtab_models.agents.neural.folds import Folds, Indices, trainable
from trimtab_models.agents.neural.network import Aim, Trust, aim_of, approach
from trimtab_models.agents.neural.objectives import ETA, Moments
from trimtab_models.agents.neural.observation import Observation, observation_of
from trimtab_models.agents.neural.widening import widen
from trimtab_models.agents.policy import Training
from trimtab_models.market.bounds import SmoothLimits
from trimtab_models.market.ledger import Market, Schedule, simulate
from trimtab_models.prices.calendar import stride_of
from trimtab_models.prices.panel import Panel

ROWS_AT_ONCE = 1024
STARTS_PER_FOLD = 2**15


@dataclass(frozen=True)
class ArenaSettings:
    folds: int = 4
    steps: int = 12
    """Decisions in an episode."""
    batch_assets: int = 700
    """Episodes times assets, per fold and batch."""
    made_up: float = 0.25
    """Made-up rows for each real one."""
    cost_factors: tuple[float, float] = (0.5, 3.0)
    """An episode's costs are the stated ones times a factor from this range, even in its logarithm."""
    late_share: float = 0.25
    """The share of episodes that are filled one row later than stated."""


class Episodes(NamedTuple):
    schedule: Schedule
    seen: Observation
    stray: Tensor
    """(1, folds, episodes, assets) a random portfolio."""
    strayed: Tensor
    """(1, folds, episodes, 1) how far the start is from the policy's own first aim towards that portfolio."""
    cost_factor: Tensor | None = None


class Played(NamedTuple):
    held: Tensor
    """(steps, twins, folds, episodes, assets) the weights that each decision saw."""
    targets: Tensor
    returns: Tensor
    """(steps - 1, twins, folds, episodes) beyond cash, from just before each fill to just before the next."""


class Arena:
    def __init__(self, panel: Panel, features: FeatureSet, training: Training, settings: ArenaSettings) -> None:
        self.settings, self.training, self.device = settings, training, pick_device(training.device)
        self.generator = torch.Generator(self.device).manual_seed(training.seed)
        self.stride, self.delay = stride_of(panel.periods_per_year, training.terms.rebalance), training.terms.delay
        self.per_year = panel.periods_per_year / self.stride
        self.limits = SmoothLimits(training.mandate, panel.symbols, self.device, torch.float32)
        self.episodes = min(256, max(8, settings.batch_assets // len(panel.symbols)))

        folds, rng = Folds.of(panel, features, training.terms, settings.folds), np.random.default_rng(training.seed)
        wide = widen(panel, folds.pools, int(settings.made_up * len(folds.pools[0])), rng)
        self.folds, self.sources = folds.over(wide.sources), wide.sources
        self.market = Market(wide, training.terms, self.device, torch.float32)
        self._observe(wide, features)
        self._warm_up_moments(int(trainable(panel, features).argmax()))
        self.steps = min(settings.steps, folds.blocks.shape[1] - 1)
        starts = [rng.choice(allowed, STARTS_PER_FOLD) for allowed in self.folds.starts(wide.sources, self.steps)]
        self.open_rows, self.places, self.starts = (
            torch.tensor(np.array(each), device=self.device)
            for each in (self.folds.open_rows, self.folds.decisions, starts)
        )

    def draw(self) -> Episodes:
        """A batch in which each episode has its own dates, costs, delay and opening holdings."""
        shape = (1, self.settings.folds, self.episodes)
        starts = self.starts.gather(1, self.below(STARTS_PER_FOLD, *shape[1:]))
        steps = torch.arange(self.steps, device=self.device).view(-1, 1, 1, 1)
        places = self.places[starts + steps] + self.below(self.folds.phases, *shape)
        rows = self.open_rows[places]
        late = self.uniform(*shape) < self.settings.late_share
        seen = self.seen.on_rows(rows)
        stray = self.normal(*seen.prior.shape[1:]).exp() * seen.prior[0]
        stray = stray / stray.sum(-1, keepdim=True).clamp(min=1e-12) * self.uniform(*shape, 1) ** 0.25
        least, most = self.settings.cost_factors
        factor = least * (most / least) ** self.uniform(*shape, 1)
        schedule = Schedule.on_rows(rows, self.open_rows[places + self.delay + late], self.delay + 1)
        return Episodes(schedule, seen, stray, self.uniform(*shape, 1).square(), factor)

    def held_back(self) -> Episodes:
        """Each fold's own block, in each phase."""
        return self._as_stated(self.folds.blocks.T[:, None, :, None] + np.arange(self.folds.phases))

    def held_back_sample(self) -> Episodes:
        """A batch of short episodes, spread evenly over each fold's own block."""
        firsts = np.linspace(0, self.folds.blocks.shape[1] - self.steps, self.episodes).astype(int)
        return self._as_stated(self.folds.blocks[:, np.arange(self.steps)[:, None] + firsts].swapaxes(0, 1)[:, None])

    def _as_stated(self, chosen: Indices) -> Episodes:
        """Episodes that decide on these places, on the stated terms, opening on the first aim."""
        places = torch.tensor(chosen, device=self.device)
        rows = self.open_rows[places]
        seen = self.seen.on_rows(rows)
        schedule = Schedule.on_rows(rows, self.open_rows[places + self.delay], self.delay)
        return Episodes(schedule, seen, seen.prior[0], torch.zeros_like(seen.prior[0, ..., :1]))

    def aim(self, actions: Tensor, seen: Observation, trust: Trust) -> Aim:
        """Within the smooth part of the mandate. That is applied to all steps at once, outside the time loop."""
        aim = aim_of(actions, seen, trust)
        return aim._replace(weights=self.limits(aim.weights, seen.usable.expand_as(aim.weights)))

    def play(self, episodes: Episodes, aim: Aim) -> Played:
        aims, held, targets = list(map(Aim, *(part.unbind() for part in aim))), [], []

        def decide(step: int, holdings: Tensor, _: Tensor) -> Tensor:
            held.append(holdings)
            targets.append(approach(aims[step], holdings))
            return targets[-1]

        # Twins share their start, or it would tell on their actions.
        start = aim.weights[0].detach().mean(0, keepdim=True).lerp(episodes.stray, episodes.strayed)
        schedule, capital = episodes.schedule, self.training.capital
        trades = simulate(
            self.market, schedule, start.expand_as(aim.weights[0]), decide, capital, cost_factor=episodes.cost_factor
        )
        cash = (self.market.cash[schedule.fills[1:], 0] / self.market.cash[schedule.fills[:-1], 0]).float()
        growth = trades.left[:-1] * trades.growth[1:] / trades.left[1:] / cash
        return Played(torch.stack(held), torch.stack(targets), growth - 1)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    def below(self, end: int, *shape: int) -> Tensor:
        return torch.randint(end, shape, generator=self.generator, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def _observe(self, wide: Panel, features: FeatureSet) -> None:
        """In pieces, so that only float32 is kept for all rows."""
        pieces, ranges = [], []
        for rows in torch.split(torch.arange(len(wide)), ROWS_AT_ONCE):
            found = features.compute(wide, rows)
            found = found._replace(usable=found.usable & ~found.lacking.any(-1, keepdim=True))
            ranges.append(extremes(found))
            pieces.append(observation_of(found).to(self.device, torch.float32))
        self.seen = Observation._make(torch.cat(parts) for parts in zip(*pieces, strict=True))
        self.extremes = torch.stack([torch.stack(ranges)[:, 0].amin(0), torch.stack(ranges)[:, 1].amax(0)])

    def _warm_up_moments(self, first: int) -> None:
        """The prior's risk over one step, and the moments of its steps before each row, in units of that risk."""
        rows = torch.arange(first, len(self.sources) - self.stride, device=self.device)
        returns = (self.seen.prior[rows] * self.market.move(rows, rows + self.stride).gain).sum(-1).cpu()
        self.risk = max(float(returns.std()), 1e-6)
        parts = pd.DataFrame(torch.stack(Moments.of(returns / self.risk), 1), rows.cpu().numpy() + self.stride)
        moving = parts.rolling(round(self.stride / ETA), min_periods=60 * self.stride).mean()
        moving = moving.reindex(range(len(self.sources))).fillna(parts.mean())
        self.moments = torch.tensor(moving.to_numpy().T, device=self.device, dtype=torch.float32)
        # After a flat spell, the ratios would divide by nearly nothing.
        self.moments[2].clamp_(min=0.01)
        self.moments[1] = self.moments[1].maximum(self.moments[0].square() + 0.1)
