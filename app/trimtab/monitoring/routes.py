from functools import partial

from fastapi import APIRouter

from trimtab.auth.dependencies import Anyone
from trimtab.breakers.watching import catch_up
from trimtab.db import fetch
from trimtab.monitoring import service
from trimtab.monitoring.schemas import Outcome, Tracking
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals.tables import Proposal
from trimtab.web import Db, Page, Paged

router = APIRouter(prefix="/v1/portfolios/{portfolio_id}", tags=["monitoring"])


@router.get("/tracking")
def get_tracking(portfolio_id: str, _: Anyone, database: Db) -> Tracking:
    """The realised value beside an equal-weight shadow and the backtest's band, and the fallback rate."""
    catch_up(database, portfolio_id)
    with database.read() as session:
        return service.tracking(session, fetch(session, Portfolio, portfolio_id))


@router.get("/rejections")
def list_rejections(portfolio_id: str, _: Anyone, database: Db, paging: Paged) -> Page[Outcome]:
    """What each rejected proposal would have returned, beside what was held."""
    catch_up(database, portfolio_id)
    with database.read() as session:
        portfolio = fetch(session, Portfolio, portfolio_id)
        return paging.of(
            session, service.rejected(portfolio), Proposal.id, partial(service.outcome, session, portfolio)
        )
