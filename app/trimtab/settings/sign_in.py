"""How people sign in."""

from pydantic_settings import BaseSettings


class SignIn(BaseSettings):
    public_url: str | None = None
    """Where browsers reach the dashboard."""
