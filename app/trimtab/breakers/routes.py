from fastapi import APIRouter
from sqlalchemy import select

from trimtab.auth.dependencies import Anyone
from trimtab.breakers import service, watching
from trimtab.breakers.schemas import BreakersView, LimitChange, TripView
from trimtab.breakers.tables import Trip, Watch
from trimtab.web import Db, Name, Page, Paged, Reasoned, where_given

router = APIRouter(prefix="/v1", tags=["breakers"])


@router.get("/portfolios/{portfolio_id}/breakers")
def get_breakers(portfolio_id: str, _: Anyone, database: Db) -> BreakersView:
    """The limits, where the portfolio stands on its latest prices, and the trip in force."""
    watching.catch_up(database, portfolio_id)
    with database.read() as session:
        return service.view(session, session.get_one(Watch, portfolio_id))


@router.post("/portfolios/{portfolio_id}/breakers")
def change_breaker_limits(portfolio_id: str, change: LimitChange, user: Anyone, database: Db) -> BreakersView:
    """Risk officers only. A limit that the portfolio is already beyond trips at once."""
    return service.change_limits(database, user=user, portfolio_id=portfolio_id, change=change)


@router.get("/trips")
def list_trips(
    _: Anyone, database: Db, paging: Paged, portfolio_id: Name | None = None, in_force: bool = False
) -> Page[TripView]:
    watching.catch_up_all(database)
    with database.read() as session:
        query = where_given(watching.in_force() if in_force else select(Trip), portfolio_id=portfolio_id)
        return paging.of(session, query, Trip.id, TripView.model_validate)


@router.post("/trips/{trip_id}/reset")
def reset_trip(trip_id: str, request: Reasoned, user: Anyone, database: Db) -> TripView:
    """Risk officers only. The model proposes again, and the peaks start from the latest close."""
    return service.reset(database, user=user, trip_id=trip_id, reason=request.reason)
