from typing import Annotated

from fastapi import APIRouter, Form
from sqlalchemy import select

from trimtab.auth.dependencies import Anyone, Manager
from trimtab.db import fetch
from trimtab.idempotency import Once
from trimtab.portfolios import service
from trimtab.portfolios.schemas import GroupsView, HoldingsView, MandateChange, MandateView, NewPortfolio, PortfolioView
from trimtab.portfolios.tables import Holdings, MandateVersion, Portfolio
from trimtab.uploads import Uploaded
from trimtab.web import Db, Page, Paged, Reason
from trimtab_models.market.groups import with_groups
from trimtab_models.market.mandate import Mandate

router = APIRouter(prefix="/v1/portfolios", tags=["portfolios"])


@router.post("", status_code=201)
def open_portfolio(request: NewPortfolio, user: Manager, once: Once) -> PortfolioView:
    """Open a portfolio on a dataset, with its present cash and positions."""
    return once(
        request, PortfolioView, lambda session: service.open_portfolio(session, actor=user.name, request=request)
    )


@router.get("")
def list_portfolios(_: Anyone, database: Db, paging: Paged) -> Page[PortfolioView]:
    with database.read() as session:
        return paging.of(session, select(Portfolio), Portfolio.id, lambda portfolio: service.view(session, portfolio))


@router.get("/{portfolio_id}")
def get_portfolio(portfolio_id: str, _: Anyone, database: Db) -> PortfolioView:
    with database.read() as session:
        return service.view(session, fetch(session, Portfolio, portfolio_id))


@router.get("/{portfolio_id}/holdings")
def list_holdings(portfolio_id: str, _: Anyone, database: Db, paging: Paged) -> Page[HoldingsView]:
    """Every version of the holdings, the latest first."""
    with database.read() as session:
        query = select(Holdings).filter_by(portfolio_id=fetch(session, Portfolio, portfolio_id).id)
        return paging.of(session, query, Holdings.version, HoldingsView.model_validate)


@router.get("/{portfolio_id}/mandates")
def list_mandates(portfolio_id: str, _: Anyone, database: Db, paging: Paged) -> Page[MandateView]:
    """Every version of the mandate, the latest first."""
    with database.read() as session:
        query = select(MandateVersion).filter_by(portfolio_id=fetch(session, Portfolio, portfolio_id).id)
        return paging.of(session, query, MandateVersion.version, MandateView.model_validate)


@router.post("/{portfolio_id}/mandate")
def change_mandate(portfolio_id: str, change: MandateChange, user: Anyone, database: Db) -> PortfolioView:
    """Risk officers only. A pending proposal lapses."""
    return service.change_mandate(database, user=user, portfolio_id=portfolio_id, change=change)


@router.post("/{portfolio_id}/mandate/groups")
def change_groups(
    portfolio_id: str, reason: Annotated[Reason, Form()], user: Anyone, upload: Uploaded, database: Db
) -> GroupsView:
    """Risk officers only. Add or replace groups from a table of symbols and their labels."""
    with database.read() as session:
        portfolio = fetch(session, Portfolio, portfolio_id)
        mandate, symbols = service.mandate_of(session, portfolio), service.holdable(session, portfolio)
    mandate, notes = with_groups(mandate, upload.only_file, symbols, upload.hints)
    change = MandateChange(mandate=Mandate(groups=mandate.groups), reason=reason, version=portfolio.mandate_version)
    changed = service.change_mandate(database, user=user, portfolio_id=portfolio_id, change=change)
    return GroupsView(mandate=changed.mandate, notes=notes)
