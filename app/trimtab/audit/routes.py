from typing import Literal

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from trimtab.audit import service
from trimtab.audit.schemas import EventView
from trimtab.audit.tables import Event
from trimtab.auth.dependencies import Anyone
from trimtab.web import Db, Name, Page, Paged, where_given

router = APIRouter(prefix="/v1/audit", tags=["audit"])


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


@router.get("")
def list_events(
    _: Anyone,
    database: Db,
    paging: Paged,
    subject: Name | None = None,
    action: Name | None = None,
    order: Literal["oldest", "newest"] = "oldest",
) -> Page[EventView]:
    """The log, or the part about one subject or action."""
    with database.read() as session:
        query = where_given(select(Event), subject=subject, action=action)
        return paging.of(session, query, Event.seq, EventView.of, descending=order == "newest")


@router.get("/export", response_class=JsonLines, status_code=200)
def export_log(_: Anyone, database: Db) -> JsonLines:
    """The whole log as JSON Lines, which `trimtab audit verify FILE` checks offline."""
    batches = ("".join(f"{event.line}\n" for event in batch) for batch in service.all_events(database))
    return JsonLines(batches, headers={"Content-Disposition": 'attachment; filename="audit.jsonl"'})
