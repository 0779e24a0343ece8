"""What a job may take."""

from pydantic import Field
from pydantic_settings import BaseSettings


class Jobs(BaseSettings):
    job_timeout_seconds: float = Field(4 * 3600, gt=0)
    lease_seconds: float = Field(30, gt=0)
