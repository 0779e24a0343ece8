from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from trimtab.auth.roles import Role
from trimtab.auth.tables import UserKind
from trimtab.web import Body, Name, Reasoned, View

TOKEN_DAYS = 90

Password = Annotated[str, StringConstraints(strip_whitespace=True, max_length=256), Field(repr=False)]
Roles = Annotated[list[Role], Field(min_length=1, examples=[["manager"]])]
Holder = Annotated[
    Name | None, Field(description="For a service: the person who will keep the token. By default, you.")
]


class NewUser(Body):
    name: Name = Field(examples=["mia"])
    roles: Roles
    service: bool = Field(False, description="A program's account: it has no password, and never approves.")
    holder: Holder = None


class RoleChange(Body):
    roles: Roles


class PasswordChange(Body):
    old: Password
    new: Annotated[Password, StringConstraints(min_length=12)]


class NewToken(Body):
    name: Name = Field(description="What it is for.", examples=["laptop"])
    days: int = Field(TOKEN_DAYS, ge=1, le=366)
    service: Name | None = Field(None, description="Admins only: the service account that it is for.")
    holder: Holder = None


class NewDeputy(Reasoned):
    deputy: Name = Field(examples=["dan"])
    days: int = Field(ge=1, le=60, description="From now.", examples=[14])


class UserView(View):
    name: str
    kind: UserKind
    roles: list[Role] = Field(description="With `risk_officer` while they are a deputy.")
    own_roles: list[Role]
    deputy_of: str | None
    active: bool
    created_by: str
    created_at: datetime
    signed_in_at: datetime | None
    issued_by: str | None = Field(description="The admin who was shown its present credentials.")
    held_by: list[str] = Field(description="Who has ever had its credentials, and so cannot approve its requests.")


class Credentials(BaseModel):
    """Shown once. Only their hashes are stored."""

    name: str
    roles: list[Role]
    token: str = Field(description="For the API.", repr=False)
    token_expires_at: datetime
    password: str | None = Field(description="For the dashboard. A service has none.", repr=False)


class TokenView(View):
    id: str
    name: str
    user_name: str
    holder: str
    created_at: datetime
    expires_at: datetime
    expired: bool


class IssuedToken(TokenView):
    token: str = Field(description="Shown once.", repr=False)


class DeputyView(View):
    id: str
    officer: str
    deputy: str
    reason: str
    named_at: datetime
    ends_at: datetime
    ended_by: str | None = Field(description="Who cut it short.")
    in_force: bool
