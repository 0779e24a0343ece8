"""What a job may take."""

import psutil
from pydantic import Field
from pydantic_settings import BaseSettings


class Jobs(BaseSettings):
    job_timeout_seconds: float = Field(4 * 3600, gt=0)
    job_memory_megabytes: float = Field(default_factory=lambda: 0.8 * psutil.virtual_memory().total / 1e6, gt=0)
    lease_seconds: float = Field(30, gt=0)
