"""Where notifications may go."""

from typing import Annotated, Literal, Self

from pydantic import Field, FilePath, HttpUrl, SecretStr, StringConstraints, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode

Address = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True,
        max_length=254,
        pattern=r"^[A-Za-z0-9_+'-]+(\.[A-Za-z0-9_+'-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*$",
    ),
]
"""One bare e-mail address: no name, list, comment or route."""


class Notifications(BaseSettings):
    overdue_hours: float = Field(4, gt=0, le=24 * 366)
    webhook_targets: Annotated[tuple[HttpUrl, ...], NoDecode] = ()
    """A webhook's URL must be one of these, or lie under it."""
    delivery_timeout_seconds: float = Field(15, gt=0, le=120)

    smtp_host: str | None = None
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_port: int | None = Field(None, ge=1, le=65535)
    smtp_from: Address | None = None
    smtp_user: str | None = None
    smtp_password: SecretStr | None = None
    smtp_password_file: FilePath | None = None

    @field_validator("webhook_targets", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("webhook_targets")
    @classmethod
    def _plain(cls, targets: tuple[HttpUrl, ...]) -> tuple[HttpUrl, ...]:
        if any(url.username or url.password or url.query or url.fragment or "*" in str(url) for url in targets):
            raise ValueError("each is a scheme, a host, and perhaps a port and a path, with no wildcard")
        return targets

    @model_validator(mode="after")
    def _mail_can_leave(self) -> Self:
        if self.smtp_host and not self.smtp_from:
            raise ValueError("TRIMTAB_SMTP_HOST needs TRIMTAB_SMTP_FROM")
        if bool(self.smtp_user) != bool(self.smtp_password or self.smtp_password_file):
            raise ValueError("TRIMTAB_SMTP_USER and TRIMTAB_SMTP_PASSWORD, or its file, go together")
        if self.smtp_user and self.smtp_security == "none":
            raise ValueError("the SMTP password is never sent without TLS: change TRIMTAB_SMTP_SECURITY")
        return self
