"""The pages on which models are judged."""

from typing import Annotated, Literal

from fastapi import Form, Request, Response

from trimtab.audit.service import events_about
from trimtab.dashboard.lists import portfolios_by_id
from trimtab.dashboard.rendering import REFUSALS, pages, redirect, render
from trimtab.dashboard.visitor import Poster, Visitor
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.jobs.schemas import JobView
from trimtab.jobs.tables import Job
from trimtab.portfolios.service import mandate_of
from trimtab.portfolios.tables import Portfolio
from trimtab.registry import cards, service
from trimtab.registry.comparison import ModelIds, compare_models
from trimtab.registry.routes import download_model_card
from trimtab.registry.schemas import ModelApproval
from trimtab.registry.tables import Model
from trimtab.web import Db

router = pages()

BY_REASON = {"reject": service.reject, "retire": service.retire, "rollback": service.roll_back}


@router.get("/models/comparison")
def comparison_page(request: Request, model_ids: ModelIds, _: Visitor, database: Db) -> Response:
    with database.read() as session:
        found, portfolios = compare_models(session, model_ids), portfolios_by_id(session)
    names = {
        model.id: f"{place}. {portfolios[model.portfolio_id].name}: {model.agent} v{model.version}"
        for place, model in enumerate(found.models, 1)
    }
    curves = found.curves.model_copy(update={"values": {names.get(k, k): v for k, v in found.curves.values.items()}})
    return render(request, "comparison.html", comparison=found, names=names, curves=curves)


@router.get("/models/{model_id}/card.html")
def card_file(model_id: str, user: Visitor, database: Db) -> Response:
    return download_model_card(model_id, user, database)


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
        view, serving = service.view(model), service.appointment(session, portfolio.id)
        try:
            card, no_card = cards.card_of(session, model), None
        except ConflictError as why:
            card, no_card = None, str(why)
        made = JobView.model_validate(fetch(session, Job, model.job_id)).result
        context = {
            "model": view,
            "evidence": view.evidence,
            "card": card,
            "no_card": no_card,
            "card_job": cards.job_of(session, model),
            "ranking": made and made.ranking,
            "serving_id": serving and serving.model_id,
            "curves": model.curves,
            "portfolio": portfolio,
            "paper": mandate_of(session, portfolio).paper,
            "events": events_about(session, model.id),
        }
    return render(request, "model.html", error, typed=typed, **context)
