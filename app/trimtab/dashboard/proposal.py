"""The page on which a rebalance is decided."""

from typing import Annotated, Literal

from fastapi import Form, Request, Response

from trimtab import clock
from trimtab.audit.service import events_about
from trimtab.dashboard.rendering import REFUSALS, pages, redirect, render
from trimtab.dashboard.visitor import Poster, Visitor
from trimtab.db import Database, fetch
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import decisions, service
from trimtab.proposals.routes import download_orders
from trimtab.proposals.schemas import Approval, Cancellation, Rejection
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.web import Db

router = pages()


@router.get("/proposals/{proposal_id}")
def proposal_page(request: Request, proposal_id: str, _: Visitor, database: Db) -> Response:
    return _page(request, database, proposal_id)


@router.post("/proposals/{proposal_id}")
def decide(
    request: Request,
    proposal_id: str,
    user: Poster,
    database: Db,
    action: Annotated[Literal["approve", "reject", "cancel", "download"], Form()],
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
    except REFUSALS as error:
        return _page(request, database, proposal_id, error, reason)
    return redirect(f"/proposals/{proposal_id}")


def _page(
    request: Request, database: Database, proposal_id: str, error: Exception | None = None, typed: str = ""
) -> Response:
    proposal = service.get(database, proposal_id)
    with database.read() as session:
        model = fetch(session, Model, proposal.model_id) if proposal.model_id else None
        manifest = model and registry.manifest_of(model)
        return render(
            request,
            "proposal.html",
            error,
            typed=typed,
            proposal=proposal,
            expired=proposal.expires_at <= clock.now(),
            portfolio=fetch(session, Portfolio, proposal.portfolio_id),
            model=model,
            model_summary=manifest and manifest.summary,
            events=events_about(session, proposal.id),
        )
