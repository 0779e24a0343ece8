"""The queue, and the lists of proposals, models and events."""

from typing import Any

from fastapi import Request, Response
from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from trimtab.audit.schemas import EventView
from trimtab.audit.tables import Event
from trimtab.breakers import watching
from trimtab.dashboard.rendering import pages, render
from trimtab.dashboard.visitor import Visitor
from trimtab.datasets.service import suspected_splits
from trimtab.portfolios.tables import MandateVersion, Portfolio
from trimtab.proposals.lifecycle import lapse_outdated
from trimtab.proposals.schemas import ProposalSummary
from trimtab.proposals.tables import Proposal
from trimtab.registry.schemas import ModelSummary
from trimtab.registry.tables import Model
from trimtab.web import Db, Name, Paged, where_given
from trimtab_models.market.mandate import Mandate

router = pages()


@router.get("/")
def queue(request: Request, _: Visitor, database: Db) -> Response:
    watching.catch_up_all(database)
    lapse_outdated(database)
    with database.read() as session:

        def in_state(table: type[Proposal | Model], state: str) -> list[Any]:
            return list(session.scalars(select(table).filter_by(state=state).order_by(table.id)))

        pending, approved = in_state(Proposal, "pending"), in_state(Proposal, "approved")
        return render(
            request,
            "queue.html",
            models=in_state(Model, "pending"),
            portfolios=portfolios_by_id(session),
            pending=pending,
            approved=approved,
            splits=suspected_splits(session),
            trips=session.scalars(watching.in_force()).all(),
        )


@router.get("/proposals")
def proposals(request: Request, _: Visitor, database: Db, paging: Paged) -> Response:
    lapse_outdated(database)
    with database.read() as session:
        page = paging.of(session, select(Proposal), Proposal.id, ProposalSummary.model_validate)
        return render(request, "proposals.html", page=page, portfolios=portfolios_by_id(session))


@router.get("/models")
def models(request: Request, _: Visitor, database: Db, paging: Paged) -> Response:
    with database.read() as session:
        page = paging.of(session, select(Model), Model.id, ModelSummary.model_validate)
        return render(request, "models.html", page=page, portfolios=portfolios_by_id(session))


@router.get("/log")
def log(request: Request, _: Visitor, database: Db, paging: Paged, subject: Name | None = None) -> Response:
    with database.read() as session:
        page = paging.of(session, where_given(select(Event), subject=subject), Event.seq, EventView.of)
    return render(request, "log.html", page=page, subject=subject)


def portfolios_by_id(session: Session) -> dict[str, Row[str, str, Mandate]]:
    """Each one's name and mandate, by id."""
    current = (MandateVersion.portfolio_id == Portfolio.id) & (MandateVersion.version == Portfolio.mandate_version)
    rows = session.execute(select(Portfolio.id, Portfolio.name, MandateVersion.mandate).join(MandateVersion, current))
    return {row.id: row for row in rows}
