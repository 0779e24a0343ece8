"""Secrets that stand for a user: API tokens, which have names, and the dashboard's cookies."""

import secrets
from datetime import timedelta
from hashlib import sha256

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.locking import changing, lock
from trimtab.auth.roles import Role
from trimtab.auth.schemas import IssuedToken, NewToken, TokenView
from trimtab.auth.tables import Token, TokenKind, User
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError, ForbiddenError, NotFoundError
from trimtab.web import Page, Paging, where_given
from trimtab_models.errors import InputError


def create_token(database: Database, *, user: User, request: NewToken) -> IssuedToken:
    """For oneself or, as an admin, for a service. Nobody is given a token of another person."""
    with changing(database, user, "create_token", request.service or user.name) as session:
        if request.service and Role.ADMIN not in user.roles:
            raise ForbiddenError("only an admin makes a service's tokens")
        owner = lock(session, request.service or user.name)
        if request.service and owner.kind != "service":
            raise ForbiddenError(f"{owner.name} is a person, and makes their own tokens")
        return add_token(session, actor=user.name, owner=owner, request=request)


def list_tokens(session: Session, *, user: User, paging: Paging, user_name: str | None = None) -> Page[TokenView]:
    """An admin sees everyone's. Others see their own, and those of services that they hold."""
    query = where_given(select(Token).filter_by(kind="api"), user_name=user_name)
    return paging.of(session, query if Role.ADMIN in user.roles else query.where(of(user)), Token.id, _view)


def revoke_token(database: Database, *, user: User, token_id: str) -> TokenView:
    """By its owner, its holder or an admin."""
    with changing(database, user, "revoke_token", user.name) as session:
        token = find(session, token_id)
        if user.name not in (token.user_name, token.holder) and Role.ADMIN not in user.roles:
            raise ForbiddenError(f"only an admin revokes a token of someone else, such as {token.id}")
        return revoke(session, actor=user.name, token=token)


def add_token(session: Session, *, actor: str, owner: User, request: NewToken) -> IssuedToken:
    if not owner.active:
        raise ConflictError(f"{owner.name} is disabled")
    issued = issue_api_token(session, actor, owner, request)
    audit.record(session, actor, "token.created", owner.name, **facts(issued))
    return issued


def find(session: Session, token_id: str) -> Token:
    if token_id.isprintable() and (token := session.scalar(select(Token).filter_by(id=token_id, kind="api"))):
        return token
    raise NotFoundError(f"there is no token {token_id!r:.80}")


def revoke(session: Session, *, actor: str, token: Token) -> TokenView:
    session.delete(token)
    audit.record(session, actor, "token.revoked", token.user_name, **facts(view := _view(token)))
    return view


def revoke_all(session: Session, user: User) -> list[str]:
    """End their sessions and every token that they hold. Gives the ids of the API tokens, for the log."""
    gone = session.execute(delete(Token).where(of(user)).returning(Token.id, Token.kind))
    return sorted(token_id for token_id, kind in gone if kind == "api")


def issue_api_token(session: Session, actor: str, owner: User, request: NewToken) -> IssuedToken:
    """The caller logs it. Whoever is shown it, and whoever keeps it, count as its owner from now on."""
    holder = _holder(session, actor, owner, request.holder)
    shown_to = session.scalars(select(User.name).where(User.name.in_([actor, holder])))
    owner.held_by = sorted({*owner.held_by, *shown_to} - {owner.name})
    token, secret = issue(session, owner.name, "api", timedelta(days=request.days))
    token.name, token.holder = request.name, holder
    return IssuedToken(token=secret, **dict(_view(token)))


def issue(session: Session, name: str, kind: TokenKind, length: timedelta) -> tuple[Token, str]:
    secret, now = f"trimtab_{secrets.token_hex(24)}", clock.now()
    token = Token(digest=digest(secret), id=clock.new_id("tok"), user_name=name, holder=name, kind=kind, name=kind)
    token.created_at, token.expires_at = now, now + length
    session.add(token)
    return token, secret


def of(user: User) -> ColumnElement[bool]:
    return (Token.user_name == user.name) | (Token.holder == user.name)


def facts(token: TokenView) -> dict[str, object]:
    return {"token_id": token.id, "token_name": token.name, "holder": token.holder, "expires_at": token.expires_at}


def digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def _holder(session: Session, actor: str, owner: User, named: str | None) -> str:
    if owner.kind != "service":
        if named:
            raise InputError("holder: only a service's token has one")
        return owner.name
    if actor == owner.name:
        raise ForbiddenError("a service does not renew itself: an admin makes its tokens")
    holder = fetch(session, User, named) if named else session.get(User, actor)
    if holder is None or holder.kind == "service" or not holder.active:
        raise InputError("holder: name the active person who will keep this service's token")
    return holder.name


_view = TokenView.model_validate
