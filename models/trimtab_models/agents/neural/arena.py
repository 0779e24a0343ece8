"""Where agents train: history on the device, cut into folds, and batches of episodes played on the ledger.

History is cut into blocks, and fold k trains on everything but block k and what was made up from it.
Tensors are (steps, twins, folds, episodes, ...). Twins take different actions in the same episode.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from trimtab_models.agents.devices import pick_device
from trimtab_models.agents.features import FeatureSet, extremes
from trimtab_models.agents.neural.network import Aim, Trust, aim_of, approach
from trimtab_models.agents.neural.objectives import ETA, Moments
from trimtab_models.agents.neural.observation import Observation, observation_of
from trimtab_models.agents.neural.widening import Widened, widen
from trimtab_models.agents.policy import Training
from trimtab_models.errors import InputError
from trimtab_models.market.bounds import SmoothLimits
from trimtab_models.market.ledger import Market, Schedule, simulate
from trimtab_models.prices.calendar import stride_of
from trimtab_models.prices.panel import Panel

FEWEST_BLOCK_DECISIONS = 6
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

        # Decisions, shifts and delays are all counted in rows on which the market is open.
        ready, open_rows = trainable(panel, features), panel.full_rows
        places = np.searchsorted(open_rows, panel.schedule(training.terms.rebalance, self.delay)[0])
        # Prices look alike on any day, so episodes may be shifted off the calendar. A signal's age matters.
        self.phases = 1 if panel.signals or len(places) < 2 else int(np.median(np.diff(places)))
        reach = self.delay + self.phases
        places = places[ready[open_rows[places]] & (places + reach <= len(open_rows))]
        if len(places) < (needed := FEWEST_BLOCK_DECISIONS * settings.folds):
            raise InputError(f"training needs {needed} decisions with prices and signals, and there are {len(places)}")
        self.blocks = places[len(places) % settings.folds :].reshape(settings.folds, -1)
        self.steps = min(settings.steps, self.blocks.shape[1] - 1)

        # The rows whose returns test each fold.
        pools = [range(open_rows[b[0] + self.delay] + 1, open_rows[b[-1] + reach - 1] + 1) for b in self.blocks]
        wide = widen(panel, pools, int(settings.made_up * len(pools[0])), rng := np.random.default_rng(training.seed))
        self.sources, self.market = wide.sources, Market(wide.panel, training.terms, self.device, torch.float32)
        self._observe(wide, features)
        self._warm_up_moments(int(ready.argmax()))
        decided, open_rows = open_rows[places], np.flatnonzero(np.isin(wide.sources, open_rows))
        places = np.flatnonzero(np.isin(wide.sources[open_rows], decided)[:-reach])
        earned = open_rows[places[: 1 - self.steps] + self.delay], open_rows[places[self.steps - 1 :] + reach]
        starts = [rng.choice(self._starts_outside(pool, *earned), STARTS_PER_FOLD) for pool in pools]
        self.open_rows, self.places, self.starts = (
            torch.tensor(np.array(each), device=self.device) for each in (open_rows, places, starts)
        )

    def draw(self) -> Episodes:
        """A batch in which each episode has its own dates, costs, delay and opening holdings."""
        shape = (1, self.settings.folds, self.episodes)
        starts = self.starts.gather(1, self.below(STARTS_PER_FOLD, *shape[1:]))
        steps = torch.arange(self.steps, device=self.device).view(-1, 1, 1, 1)
        places = self.places[starts + steps] + self.below(self.phases, *shape)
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
        """Each fold's own block on the stated terms, in each phase, opening on the first aim."""
        places = torch.tensor(self.blocks.T[:, None, :, None] + np.arange(self.phases), device=self.device)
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

    def _observe(self, wide: Widened, features: FeatureSet) -> None:
        """In pieces, so that only float32 is kept for all rows."""
        pieces, ranges = [], []
        for rows in torch.split(torch.arange(len(wide.panel)), ROWS_AT_ONCE):
            found = features.compute(wide.panel, rows, wide.signals)
            found = found._replace(usable=found.usable & ~found.lacking.any(-1, keepdim=True))
            ranges.append(extremes(found))
            pieces.append(observation_of(found).to(self.device, torch.float32))
        self.seen = Observation._make(torch.cat(parts) for parts in zip(*pieces, strict=True))
        self.extremes = torch.stack([torch.stack(ranges)[:, 0].amin(0), torch.stack(ranges)[:, 1].amax(0)])

    def _starts_outside(self, pool: range, first: NDArray[np.intp], last: NDArray[np.intp]) -> NDArray[np.intp]:
        """The episodes that earn none of the pool's returns, given each one's earliest fill and its latest."""
        banned = np.cumsum((self.sources >= pool.start) & (self.sources < pool.stop))
        return np.flatnonzero(banned[first] == banned[last])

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


def trainable(panel: Panel, features: FeatureSet) -> NDArray[np.bool_]:
    """(rows,) some asset has enough history, and no signal is missing."""
    ready = ((~np.isnan(panel.growth)).cumsum(axis=0) >= features.warm_up).any(axis=1)
    return np.asarray(np.logical_and.reduce([ready, *(~panel.signal(name).missing for name in panel.signals)]))
