"""What a request may take."""

from pydantic import Field
from pydantic_settings import BaseSettings


class Limits(BaseSettings):
    upload_megabytes: float = Field(1000, gt=0)
    shutdown_seconds: int = Field(30, ge=1)
    """How long a stopping server waits for the requests under way."""
    requests_per_minute: int = Field(30_000, gt=0)
    """For each user, and for each address whose requests name none."""
