"""Who people are, and what they may do."""

import re
import secrets
from collections.abc import Iterable
from datetime import timedelta
from hashlib import sha256
from typing import Literal

from pwdlib import PasswordHash
from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.schemas import Credentials
from trimtab.auth.tables import Token, User
from trimtab.db import Database, fetch, take_turn
from trimtab.errors import ConflictError, ForbiddenError, UnauthenticatedError
from trimtab_models.errors import InputError

TokenKind = Literal["api", "session"]

PASSWORDS = PasswordHash.recommended()
SESSION_LENGTH = timedelta(hours=12)
USER_NAME = re.compile(r"\w([\w.@+' -]{0,62}\w)?")


def add_user(session: Session, *, actor: str, name: str, roles: Iterable[Role]) -> Credentials:
    """Create a user, with a random password and token."""
    if not USER_NAME.fullmatch(name):
        raise InputError("a user's name has up to 64 letters and digits, with . @ + ' - or spaces between them")
    take_turn(session, "users")
    if name.casefold() in map(str.casefold, session.scalars(select(User.name))):
        raise ConflictError(f"there is already a user named {name}")
    user = User(name=name, roles=sorted(set(roles)), created_by=actor, created_at=clock.now())
    audit.record(session, actor, "user.created", name, roles=user.roles)
    return _issue_credentials(session, user)


def reset_user(session: Session, *, actor: str, name: str) -> Credentials:
    """Replace a user's password and token, end their sessions, and enable them."""
    user = fetch(session, User, name, lock=True)
    session.execute(delete(Token).filter_by(user_name=name))
    audit.record(session, actor, "user.reset", name)
    return _issue_credentials(session, user)


def disable_user(session: Session, *, actor: str, name: str) -> User:
    """Shut a user out at once."""
    user = fetch(session, User, name, lock=True)
    user.active = False
    audit.record(session, actor, "user.disabled", name)
    return user


def authenticate(database: Database, secret: str, kind: TokenKind) -> User:
    """The active user who holds this token."""
    unexpired = or_(Token.expires_at.is_(None), Token.expires_at > clock.now())
    query = select(User).join(Token).where(Token.digest == _digest(secret), Token.kind == kind, unexpired, User.active)
    with database.read() as session:
        if user := session.scalar(query):
            return user
    raise UnauthenticatedError("the token is not valid")


def sign_in(database: Database, *, name: str, password: str) -> str:
    """A new session's secret."""
    with database.read() as session:
        user = session.get(User, name) if USER_NAME.fullmatch(name) else None
    if user is None:
        PASSWORDS.hash(password)  # takes as long as a check would, so that timing does not reveal who exists
    elif PASSWORDS.verify(password, user.password_hash) and user.active:
        with database.write() as session:
            session.execute(delete(Token).where(Token.expires_at < clock.now()))
            audit.record(session, name, "user.signed_in", name)
            return _issue_token(session, name, "session")
    raise UnauthenticatedError("the name or the password is wrong")


def sign_out(database: Database, secret: str) -> None:
    with database.write() as session:
        ended = delete(Token).filter_by(digest=_digest(secret), kind="session").returning(Token.user_name)
        for name in session.scalars(ended):
            audit.record(session, name, "user.signed_out", name)


def require_role(user: User, *roles: Role) -> None:
    """Any one of them will do."""
    if not any(role in user.roles for role in roles):
        raise ForbiddenError(f"this needs the role {' or '.join(roles)}, which {user.name} does not have")


def require_second_person(session: Session, officer: User, requester: str) -> None:
    """Four eyes. An admin has seen the credentials of the accounts that they made, so those do not count."""
    if officer.name == requester:
        raise ForbiddenError("nobody approves their own request: another risk officer must")
    if requester == officer.created_by or fetch(session, User, requester).created_by == officer.name:
        raise ForbiddenError(
            f"one of {officer.name} and {requester} made the other's account: another officer must approve"
        )


def _issue_credentials(session: Session, user: User) -> Credentials:
    password = secrets.token_hex(12)
    user.password_hash, user.active = PASSWORDS.hash(password), True
    session.add(user)
    session.flush()
    return Credentials(
        name=user.name, roles=user.roles, token=_issue_token(session, user.name, "api"), password=password
    )


def _issue_token(session: Session, name: str, kind: TokenKind) -> str:
    secret = f"trimtab_{secrets.token_hex(24)}"
    expires_at = clock.now() + SESSION_LENGTH if kind == "session" else None
    session.add(Token(digest=_digest(secret), user_name=name, kind=kind, expires_at=expires_at))
    return secret


def _digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()
