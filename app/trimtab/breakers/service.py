"""What a risk officer does with the breakers. Each first judges the prices that have already arrived."""

from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role
from trimtab.auth.tables import User
from trimtab.breakers import watching
from trimtab.breakers.schemas import BreakersView, LimitChange, TripView
from trimtab.breakers.tables import Trip, Watch
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.portfolios import service as portfolios
from trimtab.registry import service as registry
from trimtab_models.errors import InputError


def change_limits(database: Database, *, user: User, portfolio_id: str, change: LimitChange) -> BreakersView:
    """A limit that the portfolio is already beyond trips at once. No change of limits ends a trip."""
    limits = change.model_dump(exclude_unset=True, exclude={"reason"})
    facts = {"limits": limits, "reason": change.reason}
    with audit.attempt(database, user.name, "breaker.refused", portfolio_id, tried="limits", **facts) as session:
        portfolio = portfolios.lock(session, portfolio_id)
        require_role(user, Role.RISK_OFFICER)
        if not limits:
            raise InputError("name max_drawdown, max_lag or both")
        watch = watching.follow_now(session, portfolio)
        before = {name: getattr(watch, name) for name in limits}
        for name, limit in limits.items():
            setattr(watch, name, limit)
        audit.record(session, user.name, "breaker.limits_changed", portfolio.id, before=before, **facts)
        if model_id := _serving(session, portfolio.id):
            watching.judge(session, portfolio, watch, model_id, watching.standings(session, watch)[-1:])
        return view(session, watch)


def reset(database: Database, *, user: User, trip_id: str, reason: str) -> TripView:
    """Give the portfolio back to its model. The peaks start again from the latest close."""
    with database.read() as session:
        portfolio_id = fetch(session, Trip, trip_id).portfolio_id
    facts = {"trip_id": trip_id, "reason": reason}
    with audit.attempt(database, user.name, "breaker.refused", portfolio_id, tried="reset", **facts) as session:
        portfolio = portfolios.lock(session, portfolio_id)
        require_role(user, Role.RISK_OFFICER)
        if (trip := fetch(session, Trip, trip_id)).reset_at:
            raise ConflictError(f"{trip.reset_by} has already reset this trip")
        watch = watching.follow_now(session, portfolio)
        standing = watching.standings(session, watch)[-1]
        watching.restart_peaks(session, watch)
        trip.reset_by, trip.reset_at, trip.reset_reason = user.name, clock.now(), reason
        audit.record(session, user.name, "breaker.reset", portfolio.id, **facts, **standing._asdict())
        return TripView.model_validate(trip)


def view(session: Session, watch: Watch) -> BreakersView:
    standing, trip = watching.standings(session, watch)[-1], watching.trip_in_force(session, watch.portfolio_id)
    return BreakersView(
        max_drawdown=watch.max_drawdown,
        max_lag=watch.max_lag,
        watching=bool(_serving(session, watch.portfolio_id)),
        peaks_from=watch.peaks_from,
        drawdown=standing.drawdown,
        lag=standing.lag,
        trip=TripView.model_validate(trip) if trip else None,
    )


def _serving(session: Session, portfolio_id: str) -> str | None:
    appointment = registry.appointment(session, portfolio_id)
    return appointment.model_id if appointment else None
