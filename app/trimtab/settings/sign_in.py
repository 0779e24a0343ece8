"""How people sign in."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import FilePath, SecretStr, StringConstraints, model_validator
from pydantic_settings import BaseSettings

Address = Annotated[str, StringConstraints(pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$")]


class SignIn(BaseSettings):
    public_url: Address | None = None
    """Where browsers reach the dashboard."""
    oidc_issuer: Address | None = None
    """Turns single sign-on on."""
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_client_secret_file: FilePath | None = None
    oidc_scopes: str = "profile"
    """Asked for beside `openid`."""
    oidc_name_claim: str = "preferred_username"
    oidc_groups_claim: str = "groups"
    oidc_roles: dict[Literal["viewer", "manager", "risk_officer", "admin"], list[str]] = {}
    """For each role, the provider's groups that have it."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.oidc_issuer:
            if lacking := [name for name in ("public_url", "oidc_client_id", "oidc_roles") if not getattr(self, name)]:
                raise ValueError("single sign-on also needs " + ", ".join(f"TRIMTAB_{n.upper()}" for n in lacking))
            issuer = urlsplit(self.oidc_issuer)
            if issuer.scheme != "https" and issuer.hostname not in ("localhost", "127.0.0.1", "::1"):
                raise ValueError("TRIMTAB_OIDC_ISSUER must begin with https://, unless it is on this machine")
        return self

    def oidc_secret(self) -> str | None:
        if self.oidc_client_secret_file:
            return self.oidc_client_secret_file.read_text().strip()
        return self.oidc_client_secret.get_secret_value() if self.oidc_client_secret else None
