from fastapi import APIRouter, Response

from trimtab.auth.dependencies import Anyone
from trimtab.proposals import release
from trimtab.web import Db

router = APIRouter(prefix="/v1", tags=["proposals"])


class Csv(Response):
    media_type = "text/csv"


@router.get("/proposals/{proposal_id}/orders.csv", response_class=Csv)
def download_orders(proposal_id: str, user: Anyone, database: Db) -> Csv:
    """The unfilled rest of the orders, while approved, unexpired and not halted. Every download is logged."""
    orders = release.release_orders(database, actor=user.name, proposal_id=proposal_id)
    return Csv(
        orders,
        headers={"Content-Disposition": f'attachment; filename="{proposal_id}.csv"', "Cache-Control": "no-store"},
    )
