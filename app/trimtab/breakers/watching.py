"""Brings a portfolio's marks up to its latest prices, and trips a breaker on them."""

import logging
from datetime import date
from typing import NamedTuple

import numpy as np
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.breakers import marks
from trimtab.breakers.schemas import TripView
from trimtab.breakers.tables import Mark, Trip, Watch
from trimtab.datasets import chunks
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import Database, fetch
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Holdings, Portfolio
from trimtab.registry import service as registry
from trimtab_models.errors import listed
from trimtab_models.evidence.metrics import drawdowns
from trimtab_models.prices.actions import Dismissal, Split, unsettled

log = logging.getLogger(__name__)

MAX_DRAWDOWN, MAX_LAG = 0.2, 0.1


class Standing(NamedTuple):
    day: date
    drawdown: float
    lag: float


def follow(session: Session, portfolio: Portfolio, latest: int) -> Watch:
    """For a locked portfolio. Takes each dataset version up to `latest` in turn, however many are waiting."""
    watch = session.get(Watch, portfolio.id) or _open(session, portfolio)
    for number in range(watch.dataset_version + 1, latest + 1):
        version = datasets.version_of(session, portfolio.dataset_id, number)
        watch.dataset_version = number
        if (first := chunks.first_price(version.chunk, portfolio.symbols)) is None:
            continue
        changed = marks.rework(session, portfolio, version, watch.opened, first)
        # A suspected split held up the judging of all that came after it.
        since = first if any(isinstance(action, Split | Dismissal) for action in version.actions) else changed
        appointment = registry.appointment(session, portfolio.id, at=version.created_at)
        if not (appointment and appointment.model_id):
            restart_peaks(session, watch)
        elif not _awaits_a_split(session, portfolio, version):
            news = [each for each in standings(session, watch) if each.day >= since]
            judge(session, portfolio, watch, appointment.model_id, news)
    return watch


def follow_now(session: Session, portfolio: Portfolio) -> Watch:
    """For a locked portfolio. No prices can arrive until the commit."""
    return follow(session, portfolio, datasets.hold_latest(session, portfolio.dataset_id))


def backdate(session: Session, portfolio: Portfolio, day: date) -> None:
    """For a locked portfolio that has just booked a trade of this date. The next prices are judged on the result."""
    watch = follow_now(session, portfolio)
    version = datasets.version_of(session, portfolio.dataset_id, watch.dataset_version)
    if datasets.panel_of(session, version, portfolio.symbols).day(-1) >= day:
        marks.rework(session, portfolio, version, watch.opened, day)


def catch_up(database: Database, portfolio_id: str) -> None:
    """Call it before showing a portfolio's marks or breakers."""
    with database.read() as session:
        fetch(session, Portfolio, portfolio_id)
        behind = session.execute(_behind().where(Portfolio.id == portfolio_id)).first()
    if behind:
        with database.write() as session:
            follow(session, portfolios.lock(session, portfolio_id), behind.version)


def catch_up_all(database: Database) -> None:
    """It is one query when nothing is new. One portfolio's damaged prices do not hold up the others."""
    with database.read() as session:
        behind = session.scalars(_behind()).all()
    for portfolio_id in behind:
        try:
            catch_up(database, portfolio_id)
        except Exception:
            log.exception("portfolio %s could not be tracked, and will be tried again", portfolio_id)


def standings(session: Session, watch: Watch) -> list[Standing]:
    """From the start of the peaks on. A date on which most assets lack a price says too little to count."""
    counted = (Mark.day == watch.peaks_from) | ((Mark.day > watch.peaks_from) & Mark.full)
    query = marks.of(watch.portfolio_id).where(counted).with_only_columns(Mark.day, Mark.value, Mark.shadow)
    days, values, shadows = zip(*session.execute(query), strict=True)
    falls = (drawdowns(each).tolist() for each in (np.array(values), np.divide(values, shadows)))
    return list(map(Standing, days, *falls))


