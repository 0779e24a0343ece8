"""Hands approved orders out, as CSV."""

import csv
import io

from trimtab import clock
from trimtab.audit import service as audit
from trimtab.db import Database
from trimtab.errors import ConflictError
from trimtab.halts import service as halts
from trimtab.proposals import lifecycle, service
from trimtab_models.market.money import plain
from trimtab_models.spreadsheet import as_text

COLUMNS = ("order_id", "symbol", "side", "quantity", "price", "portfolio_id", "paper")


def release_orders(database: Database, *, actor: str, proposal_id: str) -> str:
    """The unfilled rest of each order, while the proposal is approved, unexpired and not halted."""
    with audit.attempt(database, actor, "orders.refused", proposal_id) as session:
        _, proposal = lifecycle.lock(session, proposal_id)
        if proposal.state != "approved":
            raise ConflictError(f"proposal {proposal.id} is {proposal.state}: only approved orders are released")
        if proposal.expires_at <= clock.now():
            raise ConflictError(f"proposal {proposal.id} has expired: report any fills as final, or have it cancelled")
        halts.require_trading(session, proposal.portfolio_id)
        seen = service.view(session, proposal)
        paper = str(seen.paper).lower()
        rows = [
            (order.id, as_text(order.symbol), order.side, plain(rest), plain(order.price), seen.portfolio_id, paper)
            for order in seen.orders
            if (rest := seen.unfilled[order.symbol])
        ]
        proposal.released_at = proposal.released_at or clock.now()
        orders = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
        audit.record(session, actor, "orders.released", proposal.id, orders=orders)
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *rows])
    return text.getvalue()
