"""Signing in and out of the dashboard, and passwords."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.auth import throttle, tokens
from trimtab.auth.locking import changing, lock_unchanged
from trimtab.auth.schemas import PasswordChange
from trimtab.auth.service import PASSWORDS, USER_NAME
from trimtab.auth.tables import Token, User
from trimtab.db import Database, fetch
from trimtab.errors import ConflictError, ForbiddenError, UnauthenticatedError
from trimtab_models.errors import InputError

SESSION_LENGTH = timedelta(hours=12)
DEVICE_LENGTH = timedelta(days=180)
NOBODY = "system:sign-in"
"""The actor of a failed sign-in, and its subject where no such account exists."""


class SignedIn(NamedTuple):
    session: str
    device: str
    """Marks the browser as one that has known this account's password."""


def sign_in(database: Database, *, name: str, password: str, address: str, device: str = "") -> SignedIn:
    with database.read() as session:
        user = session.get(User, name) if USER_NAME.fullmatch(name) else None
        mark = session.scalar(select(Token).filter_by(digest=tokens.digest(device), kind="device"))
    if mark and (mark.expired or mark.user_name != name):
        mark = None
    limits = throttle.for_owner(name, mark.id) if mark else throttle.for_stranger(name, address)
    if not (_is_right(database, user, password, limits, address=address) and user):
        raise UnauthenticatedError("the name or the password is wrong")
    with database.write() as session:
        secret = start_session(session, lock_unchanged(session, user), address=address)
        return SignedIn(secret, device if mark else tokens.issue(session, name, "device", DEVICE_LENGTH)[1])


def start_session(session: Session, user: User, **data: object) -> str:
    """For a locked user. Gives the session's secret."""
    user.signed_in_at = clock.now()
    session.execute(delete(Token).where(Token.kind != "api", Token.expires_at < clock.now()))
    audit.record(session, user.name, "user.signed_in", user.name, **data)
    return tokens.issue(session, user.name, "session", SESSION_LENGTH)[1]


def sign_out(database: Database, secret: str) -> None:
    with database.write() as session:
        ended = delete(Token).filter_by(digest=tokens.digest(secret), kind="session").returning(Token.user_name)
        for name in session.scalars(ended):
            audit.record(session, name, "user.signed_out", name)


def confirm_password(database: Database, *, user: User, password: str) -> None:
    """For what a stolen token or session must not be enough to do."""
    if user.kind != "local":
        where = "an admin makes its tokens" if user.kind == "service" else "make tokens in the dashboard"
        raise ConflictError(f"{user.name} has no password here: {where}")
    if not _is_right(database, user, password, throttle.for_owner(user.name, "token or session")):
        raise ForbiddenError("the password is wrong")


def change_password(database: Database, *, user: User, change: PasswordChange, keep: str = "") -> None:
    """Ends every session but the one whose secret is `keep`. API tokens stay."""
    if change.new.casefold() in (change.old.casefold(), user.name.casefold()):
        raise InputError("new: it must be neither the old password nor your name")
    confirm_password(database, user=user, password=change.old)
    hashed = PASSWORDS.hash(change.new)
    with changing(database, user, "change_password", user.name) as session:
        fetch(session, User, user.name).password_hash = hashed
        others = (Token.kind != "api") & (Token.digest != tokens.digest(keep))
        session.execute(delete(Token).filter_by(user_name=user.name).where(others))
        audit.record(session, user.name, "user.password_changed", user.name)


def _is_right(
    database: Database, user: User | None, password: str, limits: list[throttle.Limit], **data: object
) -> bool:
    attempt, typed = throttle.admit(database, limits), password.encode(errors="replace")
    if user and user.password_hash:
        right = PASSWORDS.verify(typed, user.password_hash) and user.active
    else:
        PASSWORDS.hash(typed)  # takes as long as a check would, so that timing does not reveal who exists
        right = False
    with database.write() as session:
        subject = user.name if user else NOBODY
        if right:
            throttle.acquit(session, attempt)
        else:
            audit.record(session, NOBODY, "user.sign_in_failed", subject, **data)
            if attempt.uses_up:
                audit.record(session, NOBODY, "user.throttled", subject, per=attempt.uses_up, **data)
    return right
