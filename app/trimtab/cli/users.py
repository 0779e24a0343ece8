"""The operator's commands on accounts. They need the database, and no server."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trimtab.auth.roles import Role
from trimtab.cli.connection import OPERATOR, migrated_database
from trimtab.cli.output import AsJson, emit, table

if TYPE_CHECKING:
    from pydantic import BaseModel

    from trimtab.auth.schemas import Credentials
    from trimtab.auth.tables import User

app = typer.Typer(help="Manage people, services, tokens and deputies.", no_args_is_help=True)

Roles = Annotated[list[Role], typer.Option(help="Repeat it for more.")]
Holder = Annotated[str | None, typer.Option(help="For a service: the person who will keep the token.")]
Why = Annotated[str, typer.Option(help="Why, for the log.")]


@app.command()
def add(
    name: str,
    role: Roles,
    service: Annotated[bool, typer.Option("--service", help="A program's account, which never approves.")] = False,
    holder: Holder = None,
    as_json: AsJson = False,
) -> None:
    """Create a user, and show their token and password once."""
    from trimtab.auth.service import add_user

    with migrated_database().write() as session:
        credentials = add_user(session, actor=OPERATOR, name=name, roles=role, service=service, holder=holder)
    _show(credentials, as_json)


@app.command()
def reset(name: str, holder: Holder = None, as_json: AsJson = False) -> None:
    """Replace a user's password and all their tokens, and enable them."""
    from trimtab.auth.service import reset_user

    with migrated_database().write() as session:
        credentials = reset_user(session, actor=OPERATOR, name=name, holder=holder)
    _show(credentials, as_json)


@app.command()
def disable(name: str, as_json: AsJson = False) -> None:
    """Shut a user out at once, and revoke every token that they hold."""
    from trimtab.auth.service import disable_user

    _change(disable_user, as_json, "is disabled", name=name)


@app.command()
def enable(name: str, as_json: AsJson = False) -> None:
    """Let a user sign in again."""
    from trimtab.auth.service import enable_user

    _change(enable_user, as_json, "is enabled", name=name)


@app.command()
def roles(name: str, role: Roles, as_json: AsJson = False) -> None:
    """Replace a user's roles."""
    from trimtab.auth.service import set_roles

    _change(set_roles, as_json, f"is now {', '.join(role)}", name=name, roles=role)


@app.command()
def link(name: str, subject: str, as_json: AsJson = False) -> None:
    """Move an account to single sign-on, as the identity provider's SUBJECT."""
    from trimtab.auth.sso import link_user
    from trimtab.settings import Settings
    from trimtab_models.errors import InputError

    if not (issuer := Settings().oidc_issuer):
        raise InputError("single sign-on is not set up: TRIMTAB_OIDC_ISSUER names the provider")
    _change(link_user, as_json, f"now signs in through {issuer}", name=name, issuer=issuer, subject=subject)


@app.command("list")
def list_users(as_json: AsJson = False) -> None:
    """Show every user."""
    from sqlalchemy import select

    from trimtab.auth.schemas import UserView
    from trimtab.auth.tables import User

    with migrated_database().read() as session:
        users = [UserView.model_validate(user) for user in session.scalars(select(User).order_by(User.name))]
    rows = [
        (user.name, user.kind, ", ".join(user.roles), "active" if user.active else "disabled", user.issued_by or "")
        for user in users
    ]
    _list(as_json, users, table(("Name", "Kind", "Roles", "State", "Credentials seen by"), rows))


@app.command()
def token(
    name: str,
    label: Annotated[str, typer.Option(help="What it is for.")],
    days: Annotated[int | None, typer.Option(help="90 by default, and 366 at most.")] = None,
    holder: Holder = None,
    as_json: AsJson = False,
) -> None:
    """Make another API token for a user, and show it once."""
    from trimtab.auth.locking import lock
    from trimtab.auth.schemas import TOKEN_DAYS, NewToken
    from trimtab.auth.tokens import add_token

    request = NewToken(name=label, days=TOKEN_DAYS if days is None else days, holder=holder)
    with migrated_database().write() as session:
        issued = add_token(session, actor=OPERATOR, owner=lock(session, name), request=request)
    emit(as_json, issued.model_dump(mode="json"), f"Token  {issued.token}", f"Until  {issued.expires_at:%Y-%m-%d}")


@app.command()
def tokens(as_json: AsJson = False) -> None:
    """Show every API token, without its secret, the first to expire first."""
    from sqlalchemy import select

    from trimtab.auth.schemas import TokenView
    from trimtab.auth.tables import Token

    with migrated_database().read() as session:
        query = select(Token).filter_by(kind="api").order_by(Token.expires_at)
        found = [TokenView.model_validate(each) for each in session.scalars(query)]
    rows = [(each.id, each.user_name, each.name, each.holder, f"{each.expires_at:%Y-%m-%d}") for each in found]
    _list(as_json, found, table(("Id", "User", "Label", "Holder", "Until"), rows))


@app.command()
def revoke(token_id: str, as_json: AsJson = False) -> None:
    """End one API token."""
    from trimtab.auth import tokens

    with migrated_database().write() as session:
        gone = tokens.revoke(session, actor=OPERATOR, token=tokens.find(session, token_id))
    emit(as_json, gone.model_dump(mode="json"), f"The token '{gone.name}' of {gone.user_name} is revoked.")


@app.command()
def deputies(as_json: AsJson = False) -> None:
    """Show who stands in for whom. Only an officer names a deputy."""
    from sqlalchemy import select

    from trimtab.auth.schemas import DeputyView
    from trimtab.auth.tables import IN_FORCE, Deputy

    with migrated_database().read() as session:
        found = [DeputyView.model_validate(row) for row in session.scalars(select(Deputy).where(IN_FORCE))]
    rows = [(each.deputy, each.officer, f"{each.ends_at:%Y-%m-%d %H:%M} UTC", each.reason) for each in found]
    _list(as_json, found, table(("Deputy", "For", "Until", "Reason"), rows))


@app.command()
def end_deputy(name: str, reason: Why, as_json: AsJson = False) -> None:
    """End the standing-in in which NAME is the officer or the deputy."""
    from trimtab.auth.deputies import relieve
    from trimtab.web import Reasoned

    _change(relieve, as_json, "neither has nor is a deputy now", name=name, reason=Reasoned(reason=reason).reason)


def _change(change: Callable[..., "User"], as_json: bool, outcome: str, **arguments: Any) -> None:
    from trimtab.auth.schemas import UserView

    with migrated_database().write() as session:
        user = UserView.model_validate(change(session, actor=OPERATOR, **arguments))
    emit(as_json, user.model_dump(mode="json"), f"{user.name} {outcome}.")


def _list(as_json: bool, items: "Sequence[BaseModel]", text: str) -> None:
    emit(as_json, {"items": [item.model_dump(mode="json") for item in items]}, text)


def _show(credentials: "Credentials", as_json: bool) -> None:
    emit(
        as_json,
        credentials.model_dump(mode="json"),
        f"User      {credentials.name} ({', '.join(credentials.roles)})",
        f"Password  {credentials.password or 'none, for a service'}",
        f"Token     {credentials.token}",
        f"Keep them now: only their hashes are stored. The token lasts until {credentials.token_expires_at:%Y-%m-%d}.",
    )
