"""What the gateway can tell of a caller. Routes decide what the caller may do."""

from fastapi import Request
from fastapi.security.utils import get_authorization_scheme_param
from starlette.types import Scope

from trimtab.auth.tables import TokenKind
from trimtab.dashboard.visitor import secret_of


def credential_of(scope: Scope) -> tuple[str, TokenKind]:
    """As it was sent, and so not yet to be trusted."""
    request = Request(scope)
    _, token = get_authorization_scheme_param(request.headers.get("Authorization"))
    return (token, "api") if token else (secret_of(request), "session")


def user_of(scope: Scope) -> str | None:
    """The name of whomever the route has authenticated."""
    return getattr(scope.get("state", {}).get("user"), "name", None)


def address_of(scope: Scope) -> str:
    return str(scope["client"][0]) if scope.get("client") else ""
