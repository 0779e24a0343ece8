"""Records a split, a rename or a delisting: in the dataset, and in every portfolio that it touches, all at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role
from trimtab.auth.tables import User
from trimtab.books.schemas import ActionView, Change, Dated, NewDelisting, NewRename, NewSplit
from trimtab.books.splitting import old_shares
from trimtab.breakers import marks, watching
from trimtab.datasets import service as datasets
from trimtab.datasets.tables import Dataset
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError
from trimtab.portfolios import service as portfolios
from trimtab.portfolios.tables import Portfolio
from trimtab.web import Reasoned
from trimtab_models.errors import InputError, some
from trimtab_models.market.book import Side, Trade, renamed
from trimtab_models.market.mandate import Bounds
from trimtab_models.market.terms import rekeyed
from trimtab_models.prices.actions import Action, Delisting, Dismissal, Rename, Split, Suspicion, split_of, unsettled
from trimtab_models.prices.panel import Panel

Kind = TypeVar("Kind", bound=Action)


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

    def suspicion(self, of: Dated) -> Suspicion | None:
        return next((each for each in unsettled(self.earlier) if (each.symbol, each.day) == (of.symbol, of.day)), None)

    def require_settled(self, *symbols: str) -> None:
        if found := [str(each) for each in unsettled(self.earlier) if each.symbol in symbols]:
            raise ConflictError(f"first confirm or dismiss the suspected split of {some(found)}")

    def record(self, action: Kind, change: Callable[[Portfolio, Decimal], Decimal]) -> ActionView:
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
        session, suspicion = scene.session, scene.suspicion(request)
        if any(isinstance(x, Split) and (x.symbol, x.day) == (request.symbol, request.day) for x in scene.earlier):
            raise ConflictError(f"a split of {request.symbol} on {request.day} is recorded already")
        if not suspicion:
            scene.require_settled(request.symbol)
        if strangers := sorted(set(request.already_split) - {each.id for each in scene.portfolios}):
            raise InputError(f"already_split names portfolios that cannot hold {request.symbol}: {some(strangers)}")
        action = split_of(scene.panel, request.symbol, request.day, request.new, request.old, suspicion)

        def change(portfolio: Portfolio, held: Decimal) -> Decimal:
            old = old_shares(session, portfolio, action, suspicion, scene.earlier)
            if not old or portfolio.id in request.already_split:
                return held
            if (after := held - old + action.shares_for(old)) < 0:
                raise ConflictError(f"{portfolio.name} has sold more {action.symbol} than it had: reconcile it first")
            positions = portfolios.holdings_of(session, portfolio).positions | {action.symbol: after}
            # Tracking counts the shares from the day after their first close, however late this is confirmed.
            side: Side = "buy" if after > held else "sell"
            free = {"price": Decimal(0), "fee": Decimal(0), "day": action.day + timedelta(days=1)}
            changes = {
                "positions": positions,
                "trades": [Trade(symbol=action.symbol, side=side, quantity=abs(after - held), **free)],
            }
            portfolios.change_holdings(session, portfolio, user.name, "split", request.reason, **changes)
            return after

        return scene.record(action, change)


def dismiss(database: Database, user: User, dataset_id: str, request: Dated) -> ActionView:
    """The move was real, or a bad price that a restatement mends."""
    with _scene(database, user, dataset_id, request.symbol, request) as scene:
        if not scene.suspicion(request):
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
            mandate = portfolios.mandate_of(session, portfolio)
            barred = {"restricted": sorted({*mandate.restricted, symbol})}
            unfloored = {"bounds": mandate.bounds | {symbol: Bounds(min=0.0)}} if mandate.floor_of(symbol) else {}
            mandate = mandate.model_copy(update=barred | unfloored)
            portfolios.record_mandate(session, portfolio, user.name, mandate, request.reason)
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
        every = select(Portfolio.id).filter_by(dataset_id=fetch(session, Dataset, dataset_id).id).order_by(Portfolio.id)
        require_role(user, Role.MANAGER, Role.RISK_OFFICER)
        for key in session.scalars(every).all():
            portfolios.lock(session, key)
        dataset = fetch(session, Dataset, dataset_id, lock=True)
        # Again, for any that was opened while this waited.
        holders = [
            each for key in session.scalars(every).all() if symbol in (each := portfolios.lock(session, key)).symbols
        ]
        version = datasets.version_of(session, dataset.id, dataset.version)
        if symbol not in version.assets:
            raise InputError(f"the dataset has no prices for {symbol}")
        for portfolio in holders:
            watching.follow(session, portfolio, dataset.version)
        panel, earlier = datasets.panel_of(session, version), datasets.actions_of(session, version)
        yield _Scene(session, user.name, request.reason, dataset, panel, earlier, holders)
