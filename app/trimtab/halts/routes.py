from fastapi import APIRouter
from sqlalchemy import select

from trimtab.auth.dependencies import Anyone
from trimtab.halts import service
from trimtab.halts.schemas import HaltView, NewHalt
from trimtab.halts.tables import Halt
from trimtab.web import Db, Page, Paged, Reasoned

router = APIRouter(prefix="/v1/halts", tags=["halts"])


@router.post("", status_code=201)
def halt_trading(request: NewHalt, user: Anyone, database: Db) -> HaltView:
    """Managers and risk officers. Pending proposals lapse, and nothing is proposed, approved or released."""
    return service.halt(database, user=user, request=request)


@router.post("/{halt_id}/resume")
def resume_trading(halt_id: str, request: Reasoned, user: Anyone, database: Db) -> HaltView:
    """Risk officers only. Approved orders that have not expired can then be downloaded again."""
    return service.resume(database, user=user, halt_id=halt_id, reason=request.reason)


@router.get("")
def list_halts(_: Anyone, database: Db, paging: Paged, in_force: bool = False) -> Page[HaltView]:
    with database.read() as session:
        return paging.of(session, service.in_force() if in_force else select(Halt), Halt.id, HaltView.model_validate)
