"""Who people are, and what they may do. Changes here have the operator's power: `admin` narrows them."""

import re
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta

from pwdlib import PasswordHash
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.audit.tables import Event
from trimtab.auth import deputies, throttle, tokens
from trimtab.auth.locking import lock
from trimtab.auth.roles import GUARDED, Role
from trimtab.auth.schemas import Credentials, NewToken
from trimtab.auth.tables import Token, TokenKind, User, UserKind
from trimtab.db import Database, fetch, take_turn
from trimtab.errors import ConflictError, ForbiddenError, UnauthenticatedError
from trimtab_models.errors import InputError

PASSWORDS = PasswordHash.recommended()
USER_NAME = re.compile(r"\w([\w.@+' -]{0,62}\w)?")
VOUCHED_FOR = timedelta(days=7)
"""How long API tokens trust the identity provider's last word, since it does not tell us when someone leaves."""


def authenticate(database: Database, secret: str, kind: TokenKind) -> User:
    """The active user who holds this token."""
    query = select(User, Token).join(Token, Token.user_name == User.name).where(User.active)
    with database.read() as session:
        found = session.execute(query.where(Token.digest == tokens.digest(secret), Token.kind == kind)).first()
    if found is None:
        raise UnauthenticatedError("the token is not valid")
    user, token = found
    if token.expired:
        raise UnauthenticatedError(f"the token expired on {token.expires_at:%Y-%m-%d}")
    if user.kind == "sso" and not (user.signed_in_at and clock.now() < user.signed_in_at + VOUCHED_FOR):
        raise UnauthenticatedError("the token works again once you have signed in to the dashboard")
    return user


def require_role(user: User, *roles: Role) -> None:
    """Any one of them will do."""
    if not any(role in user.roles for role in roles):
        raise ForbiddenError(f"this needs the role {' or '.join(roles)}, which {user.name} does not have")


def require_second_person(session: Session, officer: User, requester: str, as_officer: datetime | None = None) -> None:
    """Four eyes. `as_officer` is when the requester acted, if that took an officer's role."""
    if officer.name == requester:
        raise ForbiddenError("nobody approves their own request: another risk officer must")
    behind = hands(session, requester, as_officer)
    for each in [officer, *([fetch(session, User, officer.deputy_of)] if officer.deputy_of else [])]:
        if each.name in behind:
            ties = [] if each is officer else [f"{officer.name} is the deputy of {each.name}"]
            if each.name != requester:
                held = each.name in hands(session, requester)
                had = f"{each.name} has had the credentials of {requester}"
                ties.append(had if held else f"{requester} acted for {each.name}")
            raise ForbiddenError(f"{', and '.join(ties)}, so they count as one person: another officer must approve")
        if each.issued_by in behind:
            raise ForbiddenError(
                f"{each.issued_by} could act as both {each.name} and {requester}: another officer must approve, "
                f"or the operator must replace the credentials of {each.name}, with trimtab user reset"
            )


def hands(session: Session, name: str, as_officer: datetime | None = None) -> set[str]:
    """Everyone who could be behind what this account did: itself, its officer, and whoever has held either."""
    found: set[str] = set()
    new = {name} | (deputies.officers_of(session, name, as_officer) if as_officer else set())
    while new:
        found |= new
        new = {holder for each in new for holder in fetch(session, User, each).held_by} - found
    return found


def approval_stands(session: Session, name: str, at: datetime) -> bool:
    """An account that has been shut out since may have been in the wrong hands, and so may its deputy's power."""
    names = {name} | deputies.officers_of(session, name, at)
    shut = Event.subject.in_(names) & Event.action.in_(("user.disabled", "user.reset")) & (Event.time >= at)
    since = session.scalar(select(Event.seq).where(shut).limit(1))
    return not since and all(fetch(session, User, each).active for each in names)


def add_user(
    session: Session, *, actor: str, name: str, roles: Iterable[Role], service: bool = False, holder: str | None = None
) -> Credentials:
    """Create a person, with a random password and token, or a service, with a token."""
    user = new_account(session, actor, name, "service" if service else "local", roles)
    return _issue_credentials(session, actor, user, holder, "user.created")


