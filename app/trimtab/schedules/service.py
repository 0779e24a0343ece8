from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.portfolios import service as portfolios
from trimtab.schedules.schemas import NewSchedule, ScheduleView
from trimtab.schedules.tables import Schedule


def set_schedule(session: Session, *, actor: str, portfolio_id: str, request: NewSchedule) -> ScheduleView:
    portfolio = portfolios.lock(session, portfolio_id)
    status = "It has yet to look at the prices." if request.rebalance or request.drift_band else "It is off."
    progress = {"status": status, "seen_version": 0, "seen_proposal": "", "look_at": None, "quiet_on": None}
    schedule = Schedule(portfolio_id=portfolio.id, set_by=actor, set_at=clock.now(), **dict(request), **progress)
    audit.record(session, actor, "schedule.set", portfolio.id, **dict(request))
    return ScheduleView.model_validate(session.merge(schedule))
