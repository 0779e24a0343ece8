"""The portfolios, and how each is doing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session, aliased

from trimtab.audit.tables import Event
from trimtab.breakers import service as breakers
from trimtab.breakers import watching
from trimtab.breakers.schemas import LimitChange
from trimtab.breakers.tables import Mark, Trip, Watch
from trimtab.dashboard.entries import entries
from trimtab.dashboard.inputs import REASON, SEEN, Choice, Input, Percent
from trimtab.dashboard.mandates import RHYTHMS
from trimtab.dashboard.names import portfolios_by_id
from trimtab.dashboard.screens import MANAGER, OFFICER, Context, Done, Post, Visit, screen
from trimtab.db import fetch
from trimtab.monitoring import service as monitoring
from trimtab.monitoring.schemas import Tracking
from trimtab.portfolios import service
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import routes as proposals
from trimtab.proposals.lifecycle import lapse_outdated
from trimtab.proposals.service import open_one
from trimtab.proposals.tables import MOVES, Proposal
from trimtab.registry.tables import Model
from trimtab.schedules.routes import set_schedule
from trimtab.schedules.schemas import NewSchedule
from trimtab.schedules.tables import Schedule
from trimtab.web import Paging, Reasoned
from trimtab_models.evidence import figures

SHOWN = 10
LIMITS = (Percent("max_drawdown", "Drawdown"), Percent("max_lag", "Lag"))
SCHEDULE = (
    Choice("rebalance", "Rhythm", "On the first full row of prices in each period.", options=RHYTHMS, empty="None"),
    Percent("drift_band", "Drift band", "When a weight is further than this from its target."),
)


@screen("/portfolios", "portfolios.html")
def portfolios(visit: Visit) -> Context:
    watching.catch_up_all(visit.database)
    lapse_outdated(visit.database)
    session = visit.session
    first, other = aliased(Mark), aliased(Mark)
    last_day = select(other.day).where(other.portfolio_id == Watch.portfolio_id).order_by(other.day.desc()).limit(1)
    growth = (
        select(Watch.portfolio_id, Watch.opened, Mark.day)
        .add_columns((Mark.value / first.value - 1).label("realised"), (Mark.shadow / first.value - 1).label("shadow"))
        .join(first, (first.portfolio_id == Watch.portfolio_id) & (first.day == Watch.opened))
        .join(Mark, (Mark.portfolio_id == Watch.portfolio_id) & (Mark.day == last_day.scalar_subquery()))
    )
    return {
        "portfolios": portfolios_by_id(session),
        "growth": {row.portfolio_id: row for row in session.execute(growth)},
        "models": {model.portfolio_id: model for model in session.scalars(select(Model).filter_by(state="serving"))},
        "open": {x.portfolio_id: x for x in session.scalars(select(Proposal).where(Proposal.state.in_(MOVES)))},
        "schedules": {each.portfolio_id: each for each in session.scalars(select(Schedule))},
        "tripped": set(session.scalars(watching.in_force().with_only_columns(Trip.portfolio_id))),
    }


def heading(visit: Visit) -> Context:
    """What each of a portfolio's pages shows."""
    return {"portfolio": service.view(visit.session, fetch(visit.session, Portfolio, visit.id))}


@screen("/portfolios/{id}", "portfolio.html")
def portfolio(visit: Visit) -> Context:
    watching.catch_up(visit.database, visit.id)
    lapse_outdated(visit.database)
    session = visit.session
    found = fetch(session, Portfolio, visit.id)
    trips = session.scalars(select(Trip).filter_by(portfolio_id=found.id)).all()
    tracking, outcome = monitoring.tracking(session, found), partial(monitoring.outcome, session, found)
    events = select(Event).where(Event.subject == found.id, ~Event.line.contains('"event":"fills"'))
    return heading(visit) | {
        "model": session.scalar(select(Model).filter_by(portfolio_id=found.id, state="serving")),
        "tracking": tracking,
        "figure": _figure(tracking, [trip.day.isoformat() for trip in trips]),
        "breakers": breakers.view(session, session.get_one(Watch, found.id)),
        "open": open_one(session, found.id),
        "schedule": session.get(Schedule, found.id),
        "seen": {"limit": _limits_seen(session, found.id), "schedule": _schedule_seen(session, found.id)},
        "rejections": Paging(limit=SHOWN).of(session, monitoring.rejected(found), Proposal.id, outcome),
        "events": entries(session, events, Paging(limit=SHOWN)).items,
    }


def _limits_seen(session: Session, portfolio_id: str) -> str:
    return _in_words(LIMITS, session.get(Watch, portfolio_id))


def _schedule_seen(session: Session, portfolio_id: str) -> str:
    return _in_words(SCHEDULE, session.get(Schedule, portfolio_id))


def _in_words(inputs: Sequence[Input], stored: object) -> str:
    return ", ".join(f"{x.label.lower()} {x.in_words(stored and getattr(stored, x.name)) or 'none'}" for x in inputs)


@portfolio.action(MANAGER)
def propose(post: Post) -> Done:
    made = proposals.propose(post.id, post.user, post.once, post.settings)
    return Done("It is in the queue.", f"/proposals/{made.id}")


@portfolio.action(MANAGER, SEEN, *SCHEDULE, REASON)
def schedule(post: Post) -> Done:
    with post.database.read() as session:
        post.require_seen(_schedule_seen(session, post.id))
    set_schedule(post.id, post.form.body(NewSchedule), post.user, post.once)
    return Done("The schedule is saved.")


@portfolio.action(OFFICER, REASON)
def reset(post: Post) -> Done:
    breakers.reset(post.database, user=post.user, trip_id=post.item, reason=post.form.body(Reasoned).reason)
    return Done("The breaker is reset.")


@portfolio.action(OFFICER, SEEN, *LIMITS, REASON)
def limit(post: Post) -> Done:
    with post.database.read() as session:
        post.require_seen(_limits_seen(session, post.id))
    values = post.form.values()
    change = post.form.body(LimitChange, **{each.name: values.get(each.name) for each in LIMITS})
    breakers.change_limits(post.database, user=post.user, portfolio_id=post.id, change=change)
    return Done("The limits are saved.")


def _figure(tracking: Tracking, tripped_on: list[str]) -> dict[str, Any]:
    days = [day.isoformat() for day in tracking.dates]

    def line(name: str, values: list[float], **style: Any) -> dict[str, Any]:
        returns = [round(value - 1, 6) for value in values]
        return {"x": days[-len(values) :], "y": returns, "name": name, "mode": "lines"} | style

    lines = [
        line("Equal-weight shadow", tracking.shadow, line=figures.EQUAL_LINE),
        line("Realised", tracking.value, line=figures.OWN_LINE),
    ]
    if band := tracking.band:
        edge = {"line": {"width": 0, "color": figures.GREY}, "legendgroup": "band"}
        lines[:0] = [
            line("Backtest, high", band.high, showlegend=False, **edge),
            line("Backtest's band", band.low, fill="tonexty", fillcolor="rgba(148, 163, 184, 0.25)", **edge),
        ]
    if tripped_on:
        at = [tracking.value[days.index(day)] - 1 for day in tripped_on]
        marker = {"color": figures.RED, "size": 11, "symbol": "x"}
        lines.append({"x": tripped_on, "y": at, "name": "Breaker tripped", "mode": "markers", "marker": marker})
    axis = {"tickformat": "+.1~%", "hoverformat": "+.2%"}
    return figures.figure(lines, "Return", axis, xaxis={"hoverformat": "%Y-%m-%d"})
