"""An admin's page of webhooks, and of the messages that were sent."""

from trimtab.dashboard.inputs import Address, Choices, any_of
from trimtab.dashboard.pages.account import KINDS
from trimtab.dashboard.screens import ADMIN, Context, Done, Post, Visit, screen
from trimtab.notifications import routes
from trimtab.notifications.schemas import DeliveryState, NewWebhook
from trimtab.web import Paging


@screen("/webhooks", "webhooks.html", any_of("state", "Messages that are", DeliveryState), roles=ADMIN)
def webhooks(visit: Visit) -> Context:
    found = routes.list_webhooks(visit.user, visit.database, Paging(limit=1000)).items
    return {
        "webhooks": found,
        "urls": {each.id: each.url for each in found},
        "page": routes.list_deliveries(visit.user, visit.database, visit.paging, **visit.filter.values()),
        "allowed": visit.settings.webhook_targets,
        "events": list(KINDS),
    }


@webhooks.action(ADMIN, Address("url", "URL", required=True), Choices("events", "Events", options=KINDS, required=True))
def add(post: Post) -> Context:
    return {"added": routes.add_webhook(post.form.body(NewWebhook), post.user, post.database, post.settings)}


@webhooks.action(ADMIN)
def try_out(post: Post) -> Done:
    routes.try_webhook(post.item, post.user, post.database)
    return Done("A test message is on its way.")


@webhooks.action(ADMIN)
def remove(post: Post) -> Done:
    routes.remove_webhook(post.item, post.user, post.database)
    return Done("The webhook is removed.")


@webhooks.action(ADMIN)
def retry(post: Post) -> Done:
    routes.retry_delivery(post.item, post.user, post.database)
    return Done("The message is being tried again.")
