"""The page on which suspected splits are confirmed or dismissed."""

from datetime import date
from typing import Annotated, Literal

from fastapi import Form, Request, Response

from trimtab.books import actions
from trimtab.books.schemas import ActionView, Dated, NewSplit
from trimtab.dashboard.lists import portfolios_by_id
from trimtab.dashboard.rendering import REFUSALS, pages, render
from trimtab.dashboard.visitor import Poster, Visitor
from trimtab.datasets.service import suspected_splits
from trimtab.db import Database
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
) -> Response:
    try:
        which = Dated(symbol=symbol, day=day, reason=reason)
        if action == "dismiss":
            return _page(request, database, done=actions.dismiss(database, user, dataset_id, which))
        split = NewSplit(new=new, old=old, **dict(which))
        return _page(request, database, done=actions.split(database, user, dataset_id, split))
    except (*REFUSALS, InputError) as error:
        return _page(request, database, error, typed={(dataset_id, symbol, day): (reason, new, old)})


def _page(
    request: Request,
    database: Database,
    error: Exception | None = None,
    done: ActionView | None = None,
    typed: object = None,
) -> Response:
    with database.read() as session:
        found = {"splits": suspected_splits(session), "portfolios": portfolios_by_id(session)}
        return render(request, "splits.html", error, done=done, typed=typed or {}, **found)
