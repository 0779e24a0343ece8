"""A person who stands in for a risk officer, for a limited time."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.locking import changing, lock
from trimtab.auth.roles import Role
from trimtab.auth.schemas import DeputyView, NewDeputy
from trimtab.auth.tables import IN_FORCE, Deputy, User
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError, ForbiddenError
from trimtab.web import Page, Paging

MARGIN = timedelta(hours=1)
"""A request that a deputy began in time may commit after their time is up, and replicas' clocks differ."""


def name_deputy(database: Database, *, user: User, request: NewDeputy) -> DeputyView:
    """An officer has one deputy at a time, and a deputy stands in for one officer."""
    with changing(database, user, "name_deputy", request.deputy) as session:
        if Role.RISK_OFFICER not in user.own_roles:
            raise ForbiddenError("only a risk_officer names a deputy, and a deputy names none")
        _require_eligible(lock(session, request.deputy))
        if other := session.scalar(select(Deputy.deputy).filter_by(officer=user.name).where(IN_FORCE)):
            raise ConflictError(f"{other} is your deputy: end that first")
        now = clock.now()
        row = Deputy(id=clock.new_id("dep"), officer=user.name, deputy=request.deputy, reason=request.reason)
        row.named_at, row.ends_at = now, now + timedelta(days=request.days)
        session.add(row)
        facts = {"id": row.id, "officer": row.officer, "ends_at": row.ends_at, "reason": row.reason}
        audit.record(session, user.name, "deputy.named", row.deputy, **facts)
        return DeputyView.model_validate(row)


def end_deputy(database: Database, *, user: User, deputy_id: str, reason: str) -> DeputyView:
    """By the officer, the deputy or an admin."""
    with changing(database, user, "end_deputy", deputy_id) as session:
        row = fetch(session, Deputy, deputy_id)
        if user.name not in (row.officer, row.deputy) and Role.ADMIN not in user.roles:
            raise ForbiddenError(f"only {row.officer}, {row.deputy} or an admin can end this")
        if not row.in_force:
            raise ConflictError(f"{row.deputy}'s time as deputy has already ended")
        _end(session, row, user.name, reason)
        return DeputyView.model_validate(row)


def list_deputies(session: Session, *, paging: Paging, in_force: bool = False) -> Page[DeputyView]:
    """Newest first."""
    query = select(Deputy).where(IN_FORCE) if in_force else select(Deputy)
    return paging.of(session, query, Deputy.id, DeputyView.model_validate)


def relieve(session: Session, *, actor: str, name: str, reason: str) -> User:
    """The operator's way to end it, by the name of either person."""
    user = lock(session, name)
    if not end_all(session, user, actor, reason):
        raise ConflictError(f"{name} neither has nor is a deputy")
    return user


def end_all(session: Session, user: User, actor: str, reason: str) -> bool:
    """Those in which the user is the officer or the deputy. Tells whether there was any."""
    involved = (Deputy.officer == user.name) | (Deputy.deputy == user.name)
    rows = session.scalars(select(Deputy).where(involved, IN_FORCE)).all()
    for row in rows:
        _end(session, row, actor, reason)
    session.expire(user, ["deputy_of"])
    return bool(rows)


def officers_of(session: Session, name: str, at: datetime) -> set[str]:
    """For whom this person may have been acting at that time."""
    then = (Deputy.named_at < at + MARGIN) & (Deputy.ends_at > at - MARGIN)
    return set(session.scalars(select(Deputy.officer).filter_by(deputy=name).where(then)))


def _require_eligible(person: User) -> None:
    if person.kind == "service":
        raise ForbiddenError(f"{person.name} is a service, and a service never approves")
    if Role.ADMIN in person.roles:
        raise ForbiddenError(f"{person.name} is an admin, whom only the operator can let approve")
    if not (person.active and person.roles):
        raise ConflictError(f"{person.name} is disabled, or has no role")
    if Role.RISK_OFFICER in person.roles:
        raise ConflictError(f"{person.name} is already {'a deputy' if person.deputy_of else 'a risk officer'}")
    require_own_credentials(person)


def require_own_credentials(person: User) -> None:
    if person.issued_by:
        raise ConflictError(
            f"{person.issued_by} has seen the credentials of {person.name}: "
            "the operator must first replace them, with trimtab user reset"
        )


def _end(session: Session, row: Deputy, actor: str, reason: str) -> None:
    row.ends_at, row.ended_by = clock.now(), actor
    audit.record(session, actor, "deputy.ended", row.deputy, id=row.id, officer=row.officer, reason=reason)
