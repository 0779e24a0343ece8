"""What an admin may do to accounts. None of it gives anyone the power to approve, or an approver's credentials."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.auth import service
from trimtab.auth.locking import changing, lock
from trimtab.auth.roles import GUARDED, Role
from trimtab.auth.schemas import Credentials, NewUser, RoleChange, UserView
from trimtab.auth.tables import User
from trimtab.db import Database
from trimtab.errors import ForbiddenError
from trimtab.web import Page, Paging


def list_users(session: Session, *, user: User, paging: Paging) -> Page[UserView]:
    service.require_role(user, Role.ADMIN)
    return paging.of(session, select(User), User.name, UserView.model_validate, descending=False)


def add_user(database: Database, *, user: User, request: NewUser) -> Credentials:
    with _as_admin(database, user, "add", request.name) as session:
        _leave_to_operator(request.roles, "adds", "add")
        return service.add_user(session, actor=user.name, **dict(request))


def reset_user(database: Database, *, user: User, name: str) -> Credentials:
    with _as_admin(database, user, "reset", name) as session:
        _leave_to_operator(lock(session, name).roles, "resets", "reset")
        return service.reset_user(session, actor=user.name, name=name)


def disable_user(database: Database, *, user: User, name: str) -> UserView:
    with _as_admin(database, user, "disable", name) as session:
        return UserView.model_validate(service.disable_user(session, actor=user.name, name=name))


def enable_user(database: Database, *, user: User, name: str) -> UserView:
    with _as_admin(database, user, "enable", name) as session:
        _leave_to_operator(lock(session, name).roles, "enables", "enable")
        return UserView.model_validate(service.enable_user(session, actor=user.name, name=name))


def set_roles(database: Database, *, user: User, name: str, change: RoleChange) -> UserView:
    """An admin can take any role away, and give `manager` or `viewer`."""
    with _as_admin(database, user, "set_roles", name) as session:
        _leave_to_operator(set(change.roles).difference(lock(session, name).own_roles), "makes", "roles")
        return UserView.model_validate(service.set_roles(session, actor=user.name, name=name, roles=change.roles))


@contextmanager
def _as_admin(database: Database, user: User, tried: str, name: str) -> Iterator[Session]:
    with changing(database, user, tried, name) as session:
        service.require_role(user, Role.ADMIN)
        yield session


def _leave_to_operator(roles: Iterable[Role], does: str, command: str) -> None:
    if GUARDED.intersection(roles):
        raise ForbiddenError(f"only the operator {does} an admin or anyone who approves, with trimtab user {command}")
