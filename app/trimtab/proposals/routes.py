from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form
from sqlalchemy import select

from trimtab.audit import service as audit
from trimtab.audit.signing import receipt_after_commit
from trimtab.auth.dependencies import Anyone, Manager
from trimtab.db import fetch
from trimtab.idempotency import Once
from trimtab.proposals import comments, decisions, fills, lifecycle, replay, risk, service
from trimtab.proposals.schemas import (
    Amendment,
    Approval,
    ApprovedProposal,
    Cancellation,
    Comment,
    FillReport,
    NewComment,
    NewProposal,
    ProposalState,
    ProposalSummary,
    ProposalView,
    Rejection,
    Replay,
)
from trimtab.proposals.tables import Proposal
from trimtab.uploads import Account, Uploaded
from trimtab.web import Config, Db, Name, Page, Paged, where_given

router = APIRouter(prefix="/v1", tags=["proposals"])


@router.post("/portfolios/{portfolio_id}/proposals", status_code=201)
def propose(
    portfolio_id: str, user: Manager, once: Once, settings: Config, body: NewProposal | None = None
) -> ProposalView:
    """Propose a rebalance. A model fault gives an equal-weight proposal with its cause, never an error."""
    return once(
        None, ProposalView, partial(service.propose, settings=settings, actor=user.name, portfolio_id=portfolio_id)
    )


@router.get("/proposals")
def list_proposals(
    _: Anyone, database: Db, paging: Paged, portfolio_id: Name | None = None, state: ProposalState | None = None
) -> Page[ProposalSummary]:
    lifecycle.lapse_outdated(database)
    with database.read() as session:
        query = where_given(select(Proposal), portfolio_id=portfolio_id, state=state)
        return paging.of(session, query, Proposal.id, ProposalSummary.model_validate)


@router.get("/proposals/{proposal_id}")
def get_proposal(proposal_id: str, _: Anyone, database: Db) -> ProposalView:
    return service.get(database, proposal_id)


@router.get("/proposals/{proposal_id}/risk")
def get_proposal_risk(proposal_id: str, _: Anyone, database: Db, settings: Config) -> risk.Risk:
    """Risk before and after, the room under each limit, and the reasons for the largest trades."""
    return risk.risk_of(database, proposal_id, settings.model_timeout_seconds)


@router.post("/proposals/{proposal_id}/approve")
def approve_proposal(
    proposal_id: str, approval: Approval, user: Anyone, database: Db, settings: Config
) -> ApprovedProposal:
    """A risk officer who did not request it approves it. With no orders, it is filled at once.

    Where the mandate asks for two officers, the first approval leaves it pending, with `endorsed_by`.
    """
    view = decisions.approve(database, user=user, proposal_id=proposal_id, approval=approval)
    return ApprovedProposal(receipt=receipt_after_commit(database, settings, view.id), **dict(view))


@router.post("/proposals/{proposal_id}/amend", status_code=201)
def amend_proposal(proposal_id: str, change: Amendment, user: Anyone, database: Db, settings: Config) -> ProposalView:
    """Risk officers only. It makes a new proposal, checked again, which another officer must approve."""
    return decisions.amend(database, settings, user=user, proposal_id=proposal_id, change=change)


@router.post("/proposals/{proposal_id}/comments", status_code=201)
def add_comment(proposal_id: str, comment: NewComment, user: Anyone, once: Once) -> Comment:
    """Managers and risk officers, in any state."""
    return once(comment, Comment, partial(comments.add, user=user, proposal_id=proposal_id, text=comment.text))


@router.get("/proposals/{proposal_id}/comments")
def list_comments(proposal_id: str, _: Anyone, database: Db) -> Page[Comment]:
    """Oldest first, with those on the proposals that it amends."""
    with database.read() as session:
        return Page(items=comments.on(session, proposal_id), next=None)


@router.post("/proposals/{proposal_id}/reject")
def reject_proposal(proposal_id: str, rejection: Rejection, user: Anyone, database: Db) -> ProposalView:
    """Risk officers only."""
    return decisions.reject(database, user=user, proposal_id=proposal_id, reason=rejection.reason)


@router.post("/proposals/{proposal_id}/cancel")
def cancel_proposal(proposal_id: str, cancellation: Cancellation, user: Anyone, database: Db) -> ProposalView:
    """Risk officers only. Withdraws the unfilled rest of an approved proposal."""
    return decisions.cancel(database, user=user, proposal_id=proposal_id, cancellation=cancellation)


@router.post("/proposals/{proposal_id}/replay")
def replay_proposal(proposal_id: str, user: Anyone, database: Db, settings: Config) -> Replay:
    """Work the proposal out again from the versions that it names, and say whether it matches. It is logged."""
    return replay.replay(database, settings, actor=user.name, proposal_id=proposal_id)


@router.post("/proposals/{proposal_id}/fills")
def report_fills(proposal_id: str, report: FillReport, user: Manager, once: Once, database: Db) -> ProposalView:
    """Book what the broker did. The proposal is filled once every order is complete, or the report is final."""
    with database.read() as session:
        fetch(session, Proposal, proposal_id)
    book = partial(fills.report_fills, actor=user.name, proposal_id=proposal_id, report=report)
    # A fill that cannot be booked may be a trade that nobody approved.
    with audit.refusals(database, user.name, "fills.refused", proposal_id, report=report):
        return once(report, ProposalView, book)


@router.post("/proposals/{proposal_id}/fills/file")
def report_fills_from_file(
    proposal_id: str,
    user: Manager,
    upload: Uploaded,
    once: Once,
    database: Db,
    account: Account = None,
    final: Annotated[bool, Form()] = False,
    confirmed: Annotated[bool, Form()] = False,
) -> ProposalView:
    """The same, from a broker's file of executions. A row that was sent before counts once."""
    with database.read() as session:
        report = fills.report_of(session, proposal_id, upload, account, final=final, confirmed=confirmed)
    return report_fills(proposal_id, report, user, once, database)
