"""What the requests for plans share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Seed = Annotated[int, Field(ge=0, lt=2**32, description="The same seed gives the same answer.")]
MOST_MONEY = 1e15


class Request(BaseModel):
    """An unknown field is refused, never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
