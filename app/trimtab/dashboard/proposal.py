"""The page on which a rebalance is decided."""

import logging
from typing import Annotated, Literal

from fastapi import Form, Request, Response
from markupsafe import Markup

from trimtab import clock
from trimtab.audit.service import events_about
from trimtab.dashboard.rendering import REFUSALS, TEMPLATES, pages, redirect, render
from trimtab.dashboard.visitor import Poster, Visitor
from trimtab.db import Database, fetch
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import decisions, replay, risk, service
from trimtab.proposals.order_routes import download_orders
from trimtab.proposals.schemas import Approval, Cancellation, ProposalView, Rejection, Replay
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.web import Config, Db
from trimtab_models.errors import some

log = logging.getLogger(__name__)

router = pages()

PATIENCE = 3
"""The seconds for which the page waits for the model to explain its trades."""


@router.get("/proposals/{proposal_id}")
def proposal_page(request: Request, proposal_id: str, _: Visitor, database: Db) -> Response:
    return _page(request, database, proposal_id)


@router.post("/proposals/{proposal_id}")
def decide(
    request: Request,
    proposal_id: str,
    user: Poster,
    database: Db,
    settings: Config,
    action: Annotated[Literal["approve", "reject", "cancel", "download", "replay"], Form()],
    reason: Annotated[str, Form()] = "",
    digest: Annotated[str, Form()] = "",
    confirmed: Annotated[bool, Form()] = False,
) -> Response:
    try:
        match action:
            case "approve":
                approval = Approval(reason=reason, digest=digest, override=confirmed)
                decisions.approve(database, user=user, proposal_id=proposal_id, approval=approval)
            case "reject":
                decisions.reject(database, user=user, proposal_id=proposal_id, reason=Rejection(reason=reason).reason)
            case "cancel":
                cancellation = Cancellation(reason=reason, broker_confirmed=confirmed)
                decisions.cancel(database, user=user, proposal_id=proposal_id, cancellation=cancellation)
            case "download":
                return download_orders(proposal_id, user, database)
            case "replay":
                replayed = replay.replay(database, settings, actor=user.name, proposal_id=proposal_id)
                return _page(request, database, proposal_id, replayed=replayed)
    except REFUSALS as error:
        return _page(request, database, proposal_id, error, reason)
    return redirect(f"/proposals/{proposal_id}")


def _page(
    request: Request,
    database: Database,
    proposal_id: str,
    error: Exception | None = None,
    typed: str = "",
    replayed: Replay | None = None,
) -> Response:
    proposal = service.get(database, proposal_id)
    risk_section = _risk_section(database, proposal)
    with database.read() as session:
        model = fetch(session, Model, proposal.model_id) if proposal.model_id else None
        manifest = model and registry.manifest_of(model)
        return render(
            request,
            "proposal.html",
            error,
            typed=typed,
            proposal=proposal,
            risk_section=risk_section,
            replayed=replayed,
            expired=proposal.expires_at <= clock.now(),
            portfolio=fetch(session, Portfolio, proposal.portfolio_id),
            model=model,
            model_summary=manifest and manifest.summary,
            events=events_about(session, proposal.id),
        )


def _risk_section(database: Database, proposal: ProposalView) -> Markup | None:
    """It is rendered apart, so that no failure in it can keep an officer from the decision."""
    try:
        found = risk.risk_of(database, proposal.id, PATIENCE)
        return Markup(TEMPLATES.get_template("proposal_risk.html").render(risk=found, p=proposal, some=some))
    except Exception:
        log.exception("the risk of proposal %s could not be worked out", proposal.id)
        return None
