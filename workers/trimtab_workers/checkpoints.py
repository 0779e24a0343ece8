"""Keeps each fit that a job finishes, so that a later attempt goes on from there to the same result."""

import logging
from contextlib import suppress

from sqlalchemy import select

from trimtab.db import Database
from trimtab.jobs import service as jobs
from trimtab.jobs.tables import SavedFit
from trimtab.problems import DATABASE_DOWN
from trimtab_models.agents.artifact import Artifact, code_version
from trimtab_models.agents.policy import Policy, Training
from trimtab_models.errors import InputError
from trimtab_models.prices.panel import Panel
from trimtab_models.progress import Progress

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, database: Database, claim: jobs.Claim) -> None:
        """They are read once, so that training goes on while the database is away."""
        self.database, self.claim = database, claim
        with database.read() as session:
            self.saved = {row.key: row for row in session.scalars(select(SavedFit).filter_by(job_id=claim.job_id))}

    def fit(self, agent: type[Policy], panel: Panel, training: Training, progress: Progress) -> Policy:
        if not agent.learns:
            return agent.fit(panel, training, progress)
        # The job fixes all else that a fit depends on. Other code might fit differently, so it starts again.
        key = f"{code_version()} {agent.name} {training.seed} {panel.day(-1)}"
        if (row := self.saved.get(key)) and (artifact := Artifact(row.manifest, row.weights)).digest == row.digest:
            with suppress(InputError):
                return artifact.load()
        policy = agent.fit(panel, training, progress)
        self._save(key, Artifact.pack(policy, panel, training))
        return policy

    def _save(self, key: str, artifact: Artifact) -> None:
        content = {"digest": artifact.digest, "manifest": artifact.manifest_json, "weights": artifact.weights}
        try:
            with self.database.write() as session:
                if jobs.still_claimed(session, self.claim):
                    session.merge(SavedFit(job_id=self.claim.job_id, key=key, **content))
        except DATABASE_DOWN as error:
            log.warning("job %s goes on without a checkpoint: %s", self.claim.job_id, error)
