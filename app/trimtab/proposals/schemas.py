from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from trimtab.audit.checkpoints import Receipt
from trimtab.web import Body, Name, Reason, Reasoned, View
from trimtab_models.market.book import Book, Order, Quote, Side
from trimtab_models.market.case import Case
from trimtab_models.market.checks import Check
from trimtab_models.market.mandate import Mandate, Weight
from trimtab_models.market.money import Amount, NonNegative, Positive
from trimtab_models.market.terms import Terms

ProposalState = Literal["pending", "approved", "rejected", "lapsed", "filled", "cancelled"]
Trigger = Literal["request", "schedule", "drift", "amendment"]
FallbackCause = Literal[
    "no_approved_model",
    "model_unloadable",
    "missing_inputs",
    "missing_signal",
    "inputs_out_of_range",
    "model_error",
    "model_timeout",
    "invalid_output",
    "breaker_tripped",
]


class NewProposal(Body):
    """Empty: a proposal follows from the portfolio's prices, holdings, mandate and model."""


class Approval(Reasoned):
    digest: Name = Field(description="The digest of the proposal as it was seen.")
    override: bool = Field(False, description="Accepts the proposal's `warnings`. Needed if it has any.")


class Amendment(Reasoned):
    digest: Name = Field(description="The digest of the proposal as it was seen.")
    weights: dict[Name, Weight] = Field(
        min_length=1, description="The target weights to change. Cash takes up the rest.", examples=[{"SPY": 0.2}]
    )


class NewComment(Body):
    text: Reason = Field(description="It is logged, and cannot be changed.", examples=["Why so much SPY?"])


class Comment(View):
    author: str
    time: datetime
    text: str


class Rejection(Reasoned):
    digest: Name | None = Field(None, description="Not needed.")
    override: bool = Field(False, description="Not needed.")


class Cancellation(Reasoned):
    broker_confirmed: bool = Field(
        False, description="The broker has pulled the orders. Needed once they are released."
    )


class NewFill(Body):
    symbol: Name = Field(examples=["SPY"])
    side: Side
    quantity: Positive = Field(examples=["40"])
    price: Positive = Field(examples=["512.31"])
    fee: NonNegative = Field(Decimal(0), examples=["2.05"])
    execution_id: Name | None = Field(None, description="The broker's id. A fill that repeats one counts once.")
    traded_on: date | None = Field(None, description="For tracking. By default, the day after the proposal's closes.")


class FillReport(Body):
    fills: list[NewFill]
    final: bool = Field(False, description="Nothing more will be filled.")
    confirmed: bool = Field(False, description="Needed for a price far from its order's, or a very large fee.")

    @model_validator(mode="after")
    def _reports_something(self) -> Self:
        if not self.fills and not self.final:
            raise ValueError("there are no fills, and the report is not final")
        return self


class FillView(View):
    id: str
    execution_id: str | None
    symbol: str
    side: Side
    quantity: Amount
    price: Amount
    fee: Amount
    reported_by: str
    reported_at: datetime
    late: bool = Field(False, description="It was reported after the proposal had been cancelled.")
    slippage: Amount | None = Field(None, description="What its price cost beyond the order's. Null across a split.")


class NumberedOrder(Order):
    id: str = Field(description="Stable, so that an order system can refuse a duplicate.")


class Header(View):
    id: str
    portfolio_id: str
    source: Literal["model", "fallback"]
    fallback_cause: FallbackCause | None
    paper: bool = Field(description="The mandate accepts prices of any age, so these orders are not for trading.")
    dataset_version: int
    holdings_version: int
    mandate_version: int
    appointment: int = Field(description="How many times the serving model had changed.")
    requested_by: str
    created_at: datetime
    expires_at: datetime
    as_of: date = Field(description="The date of the closes that it uses.")
    trigger: Trigger = Field("request", description="Unasked, `requested_by` is whoever set the schedule.")
    amends: str | None = Field(None, description="The proposal that it amends, whose `source` it keeps.")


