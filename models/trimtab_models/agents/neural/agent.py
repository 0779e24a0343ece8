"""A fitted neural agent. All are fitted and served alike, and differ only in their trainer.

Left alone a network would fit noise, so one copy is trained without each block of history. What the copies
earn on the blocks that they never saw sets how far their average is trusted. With no trust, it holds the prior.
"""

from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from trimtab_models.agents.devices import one_thread
from trimtab_models.agents.features import VERSION, Features, FeatureSet, outside
from trimtab_models.agents.neural.arena import Arena
from trimtab_models.agents.neural.encoders import ENCODERS, Layers
from trimtab_models.agents.neural.folds import FEWEST_BLOCK_DECISIONS, trainable
from trimtab_models.agents.neural.network import Actor, Aim, Trust, aim_of, approach
from trimtab_models.agents.neural.observation import observation_of
from trimtab_models.agents.neural.trainer import NeuralOptions, Trainer
from trimtab_models.agents.policy import Policy, Prepared, Training, require_rhythm
from trimtab_models.errors import InputError, some
from trimtab_models.market.terms import Terms
from trimtab_models.prices.calendar import require_one_rhythm, stride_of
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress, silent

CELLS_AT_ONCE = 20_000


class Fitted(BaseModel):
    """What a fit records beside its tensors."""

    options: NeuralOptions
    settings: dict[str, Any]
    feature_version: int
    features: FeatureSet
    selection_t: float
    timing_t: float
    selection_trust: float = Field(ge=0, le=1)
    timing_trust: float = Field(ge=0, le=1)
    learning_curve: dict[int, float] = {}


class NeuralAgent(Policy):
    trainer: ClassVar[type[Trainer]]
    options: ClassVar[type[NeuralOptions]] = NeuralOptions
    learns = needs_history = reads_holdings = True

    def __init__(self, tensors: dict[str, Tensor], config: dict[str, Any]) -> None:
        super().__init__(tensors, config)
        if (version := config.get("feature_version")) != VERSION:
            raise InputError(f"the policy needs features of version {version}: train it again")
        self.fitted = Fitted.model_validate(config)
        self.features, self.trust = self.fitted.features, Trust(self.fitted.selection_trust, self.fitted.timing_trust)
        folds, hidden, _ = tensors["out.weight"].shape
        layers = Layers(folds, self.features.width - 1, hidden, torch.Generator())
        self.actor = Actor(layers, self.fitted.options.encoder)
        if any(name not in tensors or tensors[name].shape != x.shape for name, x in self.actor.state_dict().items()):
            raise InputError("the weights do not fit the network that the policy's config describes")
        self.actor.load_state_dict({name: tensors[name].double() for name in self.actor.state_dict()}, assign=True)

    @classmethod
    def rows_needed(cls, panel: Panel, terms: Terms) -> int:
        # The calendar's periods are uneven, and those at both ends are cut short.
        decisions = FEWEST_BLOCK_DECISIONS * cls.trainer.settings.folds + 3
        needed = terms.delay + decisions * stride_of(panel.periods_per_year, terms.rebalance)
        features = FeatureSet(panel.periods_per_year)
        ready = np.flatnonzero(trainable(panel, features))
        return (
            int(ready[needed - 1]) + 1
            if len(ready) >= needed
            else max(len(panel), features.warm_up) + needed - len(ready)
        )

    @classmethod
    def updates(cls, training: Training) -> int:
        return cls.options.of(training).updates or cls.trainer.settings.updates

    @classmethod
    @one_thread()
    def fit(cls, panel: Panel, training: Training, progress: Progress = silent) -> Self:
        options = cls.options.of(training)
        require_one_rhythm(panel.dates)
        if len(panel) < (needed := cls.rows_needed(panel, training.terms)):
            why = f", counting only those with the signals {some(panel.signals)}" * bool(panel.signals)
            raise InputError(f"{cls.name} needs {needed} rows of prices to train on, and has {len(panel)}{why}")
        features = FeatureSet.for_training(
            panel, ENCODERS[options.encoder].reads_path, options.prior == "volatility-managed"
        )
        panel = panel.with_signals({name: panel.signals[name] for name in features.signals})
        if options.timing is None:
            options = options.model_copy(update={"timing": bool(panel.signals) or len(panel.symbols) == 1})
        trainer = cls.trainer(Arena(panel, features, training, cls.trainer.settings), options)
        curve = trainer.train(progress)
        trust, t = trainer.judge()
        fitted = Fitted(
            options=options,
            settings=asdict(trainer.settings),
            feature_version=VERSION,
            features=features,
            selection_t=t.selection,
            timing_t=t.timing,
            selection_trust=trust.selection,
            timing_trust=trust.timing,
            learning_curve=curve,
        )
        tensors = {name: value.cpu() for name, value in trainer.actor.state_dict().items()}
        return cls(tensors | {"extremes": trainer.arena.extremes}, fitted.model_dump(mode="json"))

    @property
    def signals(self) -> list[str]:
        return list(self.features.signals)

    @property
    def learning_curve(self) -> dict[int, float]:
        return self.fitted.learning_curve

    @property
    def prior(self) -> Policy | None:
        if not self.features.manages_volatility:
            return None
        if not any(self.trust):
            return self
        return type(self)(self.tensors, self.config | {"selection_trust": 0, "timing_trust": 0})

    @property
    def summary(self) -> str:
        fitted, managed = self.fitted, ", with up to half in cash while the market is unusually volatile"
        parts = {"choice of assets": (fitted.selection_trust, fitted.selection_t)}
        parts |= {"timing with cash": (fitted.timing_trust, fitted.timing_t)} if fitted.options.timing else {}
        findings = (
            f" It follows its {part} at {trust:.0%} of full strength, given its gain on held-back data (t = {t:z.1f})."
            if trust
            else f" Its {part} showed no reliable gain on held-back data (t = {t:z.1f}), and is ignored."
            for part, (trust, t) in parts.items()
        )
        verb = "starts from" if any(self.trust) else "holds"
        reads = f" Its signals are {some(self.signals, 10)}." if self.signals else ""
        return f"It {verb} equal weight{managed * self.features.manages_volatility}.{''.join(findings)}{reads}"

    @torch.no_grad()
    def prepare(self, history: Panel, rows: Tensor) -> Prepared:
        require_rhythm(history, self.features.periods_per_year)
        features = self.features.compute(history, rows)
        unfamiliar = outside(features, self.tensors["extremes"])
        if not any(self.trust):
            # Nothing that it does depends on them, and a fallback would buy back its cash in the middle of a storm.
            unfamiliar[..., self.features.signal_columns] = False
        return Prepared(features.usable, unfamiliar.any(-1), self.aim(features), features.lacking)

    def aim(self, features: Features) -> Aim:
        """What it would move towards on each row of these features. It can be differentiated by them."""
        seen, (rows, assets) = observation_of(features), features.usable.shape
        pieces = torch.split(torch.arange(rows), max(1, CELLS_AT_ONCE // assets))
        actions = [self.actor(seen.on_rows(piece.expand(len(self.actor.rate), -1))).mean(0) for piece in pieces]
        return aim_of(torch.cat(actions), seen, self.trust)

    def act(self, prepared: Prepared, holdings: Tensor) -> Tensor:
        return approach(Aim._make(prepared.inputs), holdings)
