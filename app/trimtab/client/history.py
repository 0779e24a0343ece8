from collections.abc import Iterator
from datetime import date

from trimtab.audit.checkpoints import Checkpoint
from trimtab.audit.schemas import EventView
from trimtab.client.connection import Part, at
from trimtab.history.search import FoundTrade


class History(Part):
    def trades(
        self,
        *,
        portfolio_id: str | None = None,
        symbol: str | None = None,
        start: date | None = None,
        end: date | None = None,
        unapproved: bool = False,
    ) -> Iterator[FoundTrade]:
        """Approved orders, each with its proposal, the latest first."""
        query = {"portfolio_id": portfolio_id, "symbol": symbol, "start": start, "end": end, "unapproved": unapproved}
        return self.api.pages(FoundTrade, "trades", **query)

    def pack(self, proposal_id: str) -> bytes:
        """A decision's whole record, as a zip file."""
        return self.api.download(at("proposals", proposal_id, "pack.zip"))

    def events(self, *, subject: str | None = None, action: str | None = None) -> Iterator[EventView]:
        """The log's entries, oldest first."""
        return self.api.pages(EventView, "audit", subject=subject, action=action)

    def checkpoint(self) -> Checkpoint:
        return self.api.get(Checkpoint, "audit/checkpoint")
