"""The page with the kill switch."""

from typing import Annotated

from fastapi import Form, Request, Response
from sqlalchemy import select

from trimtab.dashboard.lists import portfolios_by_id
from trimtab.dashboard.rendering import REFUSALS, pages, redirect, render
from trimtab.dashboard.visitor import Poster, Visitor
from trimtab.db import Database
from trimtab.halts import service
from trimtab.halts.schemas import NewHalt
from trimtab.halts.tables import Halt
from trimtab.proposals.tables import Proposal
from trimtab.web import Db, Reasoned

router = pages()


@router.get("/halts")
def halts_page(request: Request, _: Visitor, database: Db) -> Response:
    return _page(request, database)


@router.post("/halts")
def halt_or_resume(
    request: Request,
    user: Poster,
    database: Db,
    reason: Annotated[str, Form()] = "",
    portfolio_id: Annotated[str, Form()] = "",
    resume: Annotated[str, Form()] = "",
) -> Response:
    try:
        if resume:
            service.resume(database, user=user, halt_id=resume, reason=Reasoned(reason=reason).reason)
        else:
            service.halt(database, user=user, request=NewHalt(reason=reason, portfolio_id=portfolio_id or None))
    except REFUSALS as error:
        return _page(request, database, error, "" if resume else reason, portfolio_id)
    return redirect("/halts")


def _page(
    request: Request, database: Database, error: Exception | None = None, typed: str = "", chosen: str = ""
) -> Response:
    halted = service.in_force().where(service.covers(Proposal.portfolio_id)).exists()
    released = select(Proposal).where(Proposal.state == "approved", Proposal.released_at.is_not(None), halted)
    ended = select(Halt).where(Halt.resumed_at.is_not(None)).order_by(Halt.number.desc()).limit(20)
    with database.read() as session:
        return render(
            request,
            "halts.html",
            error,
            typed=typed,
            chosen=chosen,
            portfolios=portfolios_by_id(session),
            released=session.scalars(released).all(),
            ended=session.scalars(ended).all(),
        )