class Content(Header):
    """All that an approval is bound to."""

    fallback_detail: str | None
    model_id: str | None = Field(description="The model in service, even if it failed.")
    model_digest: str | None
    trip_id: str | None = Field(None, description="The breaker's trip that was in force, so that no model was asked.")
    dataset_digest: str
    amended_weights: dict[str, float] = Field({}, description="Those that officers set, in any amendment before too.")
    amendment_reason: str | None = None
    weekends_trade: bool
    mandate: Mandate
    terms: Terms
    cash: Amount
    reserved: Amount = Field(Decimal(0), description="Cash that is set aside, or is yet to be raised for that.")
    positions: dict[str, Amount] = Field(description="Outside ones too, whose quotes are manual.")
    reconciled_on: date | None = Field(None, description="When the books last agreed with the broker's.")
    suspected_splits: dict[str, str] = Field({}, description="In words, by symbol.")
    quotes: dict[str, Quote]
    value: Amount = Field(description="Less what is reserved. All weights are shares of this.")
    weights: dict[str, float] = Field(description="The target. The rest is cash.", examples=[{"SPY": 0.6, "TLT": 0.4}])
    current_weights: dict[str, float]
    equal_weights: dict[str, float] = Field(description="What the fallback would target.")
    resulting_weights: dict[str, float] = Field(description="After whole lots and fees.")
    left_out: list[str] = Field(description="Assets without a price or enough history, which are kept as they are.")
    orders: list[NumberedOrder] = Field(description="A preview, until the proposal is approved.")
    cost: Amount = Field(description="The expected fees.")
    turnover: float = Field(description="The larger of the buys and the sells, as a share of the value.")
    warnings: list[str] = Field(description="If there are any, the approval needs `override`.")
    notes: list[str] = Field([], description="What else to know. They need no override.")
    checks: list[Check]

    @property
    def book(self) -> Book:
        return Book(self.cash - self.reserved, self.positions, self.quotes)

    @property
    def traded(self) -> Decimal:
        return sum((order.quantity * order.price for order in self.orders), Decimal(0))

    def is_above(self, size: Decimal | None) -> bool:
        return size is not None and self.traded > size

    def case(self, today: date) -> Case:
        facts = (today, self.weekends_trade, self.suspected_splits, self.reconciled_on)
        return Case(self.book, self.orders, self.mandate, self.terms, *facts)


class ProposalSummary(Header):
    state: ProposalState
    digest: str
    decided_by: str | None
    decided_at: datetime | None
    reason: str | None = Field(description="Why it was approved or rejected, or why it lapsed.")
    released_at: datetime | None
    endorsed_by: str | None = Field(None, description="The first of two officers, where two are needed.")
    endorsed_at: datetime | None = None
    endorsement: str | None = Field(None, description="The first officer's reason.")


class ProposalView(Content, ProposalSummary):
    officers_needed: int = Field(1, description="Two, above the mandate's `two_officers_above`.")
    ratifies_mandate: bool = Field(
        False, description="Its approval is the portfolio's first, and ratifies the mandate."
    )
    fills: list[FillView]
    slippage: Amount = Field(Decimal(0), description="Of all the fills. A gain is negative.")
    slippage_bps: float | None = Field(None, description="Of those fills' amount at the orders' prices.")
    unfilled: dict[str, Amount] = Field(description="The quantity of each order that no fill has covered.")


class ApprovedProposal(ProposalView):
    receipt: Receipt | None = Field(description="The approval's log entry, and a signed checkpoint. Keep it.")


class Difference(View):
    field: str
    recorded: Any
    replayed: Any


class Replay(View):
    matches: bool
    model_asked: bool = Field(
        description="False for an amendment, or if none served, a breaker had tripped, or it failed to answer."
    )
    differences: list[Difference]
