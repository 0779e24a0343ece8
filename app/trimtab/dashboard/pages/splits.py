"""A dataset's splits, renames and delistings."""

from sqlalchemy import select

from trimtab.books import actions
from trimtab.books.schemas import ActionView, Dated, NewDelisting, NewRename, NewSplit
from trimtab.dashboard.inputs import REASON, SYMBOL, Day, Fixed, Input, Number, Rows, Tick, Whole
from trimtab.dashboard.names import names_of
from trimtab.dashboard.rendering import quantity
from trimtab.dashboard.screens import DESK, Context, Done, Post, Visit, screen
from trimtab.datasets import service
from trimtab.datasets.tables import Dataset
from trimtab.db import fetch
from trimtab.portfolios.service import holdings_of
from trimtab.portfolios.tables import Portfolio
from trimtab_models.errors import some

DAY = Day("day", "First close in the new shares", required=True)
HOLDER = (Fixed("id", ""), Fixed("_name", "Portfolio"), Fixed("_held", "In the books"), Number("now", "In new shares"))


@screen("/datasets/{id}/splits", "splits.html")
def splits(visit: Visit) -> Context:
    session = visit.session
    dataset = service.view(session, fetch(session, Dataset, visit.id))
    holders = session.scalars(select(Portfolio).filter_by(dataset_id=visit.id).order_by(Portfolio.name)).all()

    def holders_of(symbol: str | None) -> list[dict[str, str]]:
        def held(portfolio: Portfolio) -> str:
            found = symbol and holdings_of(session, portfolio).positions.get(symbol)
            return quantity(found) if found else "0" if symbol else ""

        wanted = (each for each in holders if symbol is None or symbol in each.symbols)
        return [{"id": each.id, "_name": each.name, "_held": held(each)} for each in wanted]

    recorded = service.actions_of(session, service.latest(session, visit.id))
    return {"dataset": dataset, "holders_of": holders_of, "recorded": recorded[::-1]}


@splits.action(
    DESK,
    SYMBOL,
    DAY,
    Whole("new", "New shares", required=True),
    Whole("old", "For every old", required=True),
    Rows("quantities", "Quantities", "Only where the books already count some of the new shares.", columns=HOLDER),
    REASON,
    Tick("confirmed", "Confirmed: the ratio is right, though the closes fit it badly.", when_asked=True),
)
def split(post: Post) -> Done:
    return _done(post, "the split", actions.split(post.database, post.user, post.id, post.form.body(NewSplit)))


@splits.action(DESK, SYMBOL, DAY, REASON)
def dismiss(post: Post) -> Done:
    done = actions.dismiss(post.database, post.user, post.id, post.form.body(Dated))
    return Done(f"{done.action.symbol}: there was no split.")


@splits.action(DESK, SYMBOL, Input("to", "New symbol", required=True), REASON)
def rename(post: Post) -> Done:
    return _done(post, "the rename", actions.rename(post.database, post.user, post.id, post.form.body(NewRename)))


@splits.action(
    DESK,
    SYMBOL,
    Number("price", "Cash paid for each share", "Zero writes it off.", required=True),
    REASON,
    Tick("confirmed", "Confirmed: the price is right, though it is far from the last close.", when_asked=True),
)
def delist(post: Post) -> Done:
    return _done(post, "the delisting", actions.delist(post.database, post.user, post.id, post.form.body(NewDelisting)))


def _done(post: Post, what: str, done: ActionView) -> Done:
    names = names_of(post.session, Portfolio)
    changed = (each for each in done.changes if each.before != each.after)
    held = some(
        f"{names[x.portfolio_id]} held {quantity(x.before)}, and now holds {quantity(x.after)}" for x in changed
    )
    return Done(f"{done.action.symbol}: {what} is recorded." + (f" {held}." if held else ""))
