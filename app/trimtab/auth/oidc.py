"""Asks an OpenID provider who someone is, by the code flow with PKCE.

The state, the nonce and the verifier all derive from one secret in the browser's cookie. So nothing is stored for a
stranger, any replica can finish what another began, and an answer serves only the browser that asked for it.
"""

import hmac
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from requests import RequestException

from trimtab.errors import NotFoundError, UnauthenticatedError, UnavailableError
from trimtab.settings import Settings

log = logging.getLogger(__name__)

CALLBACK = "/sign-in/sso/callback"


class Identity(NamedTuple):
    issuer: str
    subject: str
    name: str
    groups: list[str]


class Provider(OAuth2Mixin, OpenIDMixin, BaseApp):  # type: ignore[misc]
    client_cls = OAuth2Session


def begin(settings: Settings, secret: str) -> str:
    """Where to send the browser."""
    with _provider(settings) as provider:
        proofs = {use: _derive(secret, use) for use in ("state", "nonce", "code_verifier")}
        return str(provider.create_authorization_url(**proofs)["url"])


def finish(settings: Settings, secret: str, answer: Mapping[str, str]) -> Identity:
    """Who the provider says it is. Authlib checks the token's signature, issuer, audience, expiry and nonce."""
    with _provider(settings) as provider:
        if not secret or not hmac.compare_digest(answer.get("state", "").encode(), _derive(secret, "state").encode()):
            raise UnauthenticatedError("this sign-in took too long, or began in another browser: try again")
        if not answer.get("code"):
            log.warning("the identity provider answered %.200r", answer.get("error"))
            raise UnauthenticatedError("the identity provider did not sign you in")
        token = provider.fetch_access_token(code=answer["code"], code_verifier=_derive(secret, "code_verifier"))
        claims = provider.parse_id_token(token, _derive(secret, "nonce"), leeway=60)
        if not claims:
            raise UnauthenticatedError("the identity provider sent no ID token")
        wanted = (settings.oidc_name_claim, settings.oidc_groups_claim)
        if not all(_claim(claims, name) for name in wanted) and "userinfo_endpoint" in provider.server_metadata:
            claims = provider.userinfo(token={**token, "userinfo": claims}) | claims
    names, groups = (_claim(claims, name) for name in wanted)
    subject = claims["sub"]
    if not (isinstance(subject, str) and 0 < len(subject) <= 255 and subject.isprintable()):
        raise UnauthenticatedError("the identity provider sent no usable subject")
    return Identity(claims["iss"], subject, names[0] if names else "", groups)


@contextmanager
def _provider(settings: Settings) -> Iterator[Provider]:
    """Its keys and addresses are read for each sign-in, so a rotation needs no restart."""
    if not (settings.oidc_issuer and settings.public_url):
        raise NotFoundError("single sign-on is not set up")
    client = {"scope": f"openid {settings.oidc_scopes}", "code_challenge_method": "S256", "default_timeout": 5}
    try:
        yield Provider(
            None,
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_secret(),
            issuer=settings.oidc_issuer,
            server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs=client | {"redirect_uri": settings.public_url.rstrip("/") + CALLBACK},
        )
    except RequestException as error:
        log.error("the identity provider is unavailable: %s", error)
        raise UnavailableError("the identity provider cannot be reached: try again, or use a local account") from None
    except AuthlibBaseError as error:
        log.warning("single sign-on was refused: %s", error)
        raise UnauthenticatedError(f"the identity provider's answer was refused ({error!s:.200})") from None


def _derive(secret: str, use: str) -> str:
    return hmac.digest(secret.encode(), use.encode(), "sha256").hex()


def _claim(claims: Mapping[str, Any], name: str) -> list[str]:
    """Its texts. Dots lead into nested claims, unless a claim has that very name."""
    value: Any = claims
    for step in [name] if name in claims else name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
