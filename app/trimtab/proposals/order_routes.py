from typing import Annotated

from fastapi import APIRouter, Query, Response

from trimtab.auth.dependencies import Anyone
from trimtab.auth.tables import User
from trimtab.db import Database
from trimtab.proposals.order_files import Format, Routing
from trimtab.proposals.release import release_orders
from trimtab.web import Db

router = APIRouter(prefix="/v1", tags=["proposals"])


class Csv(Response):
    media_type = "text/csv"


class Xlsx(Response):
    media_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class Fix(Response):
    media_type = "application/octet-stream"


ANSWERS: dict[Format, type[Response]] = {"csv": Csv, "xlsx": Xlsx, "fix": Fix}


def order_file(
    proposal_id: str, format: Format, user: User, database: Database, routing: Routing | None = None
) -> Response:
    """Release the orders, as a download."""
    file = release_orders(database, actor=user.name, proposal_id=proposal_id, format=format, routing=routing)
    headers = {"Content-Disposition": f'attachment; filename="{proposal_id}.{format}"'}
    return ANSWERS[format](file, headers=headers)


@router.get("/proposals/{proposal_id}/orders.csv", response_class=Csv)
def download_orders(proposal_id: str, user: Anyone, database: Db) -> Response:
    """The unfilled rest of the orders, while approved, unexpired and not halted. Every download is logged."""
    return order_file(proposal_id, "csv", user, database)


@router.get("/proposals/{proposal_id}/orders.xlsx", response_class=Xlsx)
def download_orders_as_xlsx(proposal_id: str, user: Anyone, database: Db) -> Response:
    """The same orders as `orders.csv`, on the same terms, as a workbook."""
    return order_file(proposal_id, "xlsx", user, database)


@router.get("/proposals/{proposal_id}/orders.fix", response_class=Fix)
def download_orders_as_fix(
    proposal_id: str, routing: Annotated[Routing, Query()], user: Anyone, database: Db
) -> Response:
    """The same orders as FIX 4.4 NewOrderSingle messages, one a line. Refused for a paper portfolio."""
    return order_file(proposal_id, "fix", user, database, routing)
