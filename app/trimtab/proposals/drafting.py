"""Works out a proposal's content, from the portfolio's prices, holdings, mandate and model."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.breakers import watching
from trimtab.breakers.tables import Trip
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import DatasetVersion
from trimtab.errors import ConflictError
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Holdings, Portfolio
from trimtab.proposals.schemas import Content, FallbackCause, NumberedOrder, Trigger
from trimtab.proposals.targets import ModelFaultError, Question, Target, equal_weight_target, model_target
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.settings import Settings
from trimtab_models.errors import listed, some
from trimtab_models.market.amending import amended
from trimtab_models.market.book import Order, latest_quotes
from trimtab_models.market.checks import run_checks
from trimtab_models.market.costs import Tariff
from trimtab_models.market.orders import size_orders
from trimtab_models.market.projection import Limits, Size, idle_cash_notes
from trimtab_models.prices.actions import Action, delisted, unexplained, unsettled
from trimtab_models.prices.guards import Suspect, suspects
from trimtab_models.prices.panel import GRACE_ROWS

LARGE_SHARE = 0.25
"""With more than this in assets a portfolio is invested, and a fallback that trades more of it needs override."""


class Sources(NamedTuple):
    """The immutable versions that a proposal follows from."""

    portfolio: Portfolio
    prices: DatasetVersion
    holdings: Holdings
    mandate_version: int
    appointment: int
    model: Model | None
    trip_id: str | None = None


class Origin(NamedTuple):
    """Who asked for a proposal, when and how."""

    id: str
    actor: str
    now: datetime
    trigger: Trigger = "request"
    amends: Content | None = None
    weights: Mapping[str, float] = {}
    reason: str | None = None

    @classmethod
    def new(cls, actor: str, trigger: Trigger) -> "Origin":
        return cls(clock.new_id("prop"), actor, clock.now(), trigger)


def current_sources(session: Session, portfolio: Portfolio) -> Sources:
    """For a locked portfolio. Its prices cannot change until the commit either."""
    appointment = registry.appointment(session, portfolio.id)
    watch = watching.follow_now(session, portfolio)
    trip = watching.trip_in_force(session, portfolio.id)
    return Sources(
        portfolio,
        datasets.version_of(session, portfolio.dataset_id, watch.dataset_version),
        portfolios.holdings_of(session, portfolio),
        portfolio.mandate_version,
        appointment.number if appointment else 0,
        session.get(Model, appointment.model_id) if appointment and appointment.model_id else None,
        trip.id if trip else None,
    )


def drift_of(session: Session, settings: Settings, sources: Sources) -> float:
    """The largest gap between a weight, or the cash, and its target if trading were free of limits on its pace."""
    paced, _ = _question(session, sources, clock.now().date())
    mandate, weights = paced.limits.mandate.unpaced(), paced.book.weights
    question = replace(paced, limits=Limits(mandate, paced.panel.symbols), size=paced.size._replace(capacity=None))
    target = _answer(session, settings, sources, question, equal_weight_target(question))[0]
    gaps = [weight - weights[symbol] for symbol, weight in target.weights.items()]
    return max(map(abs, (*gaps, sum(gaps))))


def _question(session: Session, sources: Sources, today: date, afresh: bool = False) -> tuple[Question, Tariff]:
    prices, holdings = sources.prices, sources.holdings
    rules = portfolios.rules_of(session, sources.portfolio, sources.mandate_version)
    panel = datasets.panel_of(session, prices, rules.symbols, tuple(holdings.outside))
    if afresh:
        panel = datasets.load(session, prices).select(rules.symbols).widened(holdings.outside)
    mandate = rules.mandate.barring(delisted(datasets.actions_of(session, prices))).among(panel.symbols)
    tariff, reserved = Tariff.latest(panel, rules.terms), holdings.reserved_on(today)
    book = holdings.whole_book(latest_quotes(panel, tariff.capacity_at(-1)))
    book = replace(book, cash=book.cash - reserved)
    if book.value <= 0:
        less = " after its reserves" * bool(reserved)
        raise ConflictError(f"the portfolio is worth {book.value:,.2f}{less}, so there is nothing to rebalance")
    limits = Limits(mandate, panel.symbols, rules.terms)
    return Question(panel, object() if afresh else prices.digest, book, limits, Size.of(book, mandate)), tariff


def _answer(
    session: Session, settings: Settings, sources: Sources, question: Question, equal: Target
) -> tuple[Target, FallbackCause | None, str | None]:
    trip = session.get_one(Trip, sources.trip_id) if sources.trip_id else None
    try:
        return model_target(sources.model, question, settings.model_timeout_seconds, trip), None, None
    except ModelFaultError as fault:
        return equal, fault.cause, str(fault)


def work_out(session: Session, settings: Settings, sources: Sources, origin: Origin, afresh: bool = False) -> Content:
    """`afresh` takes nothing from a cache. An amendment asks no model: it starts from the target that it amends."""
    portfolio, prices, holdings, mandate_version, appointment, model, trip_id = sources
    rules, actions = portfolios.rules_of(session, portfolio, mandate_version), datasets.actions_of(session, prices)
    now, proposal_id, terms = origin.now, origin.id, rules.terms
    question, tariff = _question(session, sources, now.date(), afresh)
    book, mandate, reserved = question.book, question.limits.mandate, holdings.reserved_on(now.date())
    equal = equal_weight_target(question)
    if base := origin.amends:
        target = Target(amended(base.weights, origin.weights, book, question.limits), base.left_out)
        cause, detail = base.fallback_cause, base.fallback_detail
    else:
        target, cause, detail = _answer(session, settings, sources, question, equal)

    weekends_trade = question.panel.periods_per_year == 365
    orders = size_orders(book, target.weights, mandate, tariff.at(-1))
    sides = (sum(order.quantity * order.price for order in orders if order.side == side) for side in ("buy", "sell"))
    turnover = float(max(sides) / book.value)
    warnings = _suspect_prices(question, orders, _books_as_of(session, portfolio, holdings), actions)
    if reserved and (short := -book.after(orders).cash) > 0:
        warnings.append(f"No more can be sold, so these orders leave the reserves short by {short:,.2f}.")
    if cause and min(turnover, sum(book.weights.values())) > LARGE_SHARE:
        warnings.append(f"This fallback turns over {turnover:.0%} of an invested portfolio.")
    content = Content(
        id=proposal_id,
        portfolio_id=portfolio.id,
        source="fallback" if cause else "model",
        fallback_cause=cause,
        fallback_detail=detail,
        paper=mandate.paper,
        dataset_version=prices.version,
        dataset_digest=prices.digest,
        holdings_version=holdings.version,
        mandate_version=mandate_version,
        appointment=appointment,
        model_id=model.id if model else None,
        model_digest=model.digest if model else None,
        trip_id=trip_id,
        requested_by=origin.actor,
        trigger=origin.trigger,
        amends=base.id if base else None,
        amended_weights=dict(origin.weights),
        amendment_reason=origin.reason,
        created_at=now,
        expires_at=_expiry(now, settings.proposal_hours, weekends_trade),
        as_of=book.as_of,
        weekends_trade=weekends_trade,
        mandate=mandate,
        terms=terms,
        cash=holdings.cash,
        reserved=reserved,
        positions=dict(book.positions),
        reconciled_on=holdings.reconciled_on,
        suspected_splits={each.symbol: str(each) for each in unsettled(actions) if each.symbol in rules.symbols},
        quotes=dict(book.quotes),
        value=book.value,
        weights=target.weights,
        current_weights=book.weights,
        equal_weights=equal.weights,
        resulting_weights=book.after(orders).weights,
        left_out=target.left_out,
        orders=[NumberedOrder(id=f"{proposal_id}-{number}", **dict(order)) for number, order in enumerate(orders, 1)],
        cost=sum((order.fee for order in orders), Decimal(0)),
        turnover=turnover,
        warnings=warnings,
        notes=tariff.notes + idle_cash_notes(sum(equal.weights.values()), mandate) + _notes_on(holdings, now.date()),
        checks=[],
    )
    content.checks = run_checks(content.case(now.date()))
    return content


def _notes_on(holdings: Holdings, today: date) -> list[str]:
    overdue = (each for each in holdings.reserves if each.due < today)
    findings = {
        "Still set aside, though past due": [f"{each.amount:,.2f} (due {each.due})" for each in overdue],
        "Counted at a manual price, and never traded": [
            f"{s} (of {each.date})" for s, each in holdings.outside.items()
        ],
    }
    return listed(findings)


def _books_as_of(session: Session, portfolio: Portfolio, holdings: Holdings) -> date:
    """The first date on which the holdings may have missed a split. Replayed prices are older than the clock says."""
    if holdings.dataset_version is None:
        return holdings.created_at.date()
    last_seen = datasets.version_of(session, portfolio.dataset_id, holdings.dataset_version).last
    return min(holdings.created_at.date(), last_seen + timedelta(days=1))


def _suspect_prices(question: Question, orders: list[Order], books_as_of: date, actions: list[Action]) -> list[str]:
    """A bad price sizes a wrong order that passes every check, and so does a split that the holdings have missed."""
    panel, book = question.panel, question.book
    first_row = min(len(panel) - GRACE_ROWS, int(np.searchsorted(panel.dates, np.datetime64(books_as_of))))
    at_stake = {*book.positions, *(order.symbol for order in orders)} if orders else set()
    found = [
        str(suspect) for suspect in unexplained(_suspects(question, first_row), actions) if suspect.symbol in at_stake
    ]
    if not found:
        return []
    return [
        f"A close moved as by a split or a bad price, either of which would make these orders wrong: {some(found)}."
    ]


@cached(
    LRUCache(1024),
    key=lambda question, first_row: (question.cache_key, question.panel.symbols, first_row),
    lock=Lock(),
)
def _suspects(question: Question, first_row: int) -> list[Suspect]:
    return suspects(question.panel, first_row)


def _expiry(now: datetime, hours: float, weekends_trade: bool) -> datetime:
    """A proposal of a day or more that would end on a closed weekend lasts until that time on Monday."""
    end = now + timedelta(hours=hours)
    return end + timedelta(days=7 - end.weekday()) if hours >= 24 and end.weekday() > 4 and not weekends_trade else end
