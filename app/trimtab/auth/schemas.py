from datetime import datetime

from pydantic import BaseModel, Field

from trimtab.auth.roles import Role


class UserView(BaseModel, from_attributes=True):
    name: str
    roles: list[Role]
    active: bool
    created_by: str
    created_at: datetime


class Credentials(BaseModel):
    """Shown once. Only their hashes are stored."""

    name: str
    roles: list[Role]
    token: str = Field(description="For the API.")
    password: str = Field(description="For the dashboard.")
