"""Opens portfolios, and versions their holdings and mandates."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role
from trimtab.auth.tables import User
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import Dataset
from trimtab.db import Database, fetch
from trimtab.portfolios.schemas import HoldingsView, MandateChange, NewPortfolio, PortfolioView
from trimtab.portfolios.tables import Holdings, MandateVersion, Portfolio
from trimtab_models.errors import InputError, describe_invalid, some
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.mandate import Mandate

Part = TypeVar("Part", Holdings, MandateVersion)


def open_portfolio(session: Session, *, actor: str, request: NewPortfolio) -> PortfolioView:
    dataset = fetch(session, Dataset, request.dataset_id)
    assets = datasets.version_of(session, dataset.id, dataset.version).assets
    symbols = tuple(sorted(set(request.symbols or assets)))
    if unknown := sorted({*symbols, *request.positions} - set(assets)):
        raise InputError(f"unknown symbol: the dataset has no prices for {some(unknown)}")
    positions = {symbol: quantity for symbol, quantity in sorted(request.positions.items()) if quantity}
    if outside := sorted(set(positions) - set(symbols)):
        raise InputError(f"positions holds {some(outside)}, which symbols does not list")
    request.terms.require_known(symbols)
    if not request.cash and not positions:
        raise InputError("the portfolio is empty: give it cash or positions")
    portfolio = Portfolio(
        id=clock.new_id("pf"),
        name=request.name,
        dataset_id=dataset.id,
        symbols=symbols,
        terms=request.terms,
        holdings_version=0,
        mandate_version=0,
    )
    session.add(portfolio)
    session.flush()
    _add_holdings(session, portfolio, actor, request.cash, positions, "Opened.")
    _add_mandate(session, portfolio, actor, request.mandate, "Opened.")
    opened = view(session, portfolio)
    audit.record(session, actor, "portfolio.opened", portfolio.id, **dict(opened))
    return opened


def change_mandate(database: Database, *, user: User, portfolio_id: str, change: MandateChange) -> PortfolioView:
    """Risk officers only. Limits that the change does not name stay as they are."""
    changed = change.mandate.model_dump(exclude_unset=True)
    with audit.attempt(
        database, user.name, "mandate.refused", portfolio_id, changed=changed, reason=change.reason
    ) as session:
        portfolio = lock(session, portfolio_id)
        require_role(user, Role.RISK_OFFICER)
        try:
            mandate = Mandate.model_validate(mandate_of(session, portfolio).model_dump() | changed)
        except ValidationError as error:
            raise InputError(describe_invalid(error.errors())) from None
        _add_mandate(session, portfolio, user.name, mandate, change.reason)
        facts = {"version": portfolio.mandate_version, "mandate": mandate, "reason": change.reason}
        audit.record(session, user.name, "mandate.changed", portfolio.id, **facts)
        return view(session, portfolio)


def change_holdings(
    session: Session, portfolio: Portfolio, *, actor: str, cash: Decimal, positions: Mapping[str, Decimal], reason: str
) -> None:
    """Record new holdings for a locked portfolio. Tracking counts any change in their worth as a cost of trading."""
    holdings = HoldingsView.model_validate(_add_holdings(session, portfolio, actor, cash, positions, reason))
    audit.record(session, actor, "holdings.changed", portfolio.id, **holdings.model_dump(mode="json"))


def lock(session: Session, portfolio_id: str) -> Portfolio:
    return fetch(session, Portfolio, portfolio_id, lock=True)


def holdings_of(session: Session, portfolio: Portfolio, version: int | None = None) -> Holdings:
    return session.get_one(Holdings, {"portfolio_id": portfolio.id, "version": version or portfolio.holdings_version})


def mandate_of(session: Session, portfolio: Portfolio, version: int | None = None) -> Mandate:
    key = {"portfolio_id": portfolio.id, "version": version or portfolio.mandate_version}
    return session.get_one(MandateVersion, key).mandate


def in_force(session: Session, table: type[Part], portfolio: Portfolio, arrivals: Sequence[int]) -> list[Part]:
    """The holdings or mandate when each of these dataset versions arrived. For the opening prices, the opening ones."""
    tracked = select(table.version, table.dataset_version).where(table.dataset_version.is_not(None))
    found = session.execute(tracked.filter_by(portfolio_id=portfolio.id).order_by(table.version))
    versions, recorded_after = zip(*found, strict=True)
    wanted = [versions[max(0, bisect_left(recorded_after, arrival) - 1)] for arrival in arrivals]
    rows = session.scalars(select(table).filter_by(portfolio_id=portfolio.id).where(table.version.in_(set(wanted))))
    by_version = {row.version: row for row in rows}
    return [by_version[version] for version in wanted]


def view(session: Session, portfolio: Portfolio) -> PortfolioView:
    holdings, mandate = holdings_of(session, portfolio), mandate_of(session, portfolio)
    return PortfolioView(
        id=portfolio.id,
        name=portfolio.name,
        dataset_id=portfolio.dataset_id,
        symbols=list(portfolio.symbols),
        terms=portfolio.terms,
        cash=holdings.cash,
        positions=holdings.positions,
        holdings_version=holdings.version,
        mandate=mandate,
        mandate_version=portfolio.mandate_version,
        paper=mandate.paper,
    )


def _add_mandate(session: Session, portfolio: Portfolio, actor: str, mandate: Mandate, reason: str) -> None:
    require_feasible(mandate, portfolio.symbols, held=holdings_of(session, portfolio).positions)
    portfolio.mandate_version += 1
    version = MandateVersion(version=portfolio.mandate_version, mandate=mandate)
    _store(session, version, portfolio, actor, reason)


def _add_holdings(
    session: Session, portfolio: Portfolio, actor: str, cash: Decimal, positions: Mapping[str, Decimal], reason: str
) -> Holdings:
    portfolio.holdings_version += 1
    holdings = Holdings(version=portfolio.holdings_version, cash=cash, positions=dict(positions))
    _store(session, holdings, portfolio, actor, reason)
    return holdings


def _store(session: Session, row: Holdings | MandateVersion, portfolio: Portfolio, actor: str, reason: str) -> None:
    row.portfolio_id, row.reason, row.created_by, row.created_at = portfolio.id, reason, actor, clock.now()
    row.dataset_version = datasets.hold_latest(session, portfolio.dataset_id)
    session.add(row)
    session.flush()
