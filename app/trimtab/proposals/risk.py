"""A proposal's risk and the reasons for its trades, worked out on first view from the versions that it names."""

import logging
import time
from concurrent.futures import Future, wait
from threading import Condition, Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from trimtab.datasets import service as datasets
from trimtab.db import Database, fetch
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import lifecycle
from trimtab.proposals.schemas import Content
from trimtab.proposals.tables import Proposal
from trimtab.proposals.targets import in_background
from trimtab.registry.service import artifact_of
from trimtab.registry.tables import Model
from trimtab_models.agents.artifact import Artifact
from trimtab_models.agents.baselines import EqualWeight
from trimtab_models.agents.policy import Policy
from trimtab_models.errors import InputError, some
from trimtab_models.market.case import Case
from trimtab_models.prices.panel import Panel
from trimtab_models.risk.limits import Limit, limits_of
from trimtab_models.risk.measures import Measures, measure
from trimtab_models.risk.why import Why, explain

log = logging.getLogger(__name__)


class Risk(Measures):
    limits: list[Limit]
    why: Why


class Work(NamedTuple):
    measures: Measures
    limits: list[Limit]
    why: Future[Why]
    """It runs on past any one view's patience, so a slow model is explained later, and a hung one is asked once."""
    started: float


def risk_of(database: Database, proposal_id: str, patience: float) -> Risk:
    """The model is waited for until `patience` seconds after the first view. Nothing is changed or logged."""
    with database.read() as session:
        digest = fetch(session, Proposal, proposal_id).digest
    work = _work(database, proposal_id, digest)
    if wait([work.why], max(0, work.started + patience - time.monotonic())).done:
        why = work.why.result()
    else:
        why = _unexplained(f"the model has given no answer within {patience:g} seconds. Look again: it still may")
    limits = [
        limit.model_copy(update={"bound": limit.field in why.limits})
        if limit.bound is None and why.explained
        else limit
        for limit in work.limits
    ]
    return Risk(limits=limits, why=why, **dict(work.measures))


@cached(LRUCache(64), key=lambda _, __, digest: digest, condition=Condition())
def _work(database: Database, proposal_id: str, digest: str) -> Work:
    stored: Artifact | InputError | None = None
    with database.read() as session:
        content = lifecycle.content_of(fetch(session, Proposal, proposal_id))
        portfolio = fetch(session, Portfolio, content.portfolio_id)
        prices = datasets.version_of(session, portfolio.dataset_id, content.dataset_version)
        traded, outside = (tuple(s for s, quote in content.quotes.items() if quote.manual == kind) for kind in (0, 1))
        panel = datasets.panel_of(session, prices, traded, outside)
        if content.source == "model" and content.model_id:
            try:
                stored = artifact_of(fetch(session, Model, content.model_id))
            except InputError as error:
                stored = error
    case = content.case(content.created_at.date())
    measures, limits = measure(panel, case, content.equal_weights), limits_of(case, content.weights)
    return Work(measures, limits, in_background(lambda: _why(stored, panel, case, content)), time.monotonic())


def _why(stored: Artifact | InputError | None, panel: Panel, case: Case, content: Content) -> Why:
    if content.amends:
        weights = some(f"{symbol} to {weight:.2%}" for symbol, weight in content.amended_weights.items())
        return Why(explained=False, summary=f"An officer set {weights}. The proposal that it amends explains the rest.")
    try:
        if isinstance(stored, InputError):
            raise stored
        why = explain(_loaded(stored) if stored else EqualWeight(), panel, case, content.weights)
    except InputError as error:
        return _unexplained(str(error))
    except Exception as error:
        log.exception("proposal %s could not be explained", content.id)
        return _unexplained(f"asking the model again failed with {error!r:.300}")
    return why.model_copy(update={"summary": f"This is a fallback. {why.summary}"}) if content.fallback_cause else why


@cached(LRUCache(16), lock=Lock())
def _loaded(artifact: Artifact) -> Policy:
    """A classical strategy remembers each month's solution, which takes seconds among hundreds of assets."""
    return artifact.load()


def _unexplained(cause: str) -> Why:
    return Why(explained=False, summary=f"These trades cannot be explained: {cause}.")
