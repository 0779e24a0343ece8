"""Halts and resumes trading.

A halt waits for the approvals and releases under way, and those that follow wait for it. So once a halt has been
answered, no order leaves.
"""

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role
from trimtab.auth.tables import User
from trimtab.db import Database, fetch, take_turn
from trimtab.errors import ConflictError
from trimtab.halts.schemas import HaltView, NewHalt
from trimtab.halts.tables import Halt
from trimtab.portfolios.tables import Portfolio

LOCK = "halts"
EVERYTHING = "all"
"""The log's subject for a halt of all portfolios."""


def halt(database: Database, *, user: User, request: NewHalt) -> HaltView:
    """Any manager or officer may. Halting what is already halted is logged, and gives the halt in force."""
    subject = request.portfolio_id or EVERYTHING
    with audit.attempt(database, user.name, "halt.refused", subject, tried="halt", reason=request.reason) as session:
        if request.portfolio_id:
            fetch(session, Portfolio, request.portfolio_id)
        require_role(user, Role.MANAGER, Role.RISK_OFFICER)
        take_turn(session, LOCK)
        standing = session.scalar(in_force().filter_by(portfolio_id=request.portfolio_id))
        made = standing or Halt(
            id=clock.new_id("halt"),
            number=latest_number(session) + 1,
            halted_by=user.name,
            halted_at=clock.now(),
            **dict(request),
        )
        session.add(made)
        action = "halt.repeated" if standing else "halt.started"
        audit.record(session, user.name, action, subject, halt_id=made.id, reason=request.reason)
        return HaltView.model_validate(made)


def resume(database: Database, *, user: User, halt_id: str, reason: str) -> HaltView:
    """Risk officers only. Any other halt that covers a portfolio stays in force."""
    with database.read() as session:
        subject = fetch(session, Halt, halt_id).portfolio_id or EVERYTHING
    with audit.attempt(database, user.name, "halt.refused", subject, tried="resume", reason=reason) as session:
        require_role(user, Role.RISK_OFFICER)
        take_turn(session, LOCK)
        if (ended := fetch(session, Halt, halt_id)).resumed_at:
            raise ConflictError(f"{ended.resumed_by} has already ended this halt")
        ended.resumed_by, ended.resumed_at, ended.resume_reason = user.name, clock.now(), reason
        audit.record(session, user.name, "halt.ended", subject, halt_id=ended.id, reason=reason)
        return HaltView.model_validate(ended)


def require_trading(session: Session, portfolio_id: str) -> None:
    """Refuse if the portfolio is halted. If it is not, it cannot be until the transaction ends."""
    take_turn(session, LOCK, shared=True)
    if found := session.scalar(in_force().where(covers(portfolio_id))):
        raise ConflictError(f"trading was halted by {found.halted_by}, until a risk officer resumes it: {found.reason}")


def in_force() -> Select[Halt]:
    return select(Halt).filter_by(resumed_at=None)


def covers(portfolio_id: str | InstrumentedAttribute[str]) -> ColumnElement[bool]:
    return Halt.portfolio_id.is_(None) | (Halt.portfolio_id == portfolio_id)


def latest_number(session: Session) -> int:
    return session.scalar(select(func.max(Halt.number))) or 0
