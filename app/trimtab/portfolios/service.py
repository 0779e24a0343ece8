"""Opens portfolios, and versions their holdings and mandates."""

from bisect import bisect_left
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypeVar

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
from trimtab.db import Database, fetch, take_turn
from trimtab.errors import ConflictError
from trimtab.portfolios.schemas import BookView, Event, HoldingsView, MandateChange, NewPortfolio, PortfolioView
from trimtab.portfolios.tables import Holdings, MandateVersion, Portfolio
from trimtab_models.errors import InputError, describe_invalid, some
from trimtab_models.market.book import latest_quotes
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.mandate import Mandate

Part = TypeVar("Part", Holdings, MandateVersion)


def open_portfolio(session: Session, *, actor: str, request: NewPortfolio) -> PortfolioView:
    dataset = fetch(session, Dataset, request.dataset_id)
    take_turn(session, opening_lock(dataset.id), shared=True)
    assets = datasets.version_of(session, dataset.id, datasets.hold_latest(session, dataset.id)).assets
    symbols = tuple(sorted(set(request.symbols or set(assets) - set(request.outside))))
    if unknown := sorted({*symbols, *request.positions} - set(assets)):
        raise InputError(f"unknown symbol: the dataset has no prices for {some(unknown)} (it can be held as outside)")
    positions = {symbol: quantity for symbol, quantity in sorted(request.positions.items()) if quantity}
    if outside := sorted(set(positions) - set(symbols)):
        raise InputError(f"positions holds {some(outside)}, which symbols does not list")
    request.terms.require_known(symbols)
    if not symbols or not (request.cash or positions):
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
    book = {"cash": request.cash, "positions": positions, "outside": request.outside}
    _add_holdings(session, portfolio, actor, "opening", "Opened.", **book)
    _require_feasible(session, portfolio, request.mandate)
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
        if change.version not in (None, (now := rules_of(session, portfolio)).version):
            raise ConflictError(f"{now.created_by} has changed the mandate since you saw it: {now.reason}")
        try:
            mandate = Mandate.model_validate(mandate_of(session, portfolio).model_dump() | changed)
        except ValidationError as error:
            raise InputError(describe_invalid(error.errors())) from None
        _require_feasible(session, portfolio, mandate)
        record_mandate(session, portfolio, user.name, mandate, change.reason)
        return view(session, portfolio)


def ratify(session: Session, portfolio: Portfolio, officer: str, proposal_id: str) -> None:
    """For a locked portfolio, whose first proposal is being approved."""
    portfolio.ratified_by = officer
    facts = {"version": portfolio.mandate_version, "mandate": mandate_of(session, portfolio)}
    audit.record(session, officer, "mandate.ratified", portfolio.id, proposal_id=proposal_id, **facts)


def record_mandate(session: Session, portfolio: Portfolio, actor: str, mandate: Mandate, reason: str) -> None:
    """For a locked portfolio, with its symbols and terms as they now stand."""
    _add_mandate(session, portfolio, actor, mandate, reason)
    audit.record(
        session,
        actor,
        "mandate.changed",
        portfolio.id,
        version=portfolio.mandate_version,
        mandate=mandate,
        reason=reason,
    )


def change_holdings(
    session: Session, portfolio: Portfolio, actor: str, event: Event, reason: str, **changes: Any
) -> None:
    """Record new holdings for a locked portfolio. What `changes` does not name stays."""
    kept = dict(BookView.model_validate(holdings_of(session, portfolio)))
    holdings = HoldingsView.model_validate(_add_holdings(session, portfolio, actor, event, reason, **kept | changes))
    audit.record(session, actor, "holdings.changed", portfolio.id, **holdings.model_dump(mode="json"))


def worth(session: Session, portfolio: Portfolio) -> Decimal:
    """At the latest closes."""
    panel = datasets.panel_of(session, datasets.latest(session, portfolio.dataset_id), portfolio.symbols)
    return holdings_of(session, portfolio).whole_book(latest_quotes(panel)).value


def opening_lock(dataset_id: str) -> str:
    """Whoever holds it alone knows all of the dataset's portfolios."""
    return f"opening {dataset_id}"


def lock(session: Session, portfolio_id: str) -> Portfolio:
    return fetch(session, Portfolio, portfolio_id, lock=True)


def holdings_of(session: Session, portfolio: Portfolio, version: int | None = None) -> Holdings:
    return session.get_one(Holdings, {"portfolio_id": portfolio.id, "version": version or portfolio.holdings_version})


def rules_of(session: Session, portfolio: Portfolio, version: int | None = None) -> MandateVersion:
    return session.get_one(
        MandateVersion, {"portfolio_id": portfolio.id, "version": version or portfolio.mandate_version}
    )


def mandate_of(session: Session, portfolio: Portfolio) -> Mandate:
    return rules_of(session, portfolio).mandate


def holdable(session: Session, portfolio: Portfolio) -> list[str]:
    """The symbols that its mandate may name."""
    return [*portfolio.symbols, *holdings_of(session, portfolio).outside]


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
        holdings_version=holdings.version,
        mandate=mandate,
        mandate_version=portfolio.mandate_version,
        ratified_by=portfolio.ratified_by,
        paper=mandate.paper,
        **dict(BookView.model_validate(holdings)),
    )


def _require_feasible(session: Session, portfolio: Portfolio, mandate: Mandate) -> None:
    require_feasible(
        mandate, holdable(session, portfolio), held=holdings_of(session, portfolio).whole_book({}).positions
    )


def _add_mandate(session: Session, portfolio: Portfolio, actor: str, mandate: Mandate, reason: str) -> None:
    portfolio.mandate_version += 1
    rules = MandateVersion(
        version=portfolio.mandate_version, mandate=mandate, symbols=portfolio.symbols, terms=portfolio.terms
    )
    _store(session, rules, portfolio, actor, reason)


def _add_holdings(
    session: Session, portfolio: Portfolio, actor: str, event: Event, reason: str, **fields: Any
) -> Holdings:
    portfolio.holdings_version += 1
    holdings = Holdings(version=portfolio.holdings_version, event=event, **{"reserves": [], "trades": []} | fields)
    holdings.positions = {symbol: quantity for symbol, quantity in sorted(holdings.positions.items()) if quantity}
    if both := sorted(holdings.outside.keys() & set(portfolio.symbols)):
        raise InputError(f"{some(both)} is among the assets that {portfolio.name} trades, so it cannot be outside")
    for symbol, position in holdings.outside.items():
        datasets.refuse_future(f"a price of {symbol}", position.date)
    _store(session, holdings, portfolio, actor, reason)
    return holdings


def _store(session: Session, row: Holdings | MandateVersion, portfolio: Portfolio, actor: str, reason: str) -> None:
    row.portfolio_id, row.reason, row.created_by, row.created_at = portfolio.id, reason, actor, clock.now()
    row.dataset_version = datasets.hold_latest(session, portfolio.dataset_id)
    session.add(row)
    session.flush()