def reset_user(session: Session, *, actor: str, name: str, holder: str | None = None) -> Credentials:
    """Replace a user's password and tokens, end their sessions, and enable them."""
    user = lock(session, name)
    if user.kind == "sso":
        raise ConflictError(f"{name} uses single sign-on, and has no password here: disable or enable them instead")
    revoked = shut_out(session, actor, user, f"{name} was reset.")
    throttle.forgive(session, name)
    return _issue_credentials(session, actor, user, holder, "user.reset", revoked=revoked)


def disable_user(session: Session, *, actor: str, name: str) -> User:
    """Shut a user out at once."""
    user = lock(session, name)
    user.active = False
    audit.record(session, actor, "user.disabled", name, revoked=shut_out(session, actor, user, f"{name} was disabled."))
    return user


def enable_user(session: Session, *, actor: str, name: str) -> User:
    """Let them sign in again. Their tokens stay revoked."""
    user = lock(session, name)
    if user.kind == "local" and not user.password_hash:
        raise ConflictError(f"{name} has had no password since the database was restored: reset them instead")
    user.active = True
    audit.record(session, actor, "user.enabled", name)
    return user


def set_roles(session: Session, *, actor: str, name: str, roles: Iterable[Role]) -> User:
    user, wanted = lock(session, name), set(roles)
    if user.kind == "sso":
        raise ConflictError(f"the roles of {name} come from the identity provider")
    _require_fitting(user.kind, wanted)
    if GUARDED & wanted.difference(user.own_roles):
        deputies.require_own_credentials(user)
    record_roles(session, actor, user, wanted)
    return user


def new_account(session: Session, actor: str, name: str, kind: UserKind, roles: Iterable[Role]) -> User:
    if not USER_NAME.fullmatch(name):
        raise InputError("a user's name has up to 64 letters and digits, with . @ + ' - or spaces between them")
    user = User(name=name, kind=kind, own_roles=sorted(set(roles)), password_hash="", active=True, held_by=[])
    _require_fitting(kind, user.own_roles)
    take_turn(session, "users")
    if name.casefold() in map(str.casefold, session.scalars(select(User.name))):
        raise ConflictError(f"there is already a user named {name}")
    user.created_by, user.created_at = actor, clock.now()
    session.add(user)
    session.flush()
    return user


def record_roles(session: Session, actor: str, user: User, roles: set[Role]) -> None:
    before, user.own_roles = user.own_roles, sorted(roles)
    if changed := roles.symmetric_difference(before):
        audit.record(session, actor, "user.roles_changed", user.name, before=before, roles=user.own_roles)
    if Role.RISK_OFFICER in changed or (user.deputy_of and Role.ADMIN in roles):
        deputies.end_all(session, user, actor, f"The roles of {user.name} changed.")


def shut_out(session: Session, actor: str, user: User, why: str) -> list[str]:
    """End all that rests on the user's credentials. Gives the ids of the revoked tokens."""
    deputies.end_all(session, user, actor, why)
    return tokens.revoke_all(session, user)


def _require_fitting(kind: UserKind, roles: Iterable[Role]) -> None:
    if kind == "service" and GUARDED.intersection(roles):
        raise InputError("a service can be a manager or a viewer, and nothing else")


def _issue_credentials(
    session: Session, actor: str, user: User, holder: str | None, action: str, **data: object
) -> Credentials:
    password = secrets.token_hex(12) if user.kind == "local" else None
    user.password_hash, user.active = PASSWORDS.hash(password) if password else "", True
    user.issued_by = actor if session.get(User, actor) else None
    issued = tokens.issue_api_token(session, actor, user, NewToken(name="first", holder=holder))
    audit.record(
        session, actor, action, user.name, kind=user.kind, roles=user.own_roles, **tokens.facts(issued), **data
    )
    return Credentials(
        name=user.name, roles=user.own_roles, token=issued.token, token_expires_at=issued.expires_at, password=password
    )
