"""Compares the books with a broker's file, and then, if a person says so, takes the broker's figures."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.books.schemas import Application, Difference, Findings, ReconciliationView, StatementView
from trimtab.books.tables import Reconciliation
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import DatasetVersion
from trimtab.db import fetch
from trimtab.errors import ConflictError
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.schemas import OutsidePosition
from trimtab.portfolios.tables import Holdings
from trimtab.proposals.tables import Proposal
from trimtab.uploads import Upload
from trimtab_models.errors import InputError, describe_invalid, listed, some
from trimtab_models.market.book import latest_quotes
from trimtab_models.market.statements import Spellings, read_statement
from trimtab_models.prices.actions import new_names

FAR = Decimal("1.25")


def read(
    session: Session,
    prices: DatasetVersion,
    symbols: tuple[str, ...],
    upload: Upload,
    account: str | None,
    as_of: date,
    outside: Mapping[str, OutsidePosition],
) -> tuple[StatementView, list[str]]:
    """The statement, and what suggests that it is not of these prices. `outside` is what is known to be outside."""
    datasets.refuse_future("a statement", as_of)
    spellings = Spellings([*symbols, *outside], new_names(datasets.actions_of(session, prices)))
    found, priced = read_statement(upload.only_file, spellings, upload.hints, account), {}
    for symbol in found.positions.keys() - set(symbols):
        quantity, value = found.positions[symbol], found.values.get(symbol)
        if not value and symbol not in outside:
            raise InputError(f"{symbol} is not among the assets, and the file gives no value to price it by")
        price = {"price": round(value / quantity, 12), "date": as_of} if value else dict(outside[symbol])
        try:
            priced[symbol] = OutsidePosition.model_validate(price | {"quantity": quantity})
        except ValidationError as error:
            raise InputError(f"{symbol}: {describe_invalid(error.errors())}") from None
    quotes = latest_quotes(datasets.panel_of(session, prices, symbols))
    positions = {symbol: quantity for symbol, quantity in found.positions.items() if symbol in quotes}
    doubts = {
        "These are not among the assets, so they would be kept outside and never traded": sorted(
            priced.keys() - outside
        ),
        "The file values these far from their latest close, as after a split or in another currency": [
            symbol
            for symbol, quantity in positions.items()
            if symbol in found.values and not 1 / FAR < found.values[symbol] / quantity / quotes[symbol].price < FAR
        ],
    }
    statement = StatementView(cash=found.cash, positions=positions, outside=priced, notes=found.notes)
    return statement, listed(doubts)


def compare(
    session: Session, *, actor: str, portfolio_id: str, upload: Upload, account: str | None, as_of: date
) -> ReconciliationView:
    """Outside positions that the file omits are kept: they may well be held elsewhere."""
    portfolio = portfolios.lock(session, portfolio_id)
    held, prices = portfolios.holdings_of(session, portfolio), datasets.latest(session, portfolio.dataset_id)
    statement, warnings = read(session, prices, portfolio.symbols, upload, account, as_of, held.outside)
    changed = select(Holdings).filter_by(portfolio_id=portfolio.id).order_by(Holdings.version.desc())
    latest = session.scalars(changed.where(Holdings.event.not_in(("reserve", "outside"))).limit(1)).one()
    if as_of < ((latest.event == "reconciliation" and latest.reconciled_on) or latest.created_at.date()):
        warnings.append(f"The books changed after {as_of} ({latest.event}), and the file may undo that.")
    if statement.cash is None:
        warnings.append("The file shows no cash, so the books' cash would stay unchecked.")

    books = held.positions | {
        symbol: each.quantity for symbol, each in held.outside.items() if symbol in statement.outside
    }
    broker = statement.positions | {symbol: each.quantity for symbol, each in statement.outside.items()}
    every = [Difference(symbol=None, books=held.cash, broker=held.cash if statement.cash is None else statement.cash)]
    every += [Difference(symbol=s, books=books.get(s, 0), broker=broker.get(s, 0)) for s in sorted(books | broker)]
    if split := [each.symbol for each in every if each.symbol and _like_a_split(each.books, each.broker)]:
        warnings.append(f"These differ as by a split, which is to be recorded once its closes are in: {some(split)}.")
    made = Reconciliation(
        id=clock.new_id("rec"),
        portfolio_id=portfolio.id,
        holdings_version=held.version,
        as_of=as_of,
        findings=Findings(differences=[each for each in every if each.change], warnings=warnings, **dict(statement)),
        created_by=actor,
        created_at=clock.now(),
    )
    session.add(made)
    view = ReconciliationView.model_validate(made)
    audit.record(session, actor, "reconciliation.compared", portfolio.id, files=upload.digests, **dict(view))
    return view


def _like_a_split(books: Decimal, broker: Decimal) -> bool:
    """A whole multiple, or 3-for-2 or 5-for-2 or 4-for-3, give or take the fraction that is paid in cash."""
    fewer, more = sorted((books, broker))
    ratios = [Decimal(3) / 2, Decimal(5) / 2, Decimal(4) / 3, Decimal(max(2, round(more / fewer)))] if fewer else []
    return any(abs(more / ratio - fewer) < min(Decimal(1), fewer / 20) for ratio in ratios)


def apply(session: Session, *, actor: str, reconciliation_id: str, request: Application) -> ReconciliationView:
    portfolio = portfolios.lock(session, fetch(session, Reconciliation, reconciliation_id).portfolio_id)
    made, held = (
        fetch(session, Reconciliation, reconciliation_id, lock=True),
        portfolios.holdings_of(session, portfolio),
    )
    findings = made.findings
    if made.applied_by:
        raise ConflictError(f"{made.applied_by} has already applied it")
    if made.holdings_version != held.version:
        raise ConflictError("the books have changed since it was compared: upload the file again")
    approved = session.scalar(select(Proposal.id).filter_by(portfolio_id=portfolio.id, state="approved"))
    if approved and findings.differences:
        # Fills that the broker's figures already hold would be booked a second time.
        raise ConflictError(f"proposal {approved} is open: report its fills, or have it cancelled, and compare again")
    if findings.warnings and not request.confirmed:
        raise ConflictError(f"applying it needs confirmed. {' '.join(findings.warnings)}")
    made.applied_by = actor
    facts = {"reconciliation_id": made.id, "differences": findings.differences, "warnings": findings.warnings}
    audit.record(session, actor, "reconciliation.applied", portfolio.id, reason=request.reason, **facts)
    portfolios.change_holdings(
        session,
        portfolio,
        actor,
        "reconciliation",
        request.reason,
        cash=held.cash if findings.cash is None else findings.cash,
        positions=findings.positions,
        outside=held.outside | findings.outside,
        reconciled_on=made.as_of,
    )
    return ReconciliationView.model_validate(made)
