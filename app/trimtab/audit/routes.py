from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from trimtab.audit import keys, reading, search, signing
from trimtab.audit.checkpoints import Checkpoint, PublicKey, Receipt
from trimtab.audit.schemas import EventView
from trimtab.audit.tables import Event
from trimtab.auth.dependencies import Anyone
from trimtab.errors import NotFoundError
from trimtab.web import Config, Db, Name, Page, Paged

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
    actor: Name | None = None,
    since: Annotated[datetime | None, Query(description="From this time on. Without an offset, it is in UTC.")] = None,
    until: Annotated[datetime | None, Query(description="Before this time.")] = None,
    order: Literal["oldest", "newest"] = "oldest",
) -> Page[EventView]:
    """The log, or the entries that match every filter given."""
    with database.read() as session:
        query = search.matching(subject, action, actor, since, until)
        return paging.of(session, query, Event.seq, EventView.of, descending=order == "newest")


@router.get("/export", response_class=JsonLines, status_code=200)
def export_log(_: Anyone, database: Db) -> JsonLines:
    """The whole log as JSON Lines, which `trimtab audit verify FILE` checks offline."""
    return JsonLines(reading.export(database), headers={"Content-Disposition": 'attachment; filename="audit.jsonl"'})


@router.get("/checkpoint")
def get_checkpoint(_: Anyone, database: Db, settings: Config) -> Checkpoint:
    """A signed statement of the log's size and last hash. Keep it where the database's operator cannot reach."""
    with database.read() as session:
        return signing.checkpoint(session, settings)


@router.get("/key")
def get_public_key(_: Anyone, database: Db, settings: Config) -> PublicKey:
    """The public key that checkpoints are verified with."""
    with database.read() as session:
        return PublicKey.of(keys.signing_key(session, settings).public_key())


@router.get("/receipts/{subject_id}")
def get_receipt(_: Anyone, database: Db, settings: Config, subject_id: str) -> Receipt:
    """The log's entries for a proposal's or a model's approval, with a checkpoint that covers them."""
    with database.read() as session:
        receipt = signing.receipt(session, settings, subject_id) if subject_id.isprintable() else None
    if receipt is None:
        raise NotFoundError(f"the log holds no approval of {subject_id!r:.80}")
    return receipt
