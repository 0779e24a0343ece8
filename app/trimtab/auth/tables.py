from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, ForeignKey, Index, Text, bindparam, select
from sqlalchemy.orm import Mapped, column_property, mapped_column

from trimtab import clock
from trimtab.auth.roles import Role
from trimtab.columns import Base, Instant, Json

UserKind = Literal["local", "sso", "service"]
TokenKind = Literal["api", "session", "device"]


class Deputy(Base):
    """A time in which a person stands in for an officer. It is kept, since it tells who an old decision was for."""

    __tablename__ = "deputies"

    id: Mapped[str] = mapped_column(primary_key=True)
    officer: Mapped[str] = mapped_column(ForeignKey("users.name"))
    deputy: Mapped[str] = mapped_column(ForeignKey("users.name"), index=True)
    reason: Mapped[str]
    named_at: Mapped[datetime]
    ends_at: Mapped[datetime]
    ended_by: Mapped[str | None]
    """Who cut it short."""

    @property
    def in_force(self) -> bool:
        return self.ended_by is None and self.ends_at > clock.now()


IN_FORCE: ColumnElement[bool] = Deputy.ended_by.is_(None) & (
    Deputy.ends_at > bindparam("now", callable_=lambda: clock.now(), type_=Instant, unique=True)
)


class User(Base):
    """Never renamed or deleted, so a name in the log means one person for good."""

    __tablename__ = "users"
    __table_args__ = (Index(None, "issuer", "subject", unique=True),)

    name: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[UserKind] = mapped_column(Text)
    own_roles: Mapped[list[Role]] = mapped_column("roles", Json(list[Role]))
    password_hash: Mapped[str]
    """Empty unless the account is local."""
    active: Mapped[bool]
    created_by: Mapped[str]
    created_at: Mapped[datetime]
    issued_by: Mapped[str | None]
    """The admin who was shown its present credentials. Its owner cannot clear this, since that admin could."""
    held_by: Mapped[list[str]] = mapped_column(Json(list[str]))
    """Every other user who has ever had its credentials."""
    issuer: Mapped[str | None]
    subject: Mapped[str | None]
    signed_in_at: Mapped[datetime | None]
    deputy_of: Mapped[str | None] = column_property(
        select(Deputy.officer)
        .where(Deputy.deputy == name, IN_FORCE)
        .limit(1)
        .correlate_except(Deputy)
        .scalar_subquery(),
        expire_on_flush=False,
    )

    @property
    def roles(self) -> list[Role]:
        """Their own, and an officer's while they are a deputy."""
        return sorted({*self.own_roles, Role.RISK_OFFICER}) if self.deputy_of else self.own_roles


class Token(Base):
    __tablename__ = "tokens"

    digest: Mapped[str] = mapped_column(primary_key=True)
    """The SHA-256 of a random secret, which needs no slow hash."""
    id: Mapped[str] = mapped_column(unique=True)
    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"), index=True)
    kind: Mapped[TokenKind] = mapped_column(Text)
    """A bearer token, the dashboard's cookie, or the mark of a browser that has signed in. None serves as another."""
    name: Mapped[str]
    holder: Mapped[str] = mapped_column(ForeignKey("users.name"))
    """The user themselves or, for a service, the person who answers for this token."""
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime]

    @property
    def expired(self) -> bool:
        return self.expires_at <= clock.now()


class Guess(Base):
    """A password that was wrong, or is still being checked, counted against one of the throttle's limits."""

    __tablename__ = "guesses"

    counter: Mapped[str] = mapped_column(primary_key=True)
    attempt: Mapped[str] = mapped_column(primary_key=True)
    made_at: Mapped[datetime] = mapped_column(index=True)
