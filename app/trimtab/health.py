from fastapi import APIRouter
from pydantic import BaseModel

from trimtab import schema
from trimtab.errors import UnavailableError
from trimtab.web import Db

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: str = "ok"


@router.get("/healthz")
async def alive() -> Health:
    """The process answers. No token is needed."""
    return Health()


@router.get("/readyz")
def ready(database: Db) -> Health:
    """The database answers, at this release's schema. Proposals and approvals need nothing else."""
    if not schema.is_current(database):
        raise UnavailableError("the database's schema is not this release's: run trimtab migrate")
    return Health()
