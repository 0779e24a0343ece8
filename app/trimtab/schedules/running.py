"""Looks at each schedule when there is news for it. The portfolio's lock makes one replica do so, once."""

import logging
from datetime import date, timedelta

import numpy as np
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.tables import User
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import Dataset
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError, ServiceError, UnavailableError
from trimtab.halts import service as halts
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.problems import DATABASE_DOWN
from trimtab.proposals import service as proposals
from trimtab.proposals.drafting import Origin, Sources, current_sources, drift_of, work_out
from trimtab.proposals.lifecycle import EXPIRED
from trimtab.proposals.schemas import Trigger
from trimtab.proposals.tables import MOVES, Proposal
from trimtab.schedules.tables import FAILED, Schedule
from trimtab.settings import Settings
from trimtab_models.errors import InputError, some
from trimtab_models.prices.actions import delisted
from trimtab_models.prices.calendar import trading_days_since
from trimtab_models.prices.panel import Panel

log = logging.getLogger(__name__)

PATIENCE = timedelta(hours=1)
"""How long a row may lack a few prices before those assets are taken not to have traded."""


def propose_due(database: Database, settings: Settings) -> None:
    with database.read() as session:
        waiting = session.scalars(_with_news().with_only_columns(Schedule.portfolio_id)).all()
    for portfolio_id in waiting:
        try:
            with database.write() as session:
                if schedule := _take(session, portfolio_id):
                    schedule.status = _look(session, settings, schedule)
        except DATABASE_DOWN:
            raise
        except Exception as error:
            if isinstance(error, UnavailableError) and error.__cause__:
                raise
            log.exception("the schedule of %s failed", portfolio_id)
            cause = str(error) if isinstance(error, ServiceError | InputError) else f"{error!r:.300}"
            with database.write() as session:
                if schedule := _take(session, portfolio_id):
                    schedule.status = f"{FAILED}, and will try again on new prices: {cause}."
                    audit.record(session, audit.SYSTEM, "schedule.failed", portfolio_id, cause=cause)


def _with_news() -> Select[Schedule]:
    """One waits while its portfolio is halted or has an open proposal. What merely expired is not proposed again."""
    own = select(Proposal.id).where(Proposal.portfolio_id == Schedule.portfolio_id)
    lapsed = own.where(Proposal.id > Schedule.seen_proposal, Proposal.state == "lapsed", Proposal.reason != EXPIRED)
    news = (Schedule.seen_version < Dataset.version) | (Schedule.look_at <= clock.now()) | lapsed.exists()
    busy = own.where(Proposal.state.in_(MOVES)).exists()
    halted = halts.in_force().where(halts.covers(Schedule.portfolio_id)).exists()
    on = Schedule.rebalance.is_not(None) | Schedule.drift_band.is_not(None)
    return select(Schedule).join(Portfolio).join(Dataset).where(on, news, ~busy, ~halted)


def _take(session: Session, portfolio_id: str) -> Schedule | None:
    """The schedule, with its news marked as seen, unless another replica came first."""
    version = datasets.hold_latest(session, portfolios.lock(session, portfolio_id).dataset_id)
    if schedule := session.scalar(_with_news().where(Schedule.portfolio_id == portfolio_id)):
        latest = session.scalar(select(func.max(Proposal.id)).filter_by(portfolio_id=portfolio_id))
        schedule.seen_version, schedule.seen_proposal, schedule.look_at = version, latest or "", None
    return schedule


def _look(session: Session, settings: Settings, schedule: Schedule) -> str:
    """Propose if it is due, and say what was found."""
    portfolio, owner = fetch(session, Portfolio, schedule.portfolio_id), fetch(session, User, schedule.set_by)
    if not (owner.active and Role.MANAGER in owner.roles):
        raise ConflictError(f"{owner.name}, who set it, is no longer a manager: a manager must set it again")
    sources = current_sources(session, portfolio)
    panel = datasets.panel_of(session, sources.prices, portfolio.symbols)
    day, oldest = panel.day(-1), portfolios.mandate_of(session, portfolio).max_price_age_days
    age = trading_days_since(day, clock.now().date(), weekends_trade=panel.periods_per_year == 365)
    if oldest is not None and age > oldest:
        return f"It waits for prices: the closes of {day} are older than the mandate allows."

    decided = select(func.max(Proposal.as_of)).filter_by(portfolio_id=portfolio.id).where(Proposal.state != "lapsed")
    decided_on = session.scalar(decided) or date.min
    # Closes that gave nothing to trade may have been corrected since.
    settled = max(decided_on, schedule.quiet_on if schedule.quiet_on and schedule.quiet_on < day else date.min)
    due = schedule.rebalance is not None and settled < _period_start(day, schedule.rebalance)
    if not due and (schedule.drift_band is None or decided_on >= day):
        return f"Nothing was due on the closes of {day}."
    if waiting := _awaits_the_row(session, schedule, sources, panel, due):
        return waiting

    trigger: Trigger = "schedule" if due else "drift"
    if not due and (drift := drift_of(session, settings, sources)) <= (schedule.drift_band or 0):
        return f"On the closes of {day} the largest drift was {drift:.2%}, which is within the band."
    content = work_out(session, settings, sources, Origin.new(owner.name, trigger))
    if content.orders or not all(check.passed for check in content.checks):
        proposals.submit(session, portfolio, content, None)
        return f"It made a proposal on the closes of {day}."
    schedule.quiet_on = day
    audit.record(session, audit.SYSTEM, "schedule.nothing_to_trade", portfolio.id, content=content)
    return f"There was nothing to trade on the closes of {day}."


def _period_start(day: date, rebalance: str) -> date:
    return {"daily": day, "weekly": day - timedelta(day.weekday()), "monthly": day.replace(day=1)}[rebalance]


def _awaits_the_row(session: Session, schedule: Schedule, sources: Sources, panel: Panel, due: bool) -> str | None:
    """A row is full once it prices all that the last full row did. A few that stay missing do not hold it up."""
    before = panel.full_rows[panel.full_rows < len(panel) - 1][-1:]
    gone = np.isin(panel.symbols, list(delisted(datasets.actions_of(session, sources.prices))))
    expected = panel.priced[before].any(axis=0) & ~gone
    if not (missing := np.array(panel.symbols)[expected & ~panel.priced[-1]].tolist()):
        return None
    lack = f"the closes of {panel.day(-1)} lack {some(missing)}"
    if clock.now() < (deadline := sources.prices.created_at + PATIENCE):
        schedule.look_at = deadline
    elif len(missing) <= max(expected.sum() // 10, expected.sum() > 2):
        return None
    elif due:
        audit.record(session, audit.SYSTEM, "schedule.failed", schedule.portfolio_id, cause=lack)
    return f"It waits for prices: {lack}."
