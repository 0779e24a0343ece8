from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.auth.roles import Role
from trimtab.cli.connection import OPERATOR, migrated_database
from trimtab.cli.output import AsJson, emit, table

if TYPE_CHECKING:
    from trimtab.auth.schemas import Credentials

app = typer.Typer(help="Add, list, reset and disable users.", no_args_is_help=True)


@app.command()
def add(
    name: str, role: Annotated[list[Role], typer.Option(help="Repeat it for more.")], as_json: AsJson = False
) -> None:
    """Create a user, and show their token and password once."""
    from trimtab.auth.service import add_user

    with migrated_database().write() as session:
        credentials = add_user(session, actor=OPERATOR, name=name, roles=role)
    _show(credentials, as_json)


@app.command()
def reset(name: str, as_json: AsJson = False) -> None:
    """Replace a user's token and password, and enable them."""
    from trimtab.auth.service import reset_user

    with migrated_database().write() as session:
        credentials = reset_user(session, actor=OPERATOR, name=name)
    _show(credentials, as_json)


@app.command()
def disable(name: str, as_json: AsJson = False) -> None:
    """Shut a user out at once."""
    from trimtab.auth.service import disable_user

    with migrated_database().write() as session:
        disable_user(session, actor=OPERATOR, name=name)
    emit(as_json, {"name": name, "active": False}, f"{name} is disabled.")


@app.command("list")
def list_users(as_json: AsJson = False) -> None:
    """Show every user."""
    from sqlalchemy import select

    from trimtab.auth.schemas import UserView
    from trimtab.auth.tables import User

    with migrated_database().read() as session:
        users = [UserView.model_validate(user) for user in session.scalars(select(User).order_by(User.name))]
    rows = [(user.name, ", ".join(user.roles), "active" if user.active else "disabled") for user in users]
    emit(as_json, {"items": [user.model_dump(mode="json") for user in users]}, table(("Name", "Roles", "State"), rows))


def _show(credentials: "Credentials", as_json: bool) -> None:
    emit(
        as_json,
        credentials.model_dump(),
        f"User      {credentials.name} ({', '.join(credentials.roles)})",
        f"Password  {credentials.password}",
        f"Token     {credentials.token}",
        "Keep them now: only their hashes are stored.",
    )
