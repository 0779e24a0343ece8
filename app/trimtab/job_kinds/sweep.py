"""Tries many agents, options and seeds, each as a job of its own, and registers the best."""

from dataclasses import replace
from itertools import product
from math import prod
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from trimtab.db import Database
from trimtab.job_kinds.backtest import Backtest
from trimtab.job_kinds.base import JobRequest, Store
from trimtab.job_kinds.cost import cost_of, require_affordable
from trimtab.job_kinds.inputs import Seed, Testing
from trimtab.job_kinds.train import Retrain, Train
from trimtab.jobs.schemas import JobResult, Ranked
from trimtab.jobs.tables import Job
from trimtab.web import Name
from trimtab_models.agents.catalog import policy_class
from trimtab_models.errors import InputError, some
from trimtab_models.evidence.comparison import Tested, rank
from trimtab_models.evidence.study import Curves, Evidence
from trimtab_models.evidence.walk_forward import Fitter, first_test_row
from trimtab_models.progress import Progress, part

MOST_TRIALS = 200


class Sweep(Testing, JobRequest):
    """Walk every combination forward over the same dates, and register the one with the highest Sharpe ratio."""

    is_trial = False
    kind: Literal["sweep"]
    agents: list[Name] = Field(["direct"], min_length=1, examples=[["direct", "ppo", "min-variance"]])
    options: dict[Name, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="The values to try, each on the agents that take it.", examples=[{"encoder": ["mlp", "unet"]}]
    )
    seeds: list[Seed] = Field([0], min_length=1, description="A strategy, which learns nothing, takes the first.")
    retrain: Retrain = True

    def submit(self, session: Session, actor: str) -> Job:
        inputs, trials = self.inputs(session), self._trials()
        panel, training, queues, cost = inputs.panel, inputs.training, [], 0
        for trial in trials:
            own = replace(inputs, training=replace(training, options=trial.options))
            try:
                queues.append(trial.admit(session, own))
            except InputError as error:
                raise InputError(f"{trial.agent}: {error}") from None
            cost += cost_of(policy_class(trial.agent), own, self.start)
            require_affordable(cost, f"the first {len(queues)} of its {len(trials)} trials")
        row = max(first_test_row(panel, policy_class(agent), training.terms, self.start) for agent in set(self.agents))
        settled: dict[str, Any] = {"start": panel.day(row), "capital": training.capital}
        sweep = self.enqueue(session, actor, inputs, "gpu" if "gpu" in queues else "cpu", **settled)
        for trial, queue in zip(trials, queues, strict=True):
            test = Backtest(kind="backtest", **trial.model_dump(exclude={"kind", "retrain"}))
            test.enqueue(session, actor, inputs, queue, sweep.id, **settled)
        return sweep

    def run(self, database: Database, job: Job, progress: Progress, fit: Fitter) -> Store:
        with database.read() as session:
            query = select(Job).filter_by(parent_id=job.id).order_by(Job.id).options(undefer(Job.result))
            trials = {trial.id: trial for trial in session.scalars(query)}
        tested = {
            key: Tested(Evidence.model_validate(trial.result), Curves.model_validate(trial.result["curves"]))
            for key, trial in trials.items()
            if trial.result
        }
        if not tested:
            raise InputError(f"no trial succeeded: {some({trial.error or trial.state for trial in trials.values()})}")
        order, overfitting = rank(tested)
        ranking = [
            Ranked.of(trials[key], tested[key].evidence if key in tested else None)
            for key in dict.fromkeys([*order, *trials])
        ]
        best = self._trial(ranking[0].agent, ranking[0].options, ranking[0].seed)
        store = best.run(database, job, part(progress, len(trials) / (len(trials) + 1), 1), fit, overfitting)
        return lambda session, job: JobResult(**dict(store(session, job)) | {"ranking": ranking})

    def _trials(self) -> list[Train]:
        agents, seeds = [policy_class(name) for name in dict.fromkeys(self.agents)], list(dict.fromkeys(self.seeds))
        grids = {
            agent: {name: values for name, values in self.options.items() if name in agent.options.model_fields}
            for agent in agents
        }
        if unknown := sorted(set(self.options).difference(*grids.values())):
            raise InputError(f"none of these agents takes the option {some(unknown)}")
        axes = {agent: [seeds if agent.learns else seeds[:1], *grid.values()] for agent, grid in grids.items()}
        if (count := sum(prod(map(len, each)) for each in axes.values())) > MOST_TRIALS:
            raise InputError(f"a sweep has at most {MOST_TRIALS} trials, and this one has {count:,}")
        return [
            self._trial(agent.name, dict(zip(grids[agent], values, strict=True)), seed)
            for agent in agents
            for seed, *values in product(*axes[agent])
        ]

    def _trial(self, agent: str, options: dict[str, Any], seed: int) -> Train:
        shared = self.model_dump(exclude={"kind", "agents", "options", "seeds"})
        return Train(kind="train", agent=agent, options=options, seed=seed, **shared)
