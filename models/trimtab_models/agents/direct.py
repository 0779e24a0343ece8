"""The default agent: direct reinforcement (Moody and Saffell, 2001).

A small investor's trades do not move prices, so the ledger is differentiable and the policy can ascend
its after-cost objective directly. Left alone it would fit noise, so history is cut into blocks and one
copy of the network is trained without each. What the copies earn on the blocks that they never saw
sets how far their average is trusted; with no trust, it weights the assets that it can judge equally.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from trimtab_models.agents import features as feature_module
from trimtab_models.agents.devices import one_thread, pick_device, replayed
from trimtab_models.agents.features import Features, FeatureSet, familiar_range, outside
from trimtab_models.agents.policy import Policy, Prepared, Training
from trimtab_models.errors import InputError
from trimtab_models.market.ledger import Market, Schedule, simulate
from trimtab_models.market.projection import cap_weights, equal_weights
from trimtab_models.market.terms import Terms
from trimtab_models.prices.calendar import require_one_rhythm, stride_of
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent

Network = dict[str, Tensor]
"""Parameters by name, each with one leading entry per fold."""


@dataclass(frozen=True)
class Settings:
    folds: int = 4
    hidden: int = 8
    updates: int = 200
    learning_rate: float = 0.03
    steps: int = 12
    """Decisions in an episode."""
    batch_assets: int = 700
    """Episodes times assets, per fold and update."""
    sharpe: float = 1.0
    """The yearly Sharpe ratio at which risk is priced."""
    decay: float = 0.03
    hidden_decay: float = 0.3
    doubt: float = 2.0
    """The held-back t statistic up to which the network is ignored."""
    belief: float = 3.5
    """The held-back t statistic from which it is followed in full."""


class Fitted(BaseModel):
    """What a fit records beside its tensors."""

    settings: Settings
    feature_version: int
    periods_per_year: int = Field(gt=0)
    cap: float = Field(gt=0)
    held_back_t: float
    trust: float = Field(ge=0, le=1)


def network_inputs(features: Features) -> tuple[Tensor, Tensor]:
    """Each asset's features less their mean over assets (rows, assets, n), and that mean (rows, n)."""
    trends, log_volatility = features.values[..., :-2].clamp(-5, 5), features.values[..., -2:-1]
    values = torch.cat([trends, log_volatility], -1)
    pooled = (values * equal_weights(features.usable)[..., None]).sum(-2, keepdim=True)
    return (values - pooled).clamp(-5, 5) * features.usable[..., None], pooled[..., 0, :-1]


def new_network(inputs: int, settings: Settings, generator: torch.Generator) -> Network:
    """It starts at equal weight: everything that reaches the scores is zero."""
    folds, hidden = settings.folds, settings.hidden
    return {
        "linear": torch.zeros(folds, inputs, 1),
        "own": torch.randn(folds, inputs, hidden, generator=generator) / inputs**0.5,
        "pooled": torch.randn(folds, inputs - 1, hidden, generator=generator) / inputs**0.5,
        "out": torch.zeros(folds, hidden, 1),
        "rate": torch.zeros(folds, 1, 1),
    }


def forward(network: Network, own: Tensor, pooled: Tensor) -> tuple[Tensor, Tensor]:
    """Scores (folds, rows, assets) and trading rates (folds, 1, 1), from `network_inputs` for each fold."""
    flat = own.flatten(1, 2)
    hidden = (flat @ network["own"]).view(*own.shape[:3], -1) + (pooled @ network["pooled"])[:, :, None]
    scores = flat @ network["linear"] + hidden.tanh().flatten(1, 2) @ network["out"]
    return scores.view(own.shape[:3]), network["rate"].sigmoid()


def aim_at(scores: Tensor, usable: Tensor, cap: float) -> Tensor:
    """Weights that sum to 1, under the cap unless there are too few assets for that."""
    weights = scores.masked_fill(~usable, -1e9).softmax(-1) * usable
    if cap >= 1:
        return weights
    return cap_weights(weights, usable, equal_weights(usable, weights.dtype).clamp(min=cap).amax(-1, keepdim=True), 1.0)


def approach(aim: Tensor, rate: Tensor, holdings: Tensor) -> Tensor:
    """Sell the share `rate` of each holding, and put that and all idle cash into the aim."""
    kept = (1 - rate) * holdings
    return kept + aim * (1 - kept.sum(-1, keepdim=True))


