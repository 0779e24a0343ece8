"""Who is calling, as a type in a route's signature.

Decisions take `Anyone` and check the role in their service, so that a refusal is logged.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from trimtab.auth import service
from trimtab.auth.roles import Role
from trimtab.auth.tables import User
from trimtab.errors import UnauthenticatedError
from trimtab.web import Db


def _caller(
    request: Request,
    database: Db,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> User:
    if bearer is None:
        raise UnauthenticatedError("send a token, as Authorization: Bearer TOKEN")
    user = request.state.user = service.authenticate(database, bearer.credentials, "api")
    return user


Anyone = Annotated[User, Depends(_caller)]


def _with(role: Role) -> Callable[[User], Awaitable[User]]:
    async def check(user: Anyone) -> User:
        service.require_role(user, role)
        return user

    return check


Manager = Annotated[User, Depends(_with(Role.MANAGER))]
Admin = Annotated[User, Depends(_with(Role.ADMIN))]
