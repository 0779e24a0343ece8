"""Works a past proposal out again from the versions that it names."""

from typing import Any

from trimtab.audit import service as audit
from trimtab.datasets import service as datasets
from trimtab.db import Database, fetch
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import lifecycle
from trimtab.proposals.drafting import Origin, Sources, work_out
from trimtab.proposals.schemas import Difference, Replay
from trimtab.proposals.tables import Proposal
from trimtab.registry.tables import Model
from trimtab.settings import Settings

PASSING_FAULTS = ("model_unloadable", "model_error", "model_timeout")
"""These need not happen again, so it is the fallback that is replayed."""
NOT_DERIVED = {"expires_at", "fallback_detail", "notes"}
"""The first follows from a setting, and the others are wording."""
WEIGHT_TOLERANCE = 1e-9


def replay(database: Database, settings: Settings, *, actor: str, proposal_id: str) -> Replay:
    """It changes nothing but the log."""
    with database.read() as session:
        recorded = lifecycle.content_of(fetch(session, Proposal, proposal_id))
        portfolio = fetch(session, Portfolio, recorded.portfolio_id)
        base = lifecycle.content_of(fetch(session, Proposal, recorded.amends)) if recorded.amends else None
        asked = recorded.fallback_cause not in PASSING_FAULTS
        sources = Sources(
            portfolio,
            datasets.version_of(session, portfolio.dataset_id, recorded.dataset_version),
            portfolios.holdings_of(session, portfolio, recorded.holdings_version),
            recorded.mandate_version,
            recorded.appointment,
            fetch(session, Model, recorded.model_id) if recorded.model_id and asked else None,
            recorded.trip_id,
        )
        amendment = (base, recorded.amended_weights, recorded.amendment_reason)
        origin = Origin(recorded.id, recorded.requested_by, recorded.created_at, recorded.trigger, *amendment)
        again = work_out(session, settings, sources, origin, afresh=True)
    skipped = NOT_DERIVED if asked else NOT_DERIVED | {"fallback_cause", "model_id", "model_digest"}
    was, now = (content.model_dump(mode="json", exclude=skipped) for content in (recorded, again))
    for content in (was, now):
        content["checks"] = {check["name"]: check["passed"] for check in content["checks"]}
    differences = [
        Difference(field=name, recorded=was[name], replayed=now[name])
        for name in was
        if not _same(was[name], now[name])
    ]
    model_asked = asked and bool(recorded.model_id) and not recorded.trip_id and not base
    result = Replay(matches=not differences, model_asked=model_asked, differences=differences)
    with database.write() as session:
        audit.record(session, actor, "proposal.replayed", proposal_id, **dict(result))
    return result


def _same(recorded: Any, replayed: Any) -> bool:
    """Amounts are decimal strings and must be equal. Weights may differ in their last digits on another machine."""
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        return recorded.keys() == replayed.keys() and all(_same(recorded[key], replayed[key]) for key in recorded)
    if isinstance(recorded, float) and isinstance(replayed, float):
        return abs(recorded - replayed) <= WEIGHT_TOLERANCE
    return bool(recorded == replayed)
