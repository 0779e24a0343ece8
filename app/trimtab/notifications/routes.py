from fastapi import APIRouter

from trimtab.auth.dependencies import Admin, Anyone
from trimtab.notifications import service
from trimtab.notifications.schemas import (
    AddedWebhook,
    DeliveryState,
    DeliveryView,
    EmailChoice,
    EmailView,
    NewWebhook,
    WebhookView,
)
from trimtab.web import Config, Db, Name, Page, Paged

router = APIRouter(prefix="/v1", tags=["notifications"])


@router.post("/webhooks", status_code=201)
def add_webhook(request: NewWebhook, admin: Admin, database: Db, settings: Config) -> AddedWebhook:
    """Admins only. The secret is shown once. A URL can be added once, so a retry is a 409."""
    return service.add_webhook(database, settings, user=admin, request=request)


@router.get("/webhooks")
def list_webhooks(admin: Admin, database: Db, paging: Paged) -> Page[WebhookView]:
    """Admins only."""
    return service.list_webhooks(database, user=admin, paging=paging)


@router.post("/webhooks/{webhook_id}/remove")
def remove_webhook(webhook_id: str, admin: Admin, database: Db) -> WebhookView:
    """Admins only. Its secret is erased, and its unsent messages are dropped."""
    return service.remove_webhook(database, user=admin, webhook_id=webhook_id)


@router.post("/webhooks/{webhook_id}/test", status_code=202)
def try_webhook(webhook_id: str, admin: Admin, database: Db) -> DeliveryView:
    """Admins only. Queues a message of the type `test`, which is tried once."""
    return service.try_webhook(database, user=admin, webhook_id=webhook_id)


@router.get("/deliveries")
def list_deliveries(
    admin: Admin, database: Db, paging: Paged, subscription_id: Name | None = None, state: DeliveryState | None = None
) -> Page[DeliveryView]:
    """Admins only. Of webhooks and e-mail, newest first."""
    return service.list_deliveries(database, user=admin, paging=paging, subscription_id=subscription_id, state=state)


@router.post("/deliveries/{delivery_id}/retry", status_code=202)
def retry_delivery(delivery_id: str, admin: Admin, database: Db) -> DeliveryView:
    """Admins only. Tries a waiting or failed delivery now."""
    return service.retry_delivery(database, user=admin, delivery_id=delivery_id)


@router.get("/me/email")
def get_email(user: Anyone, database: Db, settings: Config) -> EmailView:
    """Your own address and events, and what was last sent there."""
    return service.email_of(database, settings, user=user)


@router.post("/me/email")
def set_email(choice: EmailChoice, user: Anyone, database: Db, settings: Config) -> EmailView:
    """Choose where you are told of which events."""
    return service.set_email(database, settings, user=user, choice=choice)


@router.post("/me/email/test", status_code=202)
def try_email(user: Anyone, database: Db) -> DeliveryView:
    """Queues a test e-mail to you, which is tried once."""
    return service.try_email(database, user=user)
