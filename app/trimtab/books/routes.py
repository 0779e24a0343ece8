from datetime import date
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form
from sqlalchemy import select

from trimtab import clock
from trimtab.auth.dependencies import Anyone, Manager
from trimtab.books import actions, cash, reconciliation
from trimtab.books.schemas import (
    ActionView,
    Application,
    CashEvent,
    Dated,
    NewDelisting,
    NewRename,
    NewReserve,
    NewSplit,
    OutsideChange,
    ReconciliationView,
    StatementView,
)
from trimtab.books.tables import Reconciliation
from trimtab.datasets import service as datasets
from trimtab.db import fetch
from trimtab.idempotency import Once
from trimtab.portfolios.schemas import PortfolioView
from trimtab.portfolios.tables import Portfolio
from trimtab.uploads import Account, Uploaded
from trimtab.web import Db, Page, Paged, Reasoned
from trimtab_models.prices.actions import Action

router = APIRouter(prefix="/v1", tags=["books"])

AsOf = Annotated[date | None, Form(description="The date of the broker's figures. By default, today.")]


@router.post("/portfolios/{portfolio_id}/cash")
def book_cash(portfolio_id: str, event: CashEvent, user: Manager, once: Once) -> PortfolioView:
    """Book income, a fee, a deposit or a withdrawal."""
    return once(event, PortfolioView, partial(cash.book_cash, actor=user.name, portfolio_id=portfolio_id, event=event))


@router.post("/portfolios/{portfolio_id}/reserves", status_code=201)
def reserve_cash(portfolio_id: str, request: NewReserve, user: Manager, once: Once) -> PortfolioView:
    """Set cash aside before orders are sized. Sales to raise it pass the turnover cap and the band."""
    reserve = partial(cash.reserve, actor=user.name, portfolio_id=portfolio_id, request=request)
    return once(request, PortfolioView, reserve)


@router.post("/portfolios/{portfolio_id}/reserves/{reserve_id}/release")
def release_reserve(portfolio_id: str, reserve_id: str, request: Reasoned, user: Manager, once: Once) -> PortfolioView:
    """Give a reserve back to be invested."""
    release = partial(cash.release, actor=user.name, portfolio_id=portfolio_id, reserve_id=reserve_id, **dict(request))
    return once(request, PortfolioView, release)


@router.post("/portfolios/{portfolio_id}/outside")
def change_outside_positions(portfolio_id: str, change: OutsideChange, user: Manager, once: Once) -> PortfolioView:
    """Add, reprice or remove positions that are counted and never traded. No cash moves."""
    return once(
        change, PortfolioView, partial(cash.change_outside, actor=user.name, portfolio_id=portfolio_id, change=change)
    )


@router.post("/portfolios/{portfolio_id}/reconciliations", status_code=201)
def reconcile(
    portfolio_id: str, user: Manager, upload: Uploaded, once: Once, account: Account = None, as_of: AsOf = None
) -> ReconciliationView:
    """Compare the books with a broker's file of positions. Nothing changes until it is applied."""
    day = as_of or clock.now().date()
    compare = partial(
        reconciliation.compare, actor=user.name, portfolio_id=portfolio_id, upload=upload, account=account, as_of=day
    )
    return once([upload.identity, account, as_of], ReconciliationView, compare)


@router.get("/portfolios/{portfolio_id}/reconciliations")
def list_reconciliations(portfolio_id: str, _: Anyone, database: Db, paging: Paged) -> Page[ReconciliationView]:
    with database.read() as session:
        query = select(Reconciliation).filter_by(portfolio_id=fetch(session, Portfolio, portfolio_id).id)
        return paging.of(session, query, Reconciliation.id, ReconciliationView.model_validate)


@router.post("/reconciliations/{reconciliation_id}/apply")
def apply_reconciliation(reconciliation_id: str, request: Application, user: Manager, once: Once) -> ReconciliationView:
    """Take the broker's figures, and mark the books as reconciled."""
    apply = partial(reconciliation.apply, actor=user.name, reconciliation_id=reconciliation_id, request=request)
    return once(request, ReconciliationView, apply)


@router.post("/datasets/{dataset_id}/statements")
def read_statement(
    dataset_id: str, _: Manager, upload: Uploaded, database: Db, account: Account = None, as_of: AsOf = None
) -> StatementView:
    """Read a broker's file of positions, to open a portfolio with. Nothing is stored."""
    with database.read() as session:
        prices, day = datasets.latest(session, dataset_id), as_of or clock.now().date()
        found, doubts = reconciliation.read(session, prices, tuple(prices.assets), upload, account, day, {})
    return found.model_copy(update={"notes": found.notes + doubts})


@router.get("/datasets/{dataset_id}/actions")
def list_actions(dataset_id: str, _: Anyone, database: Db) -> Page[Action]:
    """Every suspected, confirmed and dismissed split, rename and delisting, the latest first."""
    with database.read() as session:
        return Page(items=datasets.actions_of(session, datasets.latest(session, dataset_id))[::-1], next=None)


@router.post("/datasets/{dataset_id}/splits")
def confirm_split(dataset_id: str, request: NewSplit, user: Anyone, database: Db) -> ActionView:
    """Managers and risk officers. It mends the returns, and the quantity in every portfolio."""
    return actions.split(database, user, dataset_id, request)


@router.post("/datasets/{dataset_id}/splits/dismiss")
def dismiss_split(dataset_id: str, request: Dated, user: Anyone, database: Db) -> ActionView:
    """Managers and risk officers. Says that a suspected split was none."""
    return actions.dismiss(database, user, dataset_id, request)


@router.post("/datasets/{dataset_id}/renames")
def rename_asset(dataset_id: str, request: NewRename, user: Anyone, database: Db) -> ActionView:
    """Managers and risk officers. History, signals, holdings, limits and costs go over to the new symbol."""
    return actions.rename(database, user, dataset_id, request)


@router.post("/datasets/{dataset_id}/delistings")
def delist_asset(dataset_id: str, request: NewDelisting, user: Anyone, database: Db) -> ActionView:
    """Managers and risk officers. Every position turns into cash at the price, and the asset is never bought again."""
    return actions.delist(database, user, dataset_id, request)
