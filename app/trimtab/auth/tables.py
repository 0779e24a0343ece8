from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from trimtab.auth.roles import Role
from trimtab.columns import Base, Json


class User(Base):
    """Never renamed or deleted, so a name in the log means one person for good."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    roles: Mapped[list[Role]] = mapped_column(Json(list[Role]))
    password_hash: Mapped[str]
    active: Mapped[bool]
    created_by: Mapped[str]
    created_at: Mapped[datetime]


class Token(Base):
    __tablename__ = "tokens"

    digest: Mapped[str] = mapped_column(primary_key=True)
    """The SHA-256 of a random secret, which needs no slow hash."""
    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"), index=True)
    kind: Mapped[str]
    """`api` for a bearer token, `session` for the dashboard's cookie. Neither serves as the other."""
    expires_at: Mapped[datetime | None]
