"""Keeps a restored database from trading twice or letting anyone back in. It cannot know what followed its backup."""

from datetime import datetime

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.audit.tables import Event
from trimtab.auth.service import disable_user
from trimtab.auth.tables import User
from trimtab.halts import service as halts
from trimtab.halts.tables import Halt
from trimtab.notifications import outbox
from trimtab.notifications.tables import Delivery, Subscription
from trimtab.proposals.tables import Proposal


def bring_to_standstill(session: Session, *, actor: str, taken_at: datetime) -> tuple[str, list[str]]:
    """Halt all trading, which lapses what is pending, and withhold approved orders for good. Gives their ids."""
    now = clock.now()
    _drop_old_news(session, actor)
    reason = (
        f"The database was restored from a backup of {taken_at:%Y-%m-%d %H:%M} UTC, and knows of nothing since. "
        "Check open orders, holdings, mandates and models against the broker's and your own records before resuming."
    )
    halt = Halt(
        id=clock.new_id("halt"), number=halts.latest_number(session) + 1, reason=reason, halted_by=actor, halted_at=now
    )
    session.add(halt)
    audit.record(session, actor, "halt.started", halts.EVERYTHING, halt_id=halt.id, reason=reason)
    approved = session.scalars(select(Proposal).filter_by(state="approved").order_by(Proposal.id)).all()
    for proposal in approved:
        audit.record(session, actor, "orders.withheld", proposal.id, released_at=proposal.released_at, reason=reason)
        # They may be with the broker: fills are still taken, and cancelling needs the broker's confirmation.
        proposal.expires_at, proposal.released_at = min(proposal.expires_at, now), proposal.released_at or now
    return halt.id, [proposal.id for proposal in approved]


def shut_everyone_out(session: Session, *, actor: str) -> list[str]:
    """Any account, password, token or deputy's term may have been ended since. Gives those who were active."""
    active = list(session.scalars(select(User.name).where(User.active).order_by(User.name)))
    for name in active:
        disable_user(session, actor=actor, name=name)
    session.execute(update(User).values(password_hash=""))
    return active


def _drop_old_news(session: Session, actor: str) -> None:
    """It may have been sent since, and an order system may act on an approval. The halt is the next that they hear."""
    for delivery in session.scalars(select(Delivery).where(Delivery.state.in_(("waiting", "failed")))).all():
        outbox.move(session, delivery, "dropped", actor)
    session.execute(update(Subscription).values(seen=select(func.max(Event.seq)).scalar_subquery()))