class Trainer:
    """Trains every fold's network in one batch, with all data on the device."""

    def __init__(self, panel: Panel, features: Features, training: Training, settings: Settings) -> None:
        self.settings, self.terms, self.device = settings, training.terms, pick_device(training.device)
        self.cap = training.mandate.cap / (1 - training.mandate.min_cash)
        self.stride = stride_of(panel.periods_per_year, training.terms.rebalance)
        self.per_year = panel.periods_per_year / self.stride
        self.market = Market(panel, training.terms, self.device, torch.float32)
        self.own, self.pooled = (x.to(self.device, torch.float32) for x in network_inputs(features))
        self.usable = features.usable.to(self.device)
        self.generator = torch.Generator().manual_seed(training.seed)
        network = new_network(self.own.shape[-1], settings, self.generator)
        self.network = {name: value.to(self.device).requires_grad_() for name, value in network.items()}

        self.first = int(features.usable.any(-1).int().argmax())
        self.block = (len(panel) - self.terms.delay - self.first) // settings.folds
        self.block_starts = self.first + self.block * torch.arange(settings.folds)
        self.steps = min(settings.steps, self.block // self.stride - 1)
        episodes = max(8, settings.batch_assets // len(panel.symbols))
        self.starts = torch.zeros(settings.folds, episodes, dtype=torch.long, device=self.device)
        with torch.no_grad():
            self.baseline = self.held_back_returns(trust=0.0)
        self.risk = max(float(self.baseline.std()), 1e-6)
        self.learning_rate = torch.tensor(settings.learning_rate, device=self.device)
        self.optimiser = torch.optim.Adam(
            self.network.values(), self.learning_rate, fused=True, capturable=self.device.type == "cuda"
        )

    def returns(self, starts: Tensor, steps: int, trust: float = 1.0) -> Tensor:
        """(steps - 1, folds, episodes) returns after costs, from `starts` (folds, episodes).

        An episode opens on its first aim, so that it is not charged for buying in.
        """
        schedule = Schedule.episodes(starts, steps, self.stride, self.terms.delay, self.terms.delay)
        rows = schedule.decisions.transpose(0, 1).flatten(1)
        scores, rate = forward(self.network, self.own[rows], self.pooled[rows])
        aims = aim_at(trust * scores, self.usable[rows], self.cap).chunk(steps, dim=1)
        rate = rate if trust else torch.ones_like(rate)
        trades = simulate(self.market, schedule, aims[0], lambda step, held, _: approach(aims[step], rate, held))
        return trades.growth[1:] - 1

    def backward(self) -> None:
        """Take the gradient of the mean-variance utility that agrees with the Sharpe ratio at `settings.sharpe`.

        Unlike the ratio itself, it is unbiased in small batches and never rewards risk after losses.
        """
        self.optimiser.zero_grad()
        returns = self.returns(self.starts, self.steps) / self.risk
        utility = returns.mean((0, 2)) * self.per_year**0.5 - self.settings.sharpe / 2 * returns.var((0, 2))
        penalty = self.settings.decay * self.network["linear"].square().sum()
        penalty = penalty + self.settings.hidden_decay * self.network["out"].square().sum()
        (penalty - utility.sum()).backward()

    def update(self) -> None:
        self.backward()
        self.optimiser.step()

    def draw_starts(self) -> Tensor:
        """(updates, folds, episodes) first rows of episodes that do not touch their fold's block."""
        span = (self.steps - 1) * self.stride
        rows = torch.arange(self.first, self.first + self.block * self.settings.folds - span)
        blocks = self.block_starts[:, None]
        allowed = (rows + span <= blocks) | (rows >= blocks + self.block)
        count = self.settings.updates * self.starts.shape[1]
        drawn = rows[torch.multinomial(allowed.float(), count, replacement=True, generator=self.generator)]
        return drawn.view(self.settings.folds, self.settings.updates, -1).transpose(0, 1).to(self.device)

    def train(self, progress: Progress) -> None:
        update = replayed(self.update, self.device)
        for done, starts in enumerate(self.draw_starts()):
            self.starts.copy_(starts)
            self.learning_rate.fill_(self.settings.learning_rate * (1 - done / self.settings.updates))
            update()
            progress((done + 1) / self.settings.updates)

    def held_back_returns(self, trust: float) -> Tensor:
        """(periods, phases) each fold's returns over its own block, starting on each row of a stride."""
        starts = (self.block_starts[:, None] + torch.arange(self.stride)).to(self.device)
        return self.returns(starts, self.block // self.stride, trust).flatten(0, 1).double().cpu()

    def held_back_t(self) -> float:
        """The t statistic of the held-back return that exposure to equal weight does not explain."""
        with torch.no_grad():
            returns = self.held_back_returns(trust=1.0)
        centred = self.baseline - self.baseline.mean()
        beta = (centred * returns).mean() / centred.square().mean().clamp(min=1e-18)
        alpha = returns - beta * self.baseline
        return float(alpha.mean() / alpha.std().clamp(min=1e-6) * math.sqrt(len(alpha)))


class Direct(Policy):
    name = "direct"
    learns = needs_history = True
    reads_holdings = True

    def __init__(self, tensors: dict[str, Tensor], config: dict[str, Any]) -> None:
        super().__init__(tensors, config)
        self.fitted = Fitted.model_validate(config)
        if self.fitted.feature_version != feature_module.VERSION:
            raise InputError(f"the policy needs features of version {self.fitted.feature_version}: train it again")
        self.features = FeatureSet(self.fitted.periods_per_year)

    @classmethod
    def rows_needed(cls, panel: Panel, terms: Terms) -> int:
        return (
            FeatureSet(panel.periods_per_year).warm_up
            + terms.delay
            + 6 * Settings.folds * stride_of(panel.periods_per_year, terms.rebalance)
        )

    @classmethod
    @one_thread()
    def fit(
        cls, panel: Panel, training: Training, progress: Progress = silent, settings: Settings | None = None
    ) -> Self:
        settings = settings or Settings()
        require_one_rhythm(panel.dates)
        feature_set = FeatureSet(panel.periods_per_year)
        features = feature_set.compute(panel, torch.arange(len(panel)))
        needed = cls.rows_needed(panel, training.terms)
        if (found := int(features.usable.any(-1).sum()) + feature_set.warm_up) < needed:
            raise InputError(f"{cls.name} needs {needed} rows of prices to train on, and has {min(found, len(panel))}")
        trainer = Trainer(panel, features, training, settings)
        trainer.train(progress)
        t = trainer.held_back_t()
        if not math.isfinite(t):
            raise ArithmeticError("training diverged")
        fitted = Fitted(
            settings=settings,
            feature_version=feature_module.VERSION,
            periods_per_year=panel.periods_per_year,
            cap=trainer.cap,
            held_back_t=t,
            trust=min(1.0, max(0.0, (t - settings.doubt) / (settings.belief - settings.doubt))),
        )
        tensors = {name: value.detach().cpu() for name, value in trainer.network.items()}
        return cls(tensors | {"familiar": familiar_range(features)}, fitted.model_dump())

    @property
    def summary(self) -> str:
        trust, t = self.fitted.trust, self.fitted.held_back_t
        if not trust:
            return f"It holds equal weight: on held-back data its signal showed no reliable gain (t = {t:z.1f})."
        return (
            f"It follows its signal at {trust:.0%} of full strength, given its gain on held-back data (t = {t:z.1f})."
        )

    def prepare(self, history: Panel, rows: Tensor) -> Prepared:
        if not 2 / 3 <= history.periods_per_year / self.features.periods_per_year <= 3 / 2:
            raise InputError(
                f"the policy was trained on {self.features.periods_per_year} rows a year, "
                f"and these prices have {history.periods_per_year}"
            )
        features = self.features.compute(history, rows)
        network = {name: value.double() for name, value in self.tensors.items()}
        scores, rates = forward(network, *(x.expand(len(network["rate"]), *x.shape) for x in network_inputs(features)))
        trust = self.fitted.trust
        aims = aim_at(trust * scores.mean(0), features.usable, self.fitted.cap)
        rate = rates.mean() if trust else rates.new_ones(())
        return Prepared(features.usable, outside(features, self.tensors["familiar"]), (aims, rate.expand(len(rows), 1)))

    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        aim, rate = prepared.inputs
        return approach(aim, rate, holdings)
