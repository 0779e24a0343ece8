import re
import secrets
from typing import Annotated

from fastapi import Depends, Form, Request, Response

from trimtab.auth import sessions
from trimtab.auth.throttle import ThrottledError
from trimtab.dashboard.rendering import pages, redirect, render
from trimtab.dashboard.visitor import Poster, cookie, csrf_token, keep, require_csrf, secret_of
from trimtab.errors import UnauthenticatedError
from trimtab.web import Db

router = pages()

OWN_PAGE = re.compile(r"(/\w+)+")
DEVICE = "trimtab_device"


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/") -> Response:
    secret = secret_of(request) or secrets.token_hex(24)
    return keep(request, render(request, "sign_in.html", csrf=csrf_token(secret), name="", next=next), secret)


@router.post("/sign-in", dependencies=[Depends(require_csrf)])
def sign_in(
    request: Request,
    database: Db,
    name: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    caller = {"address": request.client.host if request.client else "", "device": cookie(request, DEVICE)}
    try:
        signed_in = sessions.sign_in(database, name=name.strip(), password=password.strip(), **caller)
    except (UnauthenticatedError, ThrottledError) as error:
        return render(request, "sign_in.html", error, name=name, next=next)
    response = keep(request, redirect(next if OWN_PAGE.fullmatch(next) else "/"), signed_in.session)
    return keep(request, response, signed_in.device, DEVICE, sessions.DEVICE_LENGTH)


@router.post("/sign-out")
def sign_out(request: Request, _: Poster, database: Db) -> Response:
    sessions.sign_out(database, secret_of(request))
    return keep(request, redirect("/sign-in"), "")
