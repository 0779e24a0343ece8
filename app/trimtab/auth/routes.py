from fastapi import APIRouter
from pydantic import Field

from trimtab.auth import admin, deputies, sessions, tokens
from trimtab.auth.dependencies import Admin, Anyone
from trimtab.auth.schemas import (
    Credentials,
    DeputyView,
    IssuedToken,
    NewDeputy,
    NewToken,
    NewUser,
    Password,
    PasswordChange,
    RoleChange,
    TokenView,
    UserView,
)
from trimtab.web import Db, Name, Page, Paged, Reasoned
from trimtab_models.errors import InputError

router = APIRouter(prefix="/v1", tags=["users"])


class TokenRequest(NewToken):
    password: Password = Field("", description="Yours, for a token of your own.")


@router.get("/me")
def who_am_i(user: Anyone) -> UserView:
    """The holder of the token."""
    return UserView.model_validate(user)


@router.post("/me/password")
def change_password(change: PasswordChange, user: Anyone, database: Db) -> UserView:
    """Ends your dashboard sessions. Your tokens stay."""
    sessions.change_password(database, user=user, change=change)
    return UserView.model_validate(user)


@router.get("/tokens")
def list_tokens(user: Anyone, database: Db, paging: Paged, user_name: Name | None = None) -> Page[TokenView]:
    """Those that you own or hold. An admin sees everyone's."""
    with database.read() as session:
        return tokens.list_tokens(session, user=user, paging=paging, user_name=user_name)


@router.post("/tokens", status_code=201)
def create_token(request: TokenRequest, user: Anyone, database: Db) -> IssuedToken:
    """One of your own needs your password, so that a token cannot renew itself."""
    if not request.service:
        if user.kind == "local" and not request.password:
            raise InputError("password: a token of your own needs it")
        sessions.confirm_password(database, user=user, password=request.password)
    return tokens.create_token(database, user=user, request=request)


@router.post("/tokens/{token_id}/revoke")
def revoke_token(token_id: str, user: Anyone, database: Db) -> TokenView:
    """By its owner, its holder or an admin."""
    return tokens.revoke_token(database, user=user, token_id=token_id)


@router.get("/users")
def list_users(user: Admin, database: Db, paging: Paged) -> Page[UserView]:
    """Admins only."""
    with database.read() as session:
        return admin.list_users(session, user=user, paging=paging)


@router.post("/users", status_code=201)
def add_user(request: NewUser, user: Admin, database: Db) -> Credentials:
    """Admins only: a manager, a viewer or a service. Officers and admins are added with `trimtab user add`."""
    return admin.add_user(database, user=user, request=request)


@router.post("/users/{name}/disable")
def disable_user(name: str, user: Admin, database: Db) -> UserView:
    """Admins only. The user's password, sessions, deputy and every token that they hold stop working at once."""
    return admin.disable_user(database, user=user, name=name)


@router.post("/users/{name}/enable")
def enable_user(name: str, user: Admin, database: Db) -> UserView:
    """Admins only, and not for an officer or an admin. Revoked tokens stay revoked."""
    return admin.enable_user(database, user=user, name=name)


@router.post("/users/{name}/reset")
def reset_user(name: str, user: Admin, database: Db) -> Credentials:
    """Admins only, and not for an officer, a deputy or an admin. Replaces the password and every token."""
    return admin.reset_user(database, user=user, name=name)


@router.post("/users/{name}/roles")
def set_roles(name: str, change: RoleChange, user: Admin, database: Db) -> UserView:
    """Admins only. Any role can be taken away, and `manager` or `viewer` given."""
    return admin.set_roles(database, user=user, name=name, change=change)


@router.get("/deputies")
def list_deputies(_: Anyone, database: Db, paging: Paged, in_force: bool = False) -> Page[DeputyView]:
    """Newest first. With `in_force`, only the present ones."""
    with database.read() as session:
        return deputies.list_deputies(session, paging=paging, in_force=in_force)


@router.post("/deputies", status_code=201)
def name_deputy(request: NewDeputy, user: Anyone, database: Db) -> DeputyView:
    """Risk officers only. The deputy has your role from now on, and counts as you for four eyes."""
    return deputies.name_deputy(database, user=user, request=request)


@router.post("/deputies/{deputy_id}/end")
def end_deputy(deputy_id: str, request: Reasoned, user: Anyone, database: Db) -> DeputyView:
    """By the officer, the deputy or an admin."""
    return deputies.end_deputy(database, user=user, deputy_id=deputy_id, reason=request.reason)
