from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, HttpUrl

from trimtab.audit.checkpoints import Checkpoint
from trimtab.settings.notifications import Address
from trimtab.web import Body, View
from trimtab_models.market.money import Amount

EventKind = Literal["pending", "overdue", "approved", "fallback", "halt"]
EVENTS: tuple[EventKind, ...] = get_args(EventKind)
Events = Annotated[list[EventKind], AfterValidator(lambda chosen: [kind for kind in EVENTS if kind in chosen])]
DeliveryState = Literal["waiting", "delivered", "failed", "dropped"]


class NewWebhook(Body):
    url: HttpUrl = Field(description="The operator must allow it.", examples=["https://oms.example.com/trimtab"])
    events: Events = Field(list(EVENTS), min_length=1)


class WebhookView(View):
    id: str
    url: str = Field(validation_alias="target")
    events: list[EventKind]
    active: bool = Field(description="False once it is removed.")
    created_by: str
    created_at: datetime

    model_config = View.model_config | {"populate_by_name": True}


class AddedWebhook(WebhookView):
    secret: str = Field(description="Verifies its messages. It is shown only now.")


class EmailChoice(Body):
    address: Address | None = Field(description="Null for no e-mail.", examples=["rita@example.com"])
    events: Events = Field(list(EVENTS))


class DeliveryView(View):
    id: str = Field(description="The `webhook-id`, and the start of an e-mail's `Message-ID`, at every attempt.")
    subscription_id: str
    event: EventKind | Literal["test"]
    seq: int | None = Field(description="The log's entry that it announces.")
    subject: str
    state: DeliveryState = Field(description="It is `dropped` if its subscription ended first.")
    attempts: int
    due_at: datetime = Field(description="While it is waiting, when it is next tried.")
    error: str | None = Field(description="Why the last attempt failed.")
    created_at: datetime
    delivered_at: datetime | None


class EmailView(View):
    address: str | None
    events: list[EventKind]
    available: bool = Field(description="Whether the operator has set a mail server.")
    latest: list[DeliveryView] = Field(description="The last ten messages, newest first.")


class ProposalFacts(View):
    id: str
    digest: str
    source: str
    fallback_cause: str | None
    paper: bool
    requested_by: str
    expires_at: datetime
    orders: int = Field(description="How many. The orders themselves leave only by a logged download.")
    traded: Amount
    turnover: float


class Facts(View):
    summary: str
    seq: int | None = None
    action: str | None = None
    actor: str | None = None
    reason: str | None = None
    portfolio_id: str | None = None
    portfolio_name: str | None = None
    proposal: ProposalFacts | None = None
    halt_id: str | None = None
    url: str | None = Field(None, description="Its page in the dashboard.")


class Notice(View):
    """A webhook's body, from which an e-mail is written too."""

    type: EventKind | Literal["test"]
    timestamp: datetime
    data: Facts
    checkpoint: Checkpoint | None = Field(None, description="Null if this host cannot sign.")
