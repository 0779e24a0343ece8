"""Accounts that belong to an identity at the provider. A name never identifies one: its issuer and subject do."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.audit import service as audit
from trimtab.auth import service, sessions
from trimtab.auth.locking import lock
from trimtab.auth.oidc import Identity
from trimtab.auth.roles import Role
from trimtab.auth.tables import User
from trimtab.db import Database, take_turn
from trimtab.errors import ConflictError, ForbiddenError
from trimtab.settings import Settings
from trimtab_models.errors import InputError

PROVIDER = "system:sso"


def sign_in(database: Database, settings: Settings, *, identity: Identity, address: str) -> str:
    """A new session's secret. The account gets the roles that the provider gives it now, even if those are none."""
    roles = {Role(role) for role, groups in settings.oidc_roles.items() if set(groups) & set(identity.groups)}
    facts = {"issuer": identity.issuer, "sub": identity.subject, "address": address}
    with audit.refusals(database, PROVIDER, "user.sign_in_failed", sessions.NOBODY, **facts):
        with database.write() as session:
            user = _bound_to(session, identity.issuer, identity.subject)
            if user is None and roles:
                user = _enrol(session, identity, roles)
            if user:
                if not user.active:
                    raise ForbiddenError(f"the account {user.name} is disabled")
                service.record_roles(session, PROVIDER, user, roles)
                if roles:
                    return sessions.start_session(session, user, **facts)
                revoked = service.shut_out(session, PROVIDER, user, f"{user.name} has no role left.")
                audit.record(session, PROVIDER, "user.signed_out", user.name, revoked=revoked)
        raise ForbiddenError("the identity provider puts you in no group that has a role here")


def link_user(session: Session, *, actor: str, name: str, issuer: str, subject: str) -> User:
    """Hand an account to an identity, so that one person keeps one name. Its password and tokens end."""
    user = lock(session, name)
    if user.kind == "service":
        raise ConflictError(f"{name} is a service, and never signs in")
    if (other := _bound_to(session, issuer, subject)) and other is not user:
        raise ConflictError(f"that subject already has the account {other.name}")
    revoked = service.shut_out(session, actor, user, f"{name} moved to single sign-on.")
    user.kind, user.issuer, user.subject, user.password_hash, user.issued_by = "sso", issuer, subject, "", None
    audit.record(session, actor, "user.linked", name, issuer=issuer, sub=subject, revoked=revoked)
    return user


def _bound_to(session: Session, issuer: str, subject: str) -> User | None:
    take_turn(session, "users")
    return session.scalar(select(User).filter_by(issuer=issuer, subject=subject))


def _enrol(session: Session, identity: Identity, roles: set[Role]) -> User:
    """A taken name is refused, not varied: it is most likely the same person, who must not get two accounts."""
    try:
        user = service.new_account(session, PROVIDER, identity.name, "sso", roles)
    except (ConflictError, InputError) as error:
        raise ConflictError(
            f"no account can be made for {identity.name!r:.80}, since {error}. "
            f"The operator can give you one, with trimtab user link and the subject {identity.subject}"
        ) from None
    user.issuer, user.subject = identity.issuer, identity.subject
    facts = {"kind": user.kind, "roles": user.own_roles, "issuer": user.issuer, "sub": user.subject}
    audit.record(session, PROVIDER, "user.created", user.name, **facts)
    return user
