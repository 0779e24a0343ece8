"""Sets a portfolio's marks beside its model's backtest, and beside the proposals that were turned down."""

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from trimtab.breakers import marks
from trimtab.breakers.tables import Mark, Watch
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import DatasetVersion
from trimtab.monitoring.schemas import Band, Fallbacks, Outcome, Tracking
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals.lifecycle import content_of
from trimtab.proposals.tables import Proposal
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab_models.live.band import expected_band
from trimtab_models.live.tracking import realised_growth
from trimtab_models.market.book import Book, Trade, renamed
from trimtab_models.prices.actions import new_names, unexplained
from trimtab_models.prices.calendar import stride_of
from trimtab_models.prices.guards import suspects
from trimtab_models.prices.panel import Panel


def tracking(session: Session, portfolio: Portfolio) -> Tracking:
    query = marks.of(portfolio.id).with_only_columns(Mark.day, Mark.arrival, Mark.value, Mark.shadow)
    days, arrivals, values, shadows = map(list, zip(*session.execute(query), strict=True))
    value, band = [each / values[0] for each in values], None
    if (appointment := registry.appointment(session, portfolio.id)) and appointment.model_id:
        model = session.get_one(Model, appointment.model_id)
        earlier = select(func.max(DatasetVersion.version)).where(DatasetVersion.created_at < appointment.since)
        seen = session.scalar(earlier.filter_by(dataset_id=portfolio.dataset_id)) or 0
        start = max(0, sum(arrival <= seen for arrival in arrivals) - 1)
        if (growth := expected_band(model.curves.values[model.agent], len(days) - 1 - start)) is not None:
            low, median, high = (value[start] * growth).T.tolist()
            band = Band(model_id=model.id, dates=days[start:], low=low, median=median, high=high)
    panel, actions = (
        _tracked_prices(session, portfolio),
        datasets.actions_of(session, _tracked_version(session, portfolio)),
    )
    return Tracking(
        dates=days,
        value=value,
        shadow=[each / values[0] for each in shadows],
        band=band,
        suspect_closes=list(map(str, unexplained(suspects(panel, panel.row_from(days[0]) + 1), actions))),
        fallbacks=_fallbacks(session, portfolio),
    )


def rejected(portfolio: Portfolio) -> Select[Proposal]:
    return select(Proposal).filter_by(portfolio_id=portfolio.id, state="rejected")


def outcome(session: Session, portfolio: Portfolio, proposal: Proposal) -> Outcome:
    content, watch = content_of(proposal), session.get_one(Watch, portfolio.id)
    panel = _tracked_prices(session, portfolio)
    period = stride_of(panel.periods_per_year, portfolio.terms.rebalance)
    query = marks.of(portfolio.id).where(Mark.day > content.as_of, Mark.day <= panel.day(-1)).limit(period)
    later = session.execute(query.with_only_columns(Mark.day, Mark.arrival)).all()
    end, returns = None, {"proposed_return": None, "held_return": None}
    if later and content.as_of >= watch.opened:
        made = {content.as_of: content.dataset_version} | {row.day: row.arrival for row in later}
        actions = datasets.actions_of(session, _tracked_version(session, portfolio))
        names, (held, trades) = (
            new_names(actions, content.dataset_version),
            marks.held_at(session, portfolio, made, actions),
        )
        orders = [Trade(**dict(order) | {"symbol": names.get(order.symbol, order.symbol)}) for order in content.orders]
        own = portfolios.holdings_of(session, portfolio, content.holdings_version)
        proposed = Book(own.cash, renamed(own.positions, names), {}).after(orders)
        start, cash_rate, end = panel.row_from(content.as_of), portfolio.terms.cash_rate, later[-1].day
        returns = {
            "proposed_return": realised_growth(panel, start, [proposed] * len(made), cash_rate, [[], orders]).prod()
            - 1,
            "held_return": realised_growth(panel, start, held, cash_rate, trades).prod() - 1,
        }
    decision = {"rejected_by": proposal.decided_by, "rejected_at": proposal.decided_at, "reason": proposal.reason}
    return Outcome.model_validate({"id": proposal.id, "start": content.as_of, "end": end} | decision | returns)


def _tracked_version(session: Session, portfolio: Portfolio) -> DatasetVersion:
    return datasets.version_of(session, portfolio.dataset_id, session.get_one(Watch, portfolio.id).dataset_version)


def _tracked_prices(session: Session, portfolio: Portfolio) -> Panel:
    return datasets.panel_of(session, _tracked_version(session, portfolio), portfolio.symbols)


def _fallbacks(session: Session, portfolio: Portfolio) -> Fallbacks:
    query = select(Proposal.fallback_cause, func.count()).filter_by(portfolio_id=portfolio.id, amends=None)
    counts = session.execute(query.group_by(Proposal.fallback_cause).order_by(func.count().desc())).all()
    made, by_cause = sum(count for _, count in counts), {cause: count for cause, count in counts if cause}
    return Fallbacks(proposals=made, rate=sum(by_cause.values()) / made if made else None, by_cause=by_cause)
