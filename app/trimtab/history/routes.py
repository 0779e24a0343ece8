from typing import Annotated

from fastapi import APIRouter, Depends, Response

from trimtab.auth.dependencies import Anyone
from trimtab.history import pack, search
from trimtab.proposals.lifecycle import lapse_outdated
from trimtab.web import Config, Db, Page, Paged

router = APIRouter(prefix="/v1", tags=["history"])


class Zip(Response):
    media_type = "application/zip"


@router.get("/trades")
def search_trades(
    wanted: Annotated[search.Search, Depends()], _: Anyone, database: Db, paging: Paged
) -> Page[search.FoundTrade]:
    """Approved orders, each with its proposal. A date matches its closes, or any day up to its last fill."""
    lapse_outdated(database)
    with database.read() as session:
        return search.find(session, wanted, paging)


@router.get("/proposals/{proposal_id}/pack.zip", response_class=Zip)
def download_pack(proposal_id: str, user: Anyone, database: Db, settings: Config) -> Zip:
    """The decision's whole record: the proposal, its evidence, approvals, fills and log entries. It is logged."""
    content = pack.pack(database, settings, actor=user.name, proposal_id=proposal_id)
    return Zip(content, headers={"Content-Disposition": f'attachment; filename="{proposal_id}.zip"'})
