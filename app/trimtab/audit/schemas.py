from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from trimtab.audit.tables import Event


class EventView(BaseModel):
    seq: int
    time: datetime
    actor: str = Field(examples=["rita"])
    action: str = Field(examples=["proposal.approved"])
    subject: str = Field(description="The id of what was acted on.")
    data: dict[str, Any]
    previous: str
    hash: str

    @classmethod
    def of(cls, event: Event) -> "EventView":
        return cls.model_validate_json(event.line)
