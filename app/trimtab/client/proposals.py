from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, Unpack

from trimtab.client.connection import File, Hints, Part, at, once
from trimtab.proposals.schemas import ApprovedProposal, Comment, NewFill, ProposalState, ProposalSummary, ProposalView


class Proposals(Part):
    def propose(self, portfolio_id: str, *, key: str | None = None) -> ProposalView:
        return self.api.post(ProposalView, at("portfolios", portfolio_id, "proposals"), {}, once(key))

    def get(self, proposal_id: str) -> ProposalView:
        return self.api.get(ProposalView, at("proposals", proposal_id))

    def list(self, *, portfolio_id: str | None = None, state: ProposalState | None = None) -> Iterator[ProposalSummary]:
        return self.api.pages(ProposalSummary, "proposals", portfolio_id=portfolio_id, state=state)

    def approve(self, proposal_id: str, *, digest: str, reason: str, override: bool = False) -> ApprovedProposal:
        """`digest` is that of the proposal as it was seen. The first of two officers leaves it pending."""
        body = {"digest": digest, "reason": reason, "override": override}
        return self.api.post(ApprovedProposal, at("proposals", proposal_id, "approve"), body)

    def reject(self, proposal_id: str, *, reason: str) -> ProposalView:
        return self.api.post(ProposalView, at("proposals", proposal_id, "reject"), {"reason": reason})

    def amend(self, proposal_id: str, weights: Mapping[str, float], *, digest: str, reason: str) -> ProposalView:
        """The new proposal, for another officer."""
        body = {"digest": digest, "reason": reason, "weights": weights}
        return self.api.post(ProposalView, at("proposals", proposal_id, "amend"), body)

    def cancel(self, proposal_id: str, *, reason: str, broker_confirmed: bool = False) -> ProposalView:
        body = {"reason": reason, "broker_confirmed": broker_confirmed}
        return self.api.post(ProposalView, at("proposals", proposal_id, "cancel"), body)

    def comment(self, proposal_id: str, text: str) -> Comment:
        return self.api.post(Comment, at("proposals", proposal_id, "comments"), {"text": text}, once(None))

    def comments(self, proposal_id: str) -> Iterator[Comment]:
        return self.api.pages(Comment, at("proposals", proposal_id, "comments"))

    def orders(
        self,
        proposal_id: str,
        format: Literal["csv", "xlsx", "fix"] = "csv",
        *,
        sender: str | None = None,
        target: str | None = None,
        account: str | None = None,
    ) -> bytes:
        """Release the unfilled rest of the orders. The last three are for FIX."""
        path = at("proposals", proposal_id, f"orders.{format}")
        return self.api.download(path, sender=sender, target=target, account=account)

    def report_fills(
        self,
        proposal_id: str,
        fills: Iterable[NewFill | Mapping[str, object]],
        *,
        final: bool = False,
        confirmed: bool = False,
        key: str | None = None,
    ) -> ProposalView:
        body = {"fills": [dict(fill) for fill in fills], "final": final, "confirmed": confirmed}
        return self.api.post(ProposalView, at("proposals", proposal_id, "fills"), body, once(key))

    def report_fills_from_file(
        self,
        proposal_id: str,
        file: File,
        *,
        account: str | None = None,
        final: bool = False,
        confirmed: bool = False,
        key: str | None = None,
        **hints: Unpack[Hints],
    ) -> ProposalView:
        """From a broker's file of executions. A row that was sent before counts once."""
        form = {"account": account, "final": final, "confirmed": confirmed, **hints}
        return self.api.upload(ProposalView, at("proposals", proposal_id, "fills", "file"), [file], form, once(key))
