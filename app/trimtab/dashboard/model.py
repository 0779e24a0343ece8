"""The page on which a model is judged."""

from typing import Annotated, Literal

from fastapi import Form, Request, Response

from trimtab.audit.service import events_about
from trimtab.dashboard.rendering import REFUSALS, pages, redirect, render
from trimtab.dashboard.visitor import Poster, Visitor
from trimtab.db import Database, fetch
from trimtab.portfolios.service import mandate_of
from trimtab.portfolios.tables import Portfolio
from trimtab.registry import service
from trimtab.registry.schemas import ModelApproval
from trimtab.registry.tables import Model
from trimtab.web import Db

router = pages()

BY_REASON = {"reject": service.reject, "retire": service.retire, "rollback": service.roll_back}


@router.get("/models/{model_id}")
def model_page(request: Request, model_id: str, _: Visitor, database: Db) -> Response:
    return _page(request, database, model_id)


@router.post("/models/{model_id}")
def decide(
    request: Request,
    model_id: str,
    user: Poster,
    database: Db,
    action: Annotated[Literal["approve", "reject", "retire", "rollback"], Form()],
    reason: Annotated[str, Form()] = "",
    confirmed: Annotated[bool, Form()] = False,
) -> Response:
    try:
        decision = ModelApproval(reason=reason, override=confirmed)
        if action == "approve":
            service.approve(database, user=user, model_id=model_id, approval=decision)
        else:
            BY_REASON[action](database, user=user, model_id=model_id, reason=decision.reason)
    except REFUSALS as error:
        return _page(request, database, model_id, error, reason)
    return redirect(f"/models/{model_id}")


def _page(
    request: Request, database: Database, model_id: str, error: Exception | None = None, typed: str = ""
) -> Response:
    with database.read() as session:
        model = fetch(session, Model, model_id)
        portfolio = fetch(session, Portfolio, model.portfolio_id)
        context = {
            "model": service.view(model),
            "evidence": model.evidence,
            "curves": model.curves,
            "portfolio": portfolio,
            "paper": mandate_of(session, portfolio).paper,
            "events": events_about(session, model.id),
        }
    return render(request, "model.html", error, typed=typed, **context)
