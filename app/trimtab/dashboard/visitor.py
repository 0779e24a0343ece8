"""Who is at the browser, and whether a form really came from one of our pages."""

import hmac
from datetime import timedelta
from hashlib import sha256
from typing import Annotated

from fastapi import Depends, Form, Request, Response

from trimtab.auth import service as auth
from trimtab.auth.tables import User
from trimtab.errors import ForbiddenError
from trimtab.halts.service import in_force
from trimtab.halts.tables import Halt
from trimtab.portfolios.tables import Portfolio
from trimtab.web import Db

COOKIE = "trimtab_session"


def secret_of(request: Request) -> str:
    """The session's secret or, before signing in, a random value that only anchors the CSRF token."""
    return cookie(request, COOKIE)


def cookie(request: Request, name: str) -> str:
    return request.cookies.get(_full_name(request, name), "")


def keep(
    request: Request, response: Response, value: str, name: str = COOKIE, age: timedelta | None = None
) -> Response:
    """Set a cookie, or with no value remove it. `Lax` lets a link in an e-mail, or the provider's answer, carry it."""
    seconds = (int(age.total_seconds()) if age else None) if value else 0
    response.set_cookie(
        _full_name(request, name), value, seconds, httponly=True, samesite="lax", secure=_secure(request)
    )
    return response


def _secure(request: Request) -> bool:
    return request.url.scheme == "https" or (request.app.state.settings.public_url or "").startswith("https:")


def _full_name(request: Request, name: str) -> str:
    """With this prefix, a browser lets neither a sibling host nor a plain HTTP page plant the cookie."""
    return f"__Host-{name}" if _secure(request) else name


def csrf_token(secret: str) -> str:
    """Another site can make the browser send the cookie, but can neither read it nor derive this from it."""
    return hmac.new(secret.encode(), b"csrf", sha256).hexdigest()


async def require_csrf(request: Request, csrf: Annotated[str, Form()] = "") -> None:
    secret = secret_of(request)
    if not secret or not hmac.compare_digest(csrf.encode(), csrf_token(secret).encode()):
        raise ForbiddenError("this form is out of date, or came from another site: load the page again")


def _signed_in(request: Request, database: Db) -> User:
    user = request.state.user = auth.authenticate(database, secret_of(request), "session")
    # Every page shows what is halted.
    with database.read() as session:
        halts = in_force().add_columns(Portfolio.name).outerjoin(Portfolio).order_by(Halt.number)
        request.state.halts = session.execute(halts).all()
    return user


Visitor = Annotated[User, Depends(_signed_in)]


async def _posting(user: Visitor, _: Annotated[None, Depends(require_csrf)]) -> User:
    return user


Poster = Annotated[User, Depends(_posting)]
"""A visitor whose form carries the right CSRF token."""
