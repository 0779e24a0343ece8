"""Who is told what. Admins keep the webhooks, and each person their own e-mail."""

import secrets
from base64 import b64encode

from pydantic import HttpUrl
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.audit.tables import Event
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role
from trimtab.auth.tables import User
from trimtab.db import Database, fetch, shared_time
from trimtab.errors import ConflictError, NotFoundError
from trimtab.notifications import mail, outbox, sealing, webhooks
from trimtab.notifications.schemas import (
    EVENTS,
    AddedWebhook,
    DeliveryState,
    DeliveryView,
    EmailChoice,
    EmailView,
    NewWebhook,
    WebhookView,
)
from trimtab.notifications.tables import Delivery, Subscription
from trimtab.settings import Settings
from trimtab.web import Page, Paging, where_given

WEBHOOKS = select(Subscription).filter_by(user_name=None, active=True)


def add_webhook(database: Database, settings: Settings, *, user: User, request: NewWebhook) -> AddedWebhook:
    """It hears of what happens from now on."""
    origin, secret = webhooks.origin_of(request.url), f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
    with audit.attempt(database, user.name, "webhook.refused", "webhooks", origin=origin) as session:
        require_role(user, Role.ADMIN)
        webhooks.require_allowed(settings, request.url)
        outbox.lock(session)
        if same := session.scalar(WEBHOOKS.filter_by(target=str(request.url))):
            raise ConflictError(f"webhook {same.id} already has this URL: remove it first")
        sealed = sealing.seal(settings, secret)
        webhook = Subscription(id=clock.new_id("hook"), secret=sealed, created_by=user.name, created_at=clock.now())
        _subscribe(session, webhook, str(request.url), list(request.events))
        audit.record(session, user.name, "webhook.added", webhook.id, origin=origin, events=request.events)
        return AddedWebhook(secret=secret, **dict(WebhookView.model_validate(webhook)))


def list_webhooks(database: Database, *, user: User, paging: Paging) -> Page[WebhookView]:
    require_role(user, Role.ADMIN)
    with database.read() as session:
        return paging.of(session, WEBHOOKS, Subscription.id, WebhookView.model_validate)


def remove_webhook(database: Database, *, user: User, webhook_id: str) -> WebhookView:
    with database.write() as session:
        webhook = _webhook(session, user, webhook_id)
        audit.record(
            session, user.name, "webhook.removed", webhook.id, origin=webhooks.origin_of(HttpUrl(webhook.target))
        )
        _end(session, webhook, user)
        return WebhookView.model_validate(webhook)


def try_webhook(database: Database, *, user: User, webhook_id: str) -> DeliveryView:
    with database.write() as session:
        return _try(session, _webhook(session, user, webhook_id), user)


def list_deliveries(
    database: Database,
    *,
    user: User,
    paging: Paging,
    subscription_id: str | None = None,
    state: DeliveryState | None = None,
) -> Page[DeliveryView]:
    """Of webhooks and e-mail, newest first."""
    require_role(user, Role.ADMIN)
    with database.read() as session:
        query = where_given(select(Delivery), subscription_id=subscription_id, state=state)
        return paging.of(session, query, Delivery.id, DeliveryView.model_validate)


def retry_delivery(database: Database, *, user: User, delivery_id: str) -> DeliveryView:
    """Try a waiting or failed delivery now, under the same id."""
    require_role(user, Role.ADMIN)
    with database.write() as session:
        outbox.lock(session)
        delivery = fetch(session, Delivery, delivery_id)
        outbox.move(session, delivery, "waiting", user.name)
        delivery.due_at = shared_time(session)
        return DeliveryView.model_validate(delivery)


def email_of(database: Database, settings: Settings, *, user: User) -> EmailView:
    with database.read() as session:
        return _email_view(session, settings, _email(session, user))


def set_email(database: Database, settings: Settings, *, user: User, choice: EmailChoice) -> EmailView:
    """Messages that are still waiting go to the new address."""
    with database.write() as session:
        outbox.lock(session)
        email = _email(session, user)
        audit.record(session, user.name, "email.set", user.name, **dict(choice))
        if choice.address:
            mail.require_server(settings)
            email = email or Subscription(
                id=clock.new_id("mail"), user_name=user.name, created_by=user.name, created_at=clock.now()
            )
            _subscribe(session, email, choice.address, list(choice.events))
        elif email:
            _end(session, email, user)
        return _email_view(session, settings, email)


def try_email(database: Database, *, user: User) -> DeliveryView:
    with database.write() as session:
        outbox.lock(session)
        if not ((email := _email(session, user)) and email.active):
            raise ConflictError("set your e-mail address first")
        return _try(session, email, user)


def _webhook(session: Session, user: User, webhook_id: str) -> Subscription:
    require_role(user, Role.ADMIN)
    outbox.lock(session)
    if webhook_id.isprintable() and (webhook := session.scalar(WEBHOOKS.filter_by(id=webhook_id))):
        return webhook
    raise NotFoundError(f"there is no webhook {webhook_id!r:.80}")


def _email(session: Session, user: User) -> Subscription | None:
    return session.scalar(select(Subscription).filter_by(user_name=user.name))


def _email_view(session: Session, settings: Settings, email: Subscription | None) -> EmailView:
    latest = select(Delivery).filter_by(subscription_id=email.id if email else "").order_by(Delivery.id.desc())
    return EmailView(
        address=email.target if email and email.active else None,
        events=email.events if email else EVENTS,
        available=bool(settings.smtp_host),
        latest=session.scalars(latest.limit(10)).all(),
    )


def _subscribe(session: Session, subscription: Subscription, target: str, events: list[str]) -> None:
    if not subscription.active:
        subscription.seen = session.scalar(select(func.max(Event.seq))) or 0
    subscription.target, subscription.events, subscription.active = target, events, True
    session.add(subscription)


def _end(session: Session, subscription: Subscription, user: User) -> None:
    subscription.active, subscription.secret = False, None
    unsent = (
        select(Delivery).filter_by(subscription_id=subscription.id).where(Delivery.state.in_(("waiting", "failed")))
    )
    for delivery in session.scalars(unsent).all():
        outbox.move(session, delivery, "dropped", user.name)


def _try(session: Session, subscription: Subscription, user: User) -> DeliveryView:
    """Queue a test, which gets one attempt."""
    delivery = outbox.add(session, subscription, "test", subscription.id)
    audit.record(session, user.name, "notification.tested", subscription.id, delivery_id=delivery.id)
    return DeliveryView.model_validate(delivery)
