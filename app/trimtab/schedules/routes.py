from functools import partial

from fastapi import APIRouter

from trimtab.auth.dependencies import Anyone, Manager
from trimtab.db import fetch
from trimtab.errors import NotFoundError
from trimtab.idempotency import Once
from trimtab.portfolios.tables import Portfolio
from trimtab.schedules import service
from trimtab.schedules.schemas import NewSchedule, ScheduleView
from trimtab.schedules.tables import Schedule
from trimtab.web import Db

router = APIRouter(prefix="/v1/portfolios/{portfolio_id}/schedule", tags=["schedules"])


@router.post("")
def set_schedule(portfolio_id: str, request: NewSchedule, user: Manager, once: Once) -> ScheduleView:
    """Have proposals made as prices arrive. Whoever sets it counts as their requester."""
    change = partial(service.set_schedule, actor=user.name, portfolio_id=portfolio_id, request=request)
    return once(request, ScheduleView, change)


@router.get("")
def get_schedule(portfolio_id: str, _: Anyone, database: Db) -> ScheduleView:
    """404 if none was ever set."""
    with database.read() as session:
        if schedule := session.get(Schedule, fetch(session, Portfolio, portfolio_id).id):
            return ScheduleView.model_validate(schedule)
    raise NotFoundError("this portfolio has no schedule")
