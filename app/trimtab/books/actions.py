"""Records a split, a rename or a delisting: in the dataset, and in every portfolio that it touches, all at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role
from trimtab.auth.tables import User
from trimtab.books.schemas import ActionView, Change, Dated, NewDelisting, NewRename, NewSplit
from trimtab.books.splitting import quantity_after
from trimtab.breakers import marks, watching
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import Dataset
from trimtab.db import Database, fetch, take_turn
from trimtab.errors import ConflictError
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import service as proposals
from trimtab.proposals.tables import Proposal
from trimtab.web import Reasoned
from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Trade, renamed
from trimtab_models.market.terms import rekeyed
from trimtab_models.prices.actions import (
    Action,
    Delisting,
    Dismissal,
    Rename,
    Split,
    Suspicion,
    split_of,
    under_new_names,
    unsettled,
)
from trimtab_models.prices.panel import Panel


@dataclass(frozen=True)
class _Scene:
    """A locked dataset, and its locked portfolios that may hold the symbol."""

    session: Session
    actor: str
    reason: str
    dataset: Dataset
    panel: Panel
    earlier: list[Action]
    portfolios: list[Portfolio]

    def require_settled(self, *symbols: str) -> None:
        if found := [str(each) for each in unsettled(self.earlier) if each.symbol in symbols]:
            raise ConflictError(f"first confirm or dismiss the suspected split of {some(found)}")

    def record(self, action: Action, change: Callable[[Portfolio, Decimal], Decimal]) -> ActionView:
        """`change` is given each portfolio and the quantity that it holds, and says what that becomes."""
        recorded, changes = datasets.record(self.session, self.actor, self.dataset, action, self.reason), []
        for portfolio in self.portfolios:
            before = portfolios.holdings_of(self.session, portfolio).positions.get(action.symbol, Decimal(0))
            if (after := change(portfolio, before)) or before:
                changes.append(Change(portfolio_id=portfolio.id, before=before, after=after))
        return ActionView(action=recorded, changes=changes)


def split(database: Database, user: User, dataset_id: str, request: NewSplit) -> ActionView:
    """It need not have been suspected: a small one never is."""
    with _scene(database, user, dataset_id, request.symbol, request) as scene:
        session, symbol = scene.session, request.symbol
        same = [each for each in under_new_names(scene.earlier) if (each.symbol, each.day) == (symbol, request.day)]
        if any(isinstance(each, Split) for each in same):
            raise ConflictError(f"a split of {symbol} on {request.day} is recorded already")
        if not (suspicion := next((each for each in reversed(same) if isinstance(each, Suspicion)), None)):
            scene.require_settled(symbol)
        if strangers := sorted(set(request.quantities) - {each.id for each in scene.portfolios}):
            raise InputError(f"quantities names portfolios that cannot hold {symbol}: {some(strangers)}")
        action = split_of(scene.panel, symbol, request.day, request.new, request.old, suspicion, request.confirmed)
        found = {each.id: quantity_after(session, each, action, suspicion, scene.earlier) for each in scene.portfolios}
        quantities = {key: quantity for key, quantity in (found | request.quantities).items() if quantity is not None}
        if unclear := [f"{each.name} ({each.id})" for each in scene.portfolios if each.id not in quantities]:
            raise ConflictError(
                f"the books of {some(unclear)} were opened or reconciled around the split, and may count either "
                "kind of share: state the quantities that they now hold"
            )

        def change(portfolio: Portfolio, held: Decimal) -> Decimal:
            if (after := quantities[portfolio.id]) != held:
                # Tracking counts the shares from the day after their first close, however late this is confirmed.
                delivery = Trade(
                    symbol=symbol,
                    side="buy" if after > held else "sell",
                    quantity=abs(after - held),
                    price=Decimal(0),
                    fee=Decimal(0),
                    day=action.day + timedelta(days=1),
                )
                positions = portfolios.holdings_of(session, portfolio).positions | {symbol: after}
                portfolios.change_holdings(
                    session, portfolio, user.name, "split", request.reason, positions=positions, trades=[delivery]
                )
            return after

        return scene.record(action, change)


def dismiss(database: Database, user: User, dataset_id: str, request: Dated) -> ActionView:
    """The move was real, or a bad price that a restatement mends."""
    with _scene(database, user, dataset_id, request.symbol, request) as scene:
        if not any((each.symbol, each.day) == (request.symbol, request.day) for each in unsettled(scene.earlier)):
            raise ConflictError(f"no split of {request.symbol} on {request.day} is suspected")
        return scene.record(Dismissal(symbol=request.symbol, day=request.day), lambda _, held: held)


def rename(database: Database, user: User, dataset_id: str, request: NewRename) -> ActionView:
    names = {request.symbol: request.to}
    if request.symbol == request.to:
        raise InputError("symbol and to are the same")
    with _scene(database, user, dataset_id, request.symbol, request) as scene:
        session = scene.session
        scene.require_settled(request.symbol, request.to)

        def change(portfolio: Portfolio, _: Decimal) -> Decimal:
            before, mandate = portfolio.symbols, portfolios.mandate_of(session, portfolio)
            portfolio.symbols = tuple(sorted({names.get(symbol, symbol) for symbol in before}))
            portfolio.terms = portfolio.terms.model_copy(
                update={"overrides": rekeyed(portfolio.terms.overrides, names)}
            )
            marks.rename(session, portfolio, before, names)
            portfolios.record_mandate(session, portfolio, user.name, mandate.renamed(names), request.reason)
            positions = renamed(portfolios.holdings_of(session, portfolio).positions, names)
            portfolios.change_holdings(session, portfolio, user.name, "rename", request.reason, positions=positions)
            return positions.get(request.to, Decimal(0))

        last = scene.panel.select([request.symbol]).day(-1)
        return scene.record(Rename(symbol=request.symbol, to=request.to, day=last), change)


def delist(database: Database, user: User, dataset_id: str, request: NewDelisting) -> ActionView:
    """Positions turn into cash at the price, and the asset is never bought again. Its history stays."""
    with _scene(database, user, dataset_id, request.symbol, request) as scene:
        session, symbol, own = scene.session, request.symbol, scene.panel.select([request.symbol])
        scene.require_settled(symbol)
        if not request.confirmed and not 1 / 2 <= float(request.price) / own.close[-1, 0] <= 2:
            raise InputError(
                f"the price is far from the last close, {own.close[-1, 0]:g}: correct it, or set confirmed"
            )

        def change(portfolio: Portfolio, held: Decimal) -> Decimal:
            approved = session.scalar(select(Proposal).filter_by(portfolio_id=portfolio.id, state="approved"))
            if approved and approved.released_at and proposals.view(session, approved).unfilled.get(symbol):
                raise ConflictError(f"proposal {approved.id} has an order for it at the broker: report its fills first")
            if held:
                sale = Trade(symbol=symbol, side="sell", quantity=held, price=request.price, fee=Decimal(0), final=True)
                book = portfolios.holdings_of(session, portfolio).book.after([sale])
                changes = {"cash": book.cash, "positions": book.positions, "trades": [sale]}
                portfolios.change_holdings(session, portfolio, user.name, "delisting", request.reason, **changes)
            return Decimal(0)

        return scene.record(Delisting(symbol=symbol, day=own.day(-1), price=request.price), change)


@contextmanager
def _scene(database: Database, user: User, dataset_id: str, symbol: str, request: Reasoned) -> Iterator[_Scene]:
    with audit.attempt(database, user.name, "dataset.refused", dataset_id, request=request) as session:
        every = select(Portfolio).filter_by(dataset_id=fetch(session, Dataset, dataset_id).id).order_by(Portfolio.id)
        require_role(user, Role.MANAGER, Role.RISK_OFFICER)
        take_turn(session, portfolios.opening_lock(dataset_id))
        holders = [each for each in session.scalars(every.with_for_update(key_share=True)) if symbol in each.symbols]
        dataset = datasets.lock(session, dataset_id)
        version = datasets.version_of(session, dataset.id, dataset.version)
        if symbol not in version.assets:
            raise InputError(f"the dataset has no prices for {symbol}")
        for portfolio in holders:
            watching.follow(session, portfolio, dataset.version)
        panel, earlier = datasets.panel_of(session, version), datasets.actions_of(session, version)
        yield _Scene(session, user.name, request.reason, dataset, panel, earlier, holders)
