import re
import secrets
from datetime import timedelta
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Form, Request, Response

from trimtab.auth import oidc, sessions, sso
from trimtab.auth.throttle import ThrottledError
from trimtab.dashboard.rendering import pages, redirect, render
from trimtab.dashboard.visitor import Poster, cookie, csrf_token, keep, require_csrf, secret_of
from trimtab.errors import ServiceError, UnauthenticatedError
from trimtab.settings import Settings
from trimtab.web import Config, Db

router = pages()

OWN_PAGE = re.compile(r"(/[\w-]+)+", re.ASCII)
DEVICE, FLOW = "trimtab_device", "trimtab_sso"
FLOW_LENGTH = timedelta(minutes=10)


@router.get("/sign-in")
def sign_in_page(request: Request, settings: Config, next: str = "/") -> Response:
    return _form(request, settings, next)


@router.post("/sign-in", dependencies=[Depends(require_csrf)])
def sign_in(
    request: Request,
    database: Db,
    settings: Config,
    name: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    caller = {"address": _address(request), "device": cookie(request, DEVICE)}
    try:
        signed_in = sessions.sign_in(database, name=name.strip(), password=password.strip(), **caller)
    except (UnauthenticatedError, ThrottledError) as error:
        return _form(request, settings, next, error, name)
    response = keep(request, redirect(_own(next)), signed_in.session)
    return keep(request, response, signed_in.device, DEVICE, sessions.DEVICE_LENGTH)


@router.get("/sign-in/sso")
def begin_single_sign_on(request: Request, settings: Config, next: str = "/") -> Response:
    """A link leads here, since the content security policy lets no form end at another site."""
    secret = secrets.token_hex(32)
    try:
        response = redirect(oidc.begin(settings, secret))
    except ServiceError as error:
        return _form(request, settings, next, error)
    return keep(request, response, secret + _own(next).replace("/", "."), FLOW, FLOW_LENGTH)


@router.get(oidc.CALLBACK)
def finish_single_sign_on(request: Request, database: Db, settings: Config) -> Response:
    secret, _, path = cookie(request, FLOW).partition(".")
    next = _own("/" + path.replace(".", "/"))
    try:
        identity = oidc.finish(settings, secret, request.query_params)
        session = sso.sign_in(database, settings, identity=identity, address=_address(request))
        response = keep(request, redirect(next), session)
    except ServiceError as error:
        response = _form(request, settings, next, error)
    return keep(request, response, "", FLOW)


@router.post("/sign-out")
def sign_out(request: Request, _: Poster, database: Db) -> Response:
    sessions.sign_out(database, secret_of(request))
    return keep(request, redirect("/sign-in"), "")


def _form(request: Request, settings: Settings, next: str, error: Exception | None = None, name: str = "") -> Response:
    secret, next = secret_of(request) or secrets.token_hex(24), _own(next)
    # The provider answers at the public address, so that is where the flow's cookie must be set.
    link = settings.oidc_issuer and f"{str(settings.public_url).rstrip('/')}/sign-in/sso?{urlencode({'next': next})}"
    response = render(request, "sign_in.html", error, csrf=csrf_token(secret), name=name, next=next, sso=link)
    response.headers.update(getattr(error, "headers", {}))
    return response if secret_of(request) else keep(request, response, secret)


def _own(path: str) -> str:
    return path if OWN_PAGE.fullmatch(path) else "/"


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
