from fastapi import APIRouter
from pydantic import BaseModel
from sqlalchemy import text

from trimtab import schema
from trimtab.audit import service as audit
from trimtab.errors import UnavailableError
from trimtab.web import Db

router = APIRouter(tags=["health"])

WRITABLE = text(
    "SELECT current_setting('transaction_read_only') = 'off' AND has_table_privilege('audit_events', 'INSERT')"
)


class Health(BaseModel):
    status: str = "ok"


@router.get("/healthz")
async def alive() -> Health:
    """The process answers. No token is needed."""
    return Health()


@router.get("/readyz")
def ready(database: Db) -> Health:
    """The database answers, at this release's schema, and takes writes. Proposals and approvals need nothing else."""
    if not schema.is_current(database):
        raise UnavailableError("the database's schema is not this release's: run trimtab migrate")
    with database.read() as session:
        if audit.is_closed(session):
            raise UnavailableError(audit.MOVED)
        if database.engine.name == "postgresql" and not session.scalar(WRITABLE):
            raise UnavailableError("the audit log cannot be written: the database is read-only, or this role may not")
    return Health()
