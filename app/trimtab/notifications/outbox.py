"""Turns the log's entries into deliveries, and keeps track of each attempt.

An entry commits with its change, and entries become visible in the order of their numbers. So a subscription that
follows the log misses nothing that was committed and hears of nothing that was not, at no cost to any request.
"""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import Select, false, func, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.audit.tables import Event
from trimtab.auth.tables import User
from trimtab.db import Database, fetch, shared_time, take_turn
from trimtab.notifications.notices import ANNOUNCED
from trimtab.notifications.schemas import DeliveryState
from trimtab.notifications.tables import MOVES, Delivery, Subscription
from trimtab.states import require_move

PAUSES = [timedelta(seconds=seconds) for seconds in (5, 30, 120, 600, 1800, 3600, 7200, 18000, 36000, 50400, 86400)]
"""After each failed attempt. The one after the last pause is the final one."""


def lock(session: Session) -> None:
    """Taken by whatever changes a subscription or a delivery. Nothing is sent while it is held."""
    take_turn(session, "outbox")


def fill(database: Database) -> None:
    """Add a delivery for each new entry and each subscription that wants it."""
    with database.read() as session:
        if not session.scalar(_news(session).limit(1)):
            return
    with database.write() as session:
        lock(session)
        news = session.execute(_news(session).add_columns(Event.action, Event.subject).limit(500)).all()
        for subscription in session.scalars(select(Subscription).filter_by(active=True)).all():
            listens = is_heard(session, subscription)
            for seq, action, subject in news:
                if seq > subscription.seen:
                    subscription.seen = seq
                    if listens and (kind := ANNOUNCED[action][0]) in subscription.events:
                        add(session, subscription, kind, subject, seq)


def add(session: Session, subscription: Subscription, event: str, subject: str, seq: int | None = None) -> Delivery:
    now = shared_time(session)
    about = {"subscription_id": subscription.id, "event": event, "subject": subject, "seq": seq}
    delivery = Delivery(id=clock.new_id("msg"), state="waiting", attempts=0, created_at=now, due_at=now, **about)
    session.add(delivery)
    return delivery


def is_heard(session: Session, subscription: Subscription) -> bool:
    """Someone who has been shut out gets no more e-mail."""
    return subscription.active and (not subscription.user_name or fetch(session, User, subscription.user_name).active)


def claim(database: Database, *, busy: Collection[str], emails: int, lease: timedelta) -> list[Delivery]:
    """Take the oldest due delivery of each subscription that is not busy, with at most so many e-mails."""

    def due(session: Session) -> list[str]:
        oldest = func.min(Delivery.id)
        query = select(oldest, Subscription.user_name).join_from(Delivery, Subscription).group_by(Subscription.id)
        query = query.where(Delivery.state == "waiting", Delivery.due_at <= shared_time(session))
        rows = session.execute(query.where(Subscription.id.not_in(busy)).order_by(oldest)).all()
        return [key for key, user in rows if not user] + [key for key, user in rows if user][:emails]

    with database.read() as session:
        if not due(session):
            return []
    with database.write() as session:
        lock(session)
        taken = [fetch(session, Delivery, key) for key in due(session)]
        for delivery in taken:
            if is_heard(session, fetch(session, Subscription, delivery.subscription_id)):
                delivery.attempts, delivery.due_at = delivery.attempts + 1, shared_time(session) + lease
            else:
                move(session, delivery, "dropped")
        return [delivery for delivery in taken if delivery.state == "waiting"]


def settle(database: Database, attempt: Delivery, error: str | None) -> None:
    """Record how an attempt went. A late failure is ignored once another attempt has begun."""
    with database.write() as session:
        lock(session)
        # A restore, or a failover to a standby that lagged, may have taken it away.
        if not (delivery := session.get(Delivery, attempt.id)):
            return
        if delivery.state == "delivered" or (
            error and (delivery.state, delivery.attempts) != ("waiting", attempt.attempts)
        ):
            return
        delivery.error, now = error, shared_time(session)
        if error is None:
            delivery.delivered_at = now
            move(session, delivery, "delivered")
        elif delivery.seq and delivery.attempts <= len(PAUSES):
            delivery.due_at = now + PAUSES[delivery.attempts - 1]
        else:
            move(session, delivery, "failed")


def move(session: Session, delivery: Delivery, to: str, actor: str = audit.SYSTEM) -> None:
    require_move(MOVES, f"delivery {delivery.id}", delivery.state, to)
    delivery.state = to
    facts = {"delivery_id": delivery.id, "event": delivery.event, "seq": delivery.seq, "attempts": delivery.attempts}
    action = "retried" if to == "waiting" else to
    audit.record(session, actor, f"notification.{action}", delivery.subscription_id, **facts)


def count(session: Session, state: DeliveryState) -> int:
    return session.scalar(select(func.count()).select_from(Delivery).filter_by(state=state)) or 0


def oldest_undelivered_seconds(session: Session) -> float:
    """The age of the oldest message that is still to be sent, in the outbox or not yet. Zero if there is none."""
    times = [
        session.scalar(select(func.min(Delivery.created_at)).filter_by(state="waiting")),
        session.scalar(_news(session).with_only_columns(Event.time).limit(1)),
    ]
    now = shared_time(session)
    return max([0, *((now - time).total_seconds() for time in times if time)])


def _news(session: Session) -> Select[int]:
    seen = session.scalar(select(func.min(Subscription.seen)).filter_by(active=True))
    unseen = false() if seen is None else Event.seq > seen
    return select(Event.seq).where(unseen, Event.action.in_(ANNOUNCED)).order_by(Event.seq)
