"""What all routes share: the application's resources, checked text, and paged lists."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from sqlalchemy import BigInteger, Select, literal
from sqlalchemy.orm import InstrumentedAttribute, Session

from trimtab.db import Database
from trimtab.settings import Settings
from trimtab_models.errors import InputError

Item = TypeVar("Item")

ONE_LINE = r"^[^\x00-\x1f\x7f]*$"
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=ONE_LINE)]
Reason = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=4000, pattern=r"^[^\x00]*$"),
    Field(description="Why, for the log.", examples=["Within limits."]),
]


class Body(BaseModel):
    """A request. A misspelt field is refused, never ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Reasoned(Body):
    reason: Reason


class View(BaseModel):
    """An answer, which can be made from a table's row."""

    model_config = ConfigDict(from_attributes=True)


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass it as `cursor` to get the next page. Null on the last.")


class Paging:
    def __init__(
        self,
        cursor: Annotated[Name | None, Query(description="The `next` of the page before.")] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> None:
        self.cursor, self.limit = cursor, limit

    def of(
        self,
        session: Session,
        query: Select[Any],
        key: InstrumentedAttribute[Any],
        view: Callable[[Any], Item],
        *,
        descending: bool = True,
    ) -> Page[Item]:
        """The page of `query`, in the order of `key`."""
        if self.cursor:
            query = query.where(key < self._position(key) if descending else key > self._position(key))
        rows: Sequence[Any] = session.scalars(
            query.order_by(key.desc() if descending else key).limit(self.limit + 1)
        ).all()
        more = str(getattr(rows[self.limit - 1], key.key)) if len(rows) > self.limit else None
        return Page(items=[view(row) for row in rows[: self.limit]], next=more)

    def _position(self, key: InstrumentedAttribute[Any]) -> object:
        if key.type.python_type is not int:
            return self.cursor
        if not (self.cursor and self.cursor.isdecimal() and len(self.cursor) < 19):
            raise InputError("cursor: it must be the `next` of an earlier page")
        return literal(int(self.cursor), BigInteger)


def where_given(query: Select[Any], **values: object) -> Select[Any]:
    """Filter by the columns whose value is not None."""
    return query.filter_by(**{name: value for name, value in values.items() if value is not None})


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


Db = Annotated[Database, Depends(_database)]
Config = Annotated[Settings, Depends(_settings)]
Paged = Annotated[Paging, Depends()]
