"""What a request may take."""

from pydantic import Field
from pydantic_settings import BaseSettings


class Limits(BaseSettings):
    upload_megabytes: float = Field(256, gt=0)
