"""Where notifications may go."""

from pydantic import Field
from pydantic_settings import BaseSettings


class Notifications(BaseSettings):
    overdue_hours: float = Field(4, gt=0)