def judge(session: Session, portfolio: Portfolio, watch: Watch, model_id: str, news: list[Standing]) -> None:
    """Trip on the first of these that is beyond a limit, unless a trip is in force."""
    breaches = (
        (standing, breaker, fall, limit)
        for standing in news
        for breaker, fall, limit in (
            ("drawdown", standing.drawdown, watch.max_drawdown),
            ("lag", standing.lag, watch.max_lag),
        )
        if limit is not None and fall > limit
    )
    if (breach := next(breaches, None)) is None or trip_in_force(session, watch.portfolio_id):
        return
    standing, breaker, fall, limit = breach
    how = {"drawdown": "below its peak", "lag": "behind its equal-weight shadow since its best lead"}[breaker]
    panel = datasets.panel_of(
        session, datasets.version_of(session, portfolio.dataset_id, watch.dataset_version), portfolio.symbols
    )
    row = panel.row_from(standing.day)
    lacking = listed(
        {
            " These had no price yet, and count at their last": np.array(panel.symbols)[
                panel.listed[row] & ~panel.priced[row]
            ].tolist()
        },
        5,
    )
    trip = Trip(
        id=clock.new_id("trip"),
        portfolio_id=watch.portfolio_id,
        number=latest_trip_number(session, watch.portfolio_id) + 1,
        breaker=breaker,
        limit=limit,
        detail=f"On the closes of {standing.day} the portfolio was {fall:.2%} {how}, and the limit is {limit:.2%}."
        + "".join(lacking),
        dataset_version=watch.dataset_version,
        model_id=model_id,
        tripped_at=clock.now(),
        **standing._asdict(),
    )
    session.add(trip)
    facts = TripView.model_validate(trip).model_dump(exclude={"id", "portfolio_id"}, exclude_none=True)
    audit.record(
        session,
        audit.SYSTEM,
        "breaker.tripped",
        trip.portfolio_id,
        trip_id=trip.id,
        peaks_from=watch.peaks_from,
        **facts,
    )


def restart_peaks(session: Session, watch: Watch) -> None:
    latest = select(func.max(Mark.day)).filter_by(portfolio_id=watch.portfolio_id).where(Mark.full)
    watch.peaks_from = session.execute(latest).scalar_one()


def in_force() -> Select[Trip]:
    return select(Trip).filter_by(reset_at=None)


def trip_in_force(session: Session, portfolio_id: str) -> Trip | None:
    return session.scalar(in_force().filter_by(portfolio_id=portfolio_id))


def latest_trip_number(session: Session, portfolio_id: str) -> int:
    return session.scalar(select(func.max(Trip.number)).filter_by(portfolio_id=portfolio_id)) or 0


def _awaits_a_split(session: Session, portfolio: Portfolio, version: DatasetVersion) -> bool:
    """Its returns are then in doubt, and no proposal can be approved. They are judged once the split is settled."""
    if not (suspected := {each.symbol for each in unsettled(datasets.actions_of(session, version))}):
        return False
    return not suspected.isdisjoint(portfolios.in_force(session, Holdings, portfolio, [version.version])[0].positions)


def _open(session: Session, portfolio: Portfolio) -> Watch:
    first = select(func.min(Holdings.dataset_version)).filter_by(portfolio_id=portfolio.id)
    version = datasets.version_of(session, portfolio.dataset_id, session.scalar(first) or 1)
    day = datasets.panel_of(session, version, portfolio.symbols).day(-1)
    watch = Watch(
        portfolio_id=portfolio.id,
        dataset_version=version.version,
        opened=day,
        peaks_from=day,
        max_drawdown=MAX_DRAWDOWN,
        max_lag=MAX_LAG,
    )
    session.add(watch)
    marks.rework(session, portfolio, version, day, day)
    return watch


def _behind() -> Select[str, int]:
    joined = select(Portfolio.id, Dataset.version).join(Dataset).outerjoin(Watch, Watch.portfolio_id == Portfolio.id)
    return joined.where(func.coalesce(Watch.dataset_version, 0) < Dataset.version)
