"""The page on which suspected splits are confirmed or dismissed."""

from datetime import date
from typing import Annotated, Literal

from fastapi import Form, Request, Response
from sqlalchemy import select

from trimtab.books import actions
from trimtab.books.schemas import ActionView, Dated, NewSplit
from trimtab.dashboard.lists import portfolios_by_id
from trimtab.dashboard.rendering import REFUSALS, pages, render
from trimtab.dashboard.visitor import Poster, Visitor
from trimtab.datasets.service import suspected_splits
from trimtab.db import Database
from trimtab.portfolios.service import holdings_of
from trimtab.portfolios.tables import Portfolio
from trimtab.web import Db
from trimtab_models.errors import InputError

router = pages()


@router.get("/splits")
def splits_page(request: Request, _: Visitor, database: Db) -> Response:
    return _page(request, database)


@router.post("/splits")
def settle(
    request: Request,
    user: Poster,
    database: Db,
    action: Annotated[Literal["confirm", "dismiss"], Form()],
    dataset_id: Annotated[str, Form()],
    symbol: Annotated[str, Form()],
    day: Annotated[date, Form()],
    new: Annotated[int, Form()] = 0,
    old: Annotated[int, Form()] = 0,
    reason: Annotated[str, Form()] = "",
    confirmed: Annotated[bool, Form()] = False,
    holder: Annotated[list[str] | None, Form()] = None,
    quantity: Annotated[list[str] | None, Form()] = None,
) -> Response:
    stated = {key: each for key, each in zip(holder or (), quantity or (), strict=False) if each}
    try:
        which = Dated(symbol=symbol, day=day, reason=reason)
        if action == "dismiss":
            return _page(request, database, done=actions.dismiss(database, user, dataset_id, which))
        split = NewSplit.model_validate(
            {"new": new, "old": old, "quantities": stated, "confirmed": confirmed} | dict(which)
        )
        return _page(request, database, done=actions.split(database, user, dataset_id, split))
    except (*REFUSALS, InputError) as error:
        return _page(request, database, error, typed={(dataset_id, symbol, day): (reason, new, old, stated)})


def _page(
    request: Request,
    database: Database,
    error: Exception | None = None,
    done: ActionView | None = None,
    typed: object = None,
) -> Response:
    with database.read() as session:
        every = [(each, holdings_of(session, each).positions) for each in session.scalars(select(Portfolio))]
        found = {"splits": suspected_splits(session), "portfolios": portfolios_by_id(session), "every": every}
        return render(request, "splits.html", error, done=done, typed=typed or {}, **found)
