"""The pages on which portfolios are watched, and their breakers reset."""

from functools import partial
from typing import Annotated, Any

from fastapi import Form, Request, Response
from sqlalchemy import select
from sqlalchemy.orm import aliased

from trimtab.audit.schemas import EventView
from trimtab.audit.tables import Event
from trimtab.breakers import service as breakers
from trimtab.breakers import watching
from trimtab.breakers.schemas import LimitChange
from trimtab.breakers.tables import Mark, Trip, Watch
from trimtab.dashboard.lists import portfolios_by_id
from trimtab.dashboard.rendering import REFUSALS, pages, redirect, render
from trimtab.dashboard.visitor import Poster, Visitor
from trimtab.db import Database, fetch
from trimtab.monitoring import service as monitoring
from trimtab.monitoring.schemas import Tracking
from trimtab.portfolios.service import holdings_of, mandate_of
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals.tables import Proposal
from trimtab.registry.tables import Model
from trimtab.web import Db, Paging, Reasoned
from trimtab_models.evidence import figures

router = pages()

SHOWN = 10
Percentage = Annotated[float | None, Form()]


@router.get("/portfolios")
def portfolios_page(request: Request, _: Visitor, database: Db) -> Response:
    watching.catch_up_all(database)
    first, other = aliased(Mark), aliased(Mark)
    last_day = select(other.day).where(other.portfolio_id == Watch.portfolio_id).order_by(other.day.desc()).limit(1)
    growth = (
        select(Watch.portfolio_id, Watch.opened, Mark.day)
        .add_columns((Mark.value / first.value - 1).label("realised"), (Mark.shadow / first.value - 1).label("shadow"))
        .join(first, (first.portfolio_id == Watch.portfolio_id) & (first.day == Watch.opened))
        .join(Mark, (Mark.portfolio_id == Watch.portfolio_id) & (Mark.day == last_day.scalar_subquery()))
    )
    with database.read() as session:
        return render(
            request,
            "portfolios.html",
            portfolios=portfolios_by_id(session),
            growth={row.portfolio_id: row for row in session.execute(growth)},
            models={model.portfolio_id: model for model in session.scalars(select(Model).filter_by(state="serving"))},
            tripped=set(session.scalars(watching.in_force().with_only_columns(Trip.portfolio_id))),
        )


@router.get("/portfolios/{portfolio_id}")
def portfolio_page(request: Request, portfolio_id: str, _: Visitor, database: Db) -> Response:
    return _page(request, database, portfolio_id)


@router.post("/portfolios/{portfolio_id}")
def reset_or_change_limits(
    request: Request,
    portfolio_id: str,
    user: Poster,
    database: Db,
    reason: Annotated[str, Form()] = "",
    reset: Annotated[str, Form()] = "",
    max_drawdown: Percentage = None,
    max_lag: Percentage = None,
) -> Response:
    try:
        if reset:
            breakers.reset(database, user=user, trip_id=reset, reason=Reasoned(reason=reason).reason)
        else:
            drawdown, lag = (limit and round(limit / 100, 12) for limit in (max_drawdown, max_lag))
            change = LimitChange(reason=reason, max_drawdown=drawdown, max_lag=lag)
            breakers.change_limits(database, user=user, portfolio_id=portfolio_id, change=change)
    except REFUSALS as error:
        return _page(request, database, portfolio_id, error, {"reset" if reset else "limits": reason})
    return redirect(f"/portfolios/{portfolio_id}")


def _page(
    request: Request,
    database: Database,
    portfolio_id: str,
    error: Exception | None = None,
    typed: dict[str, str] | None = None,
) -> Response:
    watching.catch_up(database, portfolio_id)
    with database.read() as session:
        portfolio = fetch(session, Portfolio, portfolio_id)
        trips = session.scalars(select(Trip).filter_by(portfolio_id=portfolio.id)).all()
        tracking, outcome = monitoring.tracking(session, portfolio), partial(monitoring.outcome, session, portfolio)
        events = select(Event).where(Event.subject == portfolio.id, ~Event.line.contains('"event":"fills"'))
        return render(
            request,
            "portfolio.html",
            error,
            typed=typed or {},
            portfolio=portfolio,
            paper=mandate_of(session, portfolio).paper,
            model=session.scalar(select(Model).filter_by(portfolio_id=portfolio.id, state="serving")),
            books=holdings_of(session, portfolio),
            tracking=tracking,
            figure=_figure(tracking, [trip.day.isoformat() for trip in trips]),
            breakers=breakers.view(session, session.get_one(Watch, portfolio.id)),
            approved=session.scalar(select(Proposal).filter_by(portfolio_id=portfolio.id, state="approved")),
            rejections=Paging(limit=SHOWN).of(session, monitoring.rejected(portfolio), Proposal.id, outcome),
            events=list(map(EventView.of, session.scalars(events.order_by(Event.seq.desc()).limit(SHOWN)))),
        )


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
