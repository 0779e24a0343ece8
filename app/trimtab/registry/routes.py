from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import AwareDatetime, Field
from sqlalchemy import select

from trimtab.audit.signing import receipt_after_commit
from trimtab.auth.dependencies import Anyone
from trimtab.db import fetch
from trimtab.errors import NotFoundError
from trimtab.portfolios.tables import Portfolio
from trimtab.registry import cards, service
from trimtab.registry.comparison import ModelComparison, ModelIds, compare_models
from trimtab.registry.schemas import AppointmentView, ApprovedModel, ModelApproval, ModelState, ModelSummary, ModelView
from trimtab.registry.tables import Appointment, Model
from trimtab.web import Config, Db, Name, Page, Paged, Reasoned, where_given
from trimtab_models.evidence.card.build import Card
from trimtab_models.evidence.report import page_of
from trimtab_models.evidence.study import Curves

router = APIRouter(prefix="/v1", tags=["models"])

Moment = Annotated[AwareDatetime, Field(gt=datetime(1900, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))]


@router.get("/models")
def list_models(
    _: Anyone, database: Db, paging: Paged, portfolio_id: Name | None = None, state: ModelState | None = None
) -> Page[ModelSummary]:
    with database.read() as session:
        query = where_given(select(Model), portfolio_id=portfolio_id, state=state)
        return paging.of(session, query, Model.id, ModelSummary.model_validate)


@router.get("/models/{model_id}")
def get_model(model_id: str, _: Anyone, database: Db) -> ModelView:
    """A model, with its out-of-sample evidence."""
    with database.read() as session:
        return service.view(fetch(session, Model, model_id))


@router.get("/models/{model_id}/curves")
def get_model_curves(model_id: str, _: Anyone, database: Db) -> Curves:
    """Its out-of-sample equity curve, beside the baselines'."""
    with database.read() as session:
        return fetch(session, Model, model_id).curves


@router.get("/models/{model_id}/card")
def get_model_card(model_id: str, _: Anyone, database: Db) -> Card:
    """All the evidence on a model. 409 until the job that makes it has succeeded."""
    with database.read() as session:
        return cards.card_of(session, fetch(session, Model, model_id))


@router.get("/models/{model_id}/card.html", response_class=HTMLResponse)
def download_model_card(model_id: str, _: Anyone, database: Db) -> HTMLResponse:
    """The card as one file, which needs no network."""
    with database.read() as session:
        model = fetch(session, Model, model_id)
        card, portfolio = cards.card_of(session, model), fetch(session, Portfolio, model.portfolio_id)
    page = page_of(card.evidence, card.curves, card, f"{portfolio.name}: {model.agent} v{model.version}")
    return HTMLResponse(page, headers={"Content-Disposition": f'attachment; filename="{model.id}.html"'})


@router.get("/comparison")
def compare(model_ids: ModelIds, _: Anyone, database: Db) -> ModelComparison:
    """Models side by side, over the dates that their tests share."""
    with database.read() as session:
        return compare_models(session, model_ids)


@router.post("/models/{model_id}/approve")
def approve_model(
    model_id: str, approval: ModelApproval, user: Anyone, database: Db, settings: Config
) -> ApprovedModel:
    """A risk officer who did not submit its job puts it into service."""
    view = service.approve(database, user=user, model_id=model_id, approval=approval)
    return ApprovedModel(receipt=receipt_after_commit(database, settings, view.id), **dict(view))


@router.post("/models/{model_id}/reject")
def reject_model(model_id: str, request: Reasoned, user: Anyone, database: Db) -> ModelView:
    """Risk officers only."""
    return service.reject(database, user=user, model_id=model_id, reason=request.reason)


@router.post("/models/{model_id}/retire")
def retire_model(model_id: str, request: Reasoned, user: Anyone, database: Db) -> ModelView:
    """Risk officers only. It never serves again."""
    return service.retire(database, user=user, model_id=model_id, reason=request.reason)


@router.post("/models/{model_id}/rollback")
def roll_back_to_model(model_id: str, request: Reasoned, user: Anyone, database: Db) -> ModelView:
    """A risk officer who did not submit its job puts this superseded model back into service."""
    return service.roll_back(database, user=user, model_id=model_id, reason=request.reason)


@router.get("/portfolios/{portfolio_id}/model")
def get_serving_model(
    portfolio_id: str,
    _: Anyone,
    database: Db,
    at: Annotated[Moment | None, Query(description="A past time with its zone. By default, now.")] = None,
) -> AppointmentView:
    """Which model served, who decided so, and why. 404 before the first approval."""
    with database.read() as session:
        if found := service.appointment(session, fetch(session, Portfolio, portfolio_id).id, at):
            return AppointmentView.model_validate(found)
    raise NotFoundError("no model had been approved for this portfolio by then")


@router.get("/portfolios/{portfolio_id}/appointments")
def list_appointments(portfolio_id: str, _: Anyone, database: Db, paging: Paged) -> Page[AppointmentView]:
    """Every change of the serving model, the latest first."""
    with database.read() as session:
        query = select(Appointment).filter_by(portfolio_id=fetch(session, Portfolio, portfolio_id).id)
        return paging.of(session, query, Appointment.number, AppointmentView.model_validate)
