from collections.abc import Iterator

from trimtab.client.connection import Part, at, once
from trimtab.halts.schemas import HaltView


class Halts(Part):
    def halt(self, *, reason: str, portfolio_id: str | None = None) -> HaltView:
        """By default, all portfolios. Halting twice gives the halt in force, so it is retried."""
        return self.api.post(HaltView, "halts", {"reason": reason, "portfolio_id": portfolio_id}, once(None))

    def resume(self, halt_id: str, *, reason: str) -> HaltView:
        return self.api.post(HaltView, at("halts", halt_id, "resume"), {"reason": reason})

    def list(self, *, in_force: bool = False) -> Iterator[HaltView]:
        return self.api.pages(HaltView, "halts", in_force=in_force)
