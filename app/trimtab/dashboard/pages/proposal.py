"""The pages on which a rebalance is decided, amended and filled."""

import logging

from fastapi import Response

from trimtab import clock
from trimtab.dashboard import entries
from trimtab.dashboard.changes import changes_under
from trimtab.dashboard.files import ACCOUNT, files, upload
from trimtab.dashboard.inputs import REASON, Day, Fixed, Hidden, Input, Number, Paragraph, Percent, Rows, Tick
from trimtab.dashboard.mandates import limits_of
from trimtab.dashboard.pages.log import receipt_file
from trimtab.dashboard.rendering import price, quantity
from trimtab.dashboard.screens import ANYONE, DESK, MANAGER, OFFICER, Context, Done, Post, Visit, screen
from trimtab.db import fetch
from trimtab.errors import ForbiddenError
from trimtab.history.routes import download_pack
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import comments, decisions, risk, routes, service
from trimtab.proposals.independence import require_independent
from trimtab.proposals.order_files import Routing
from trimtab.proposals.order_routes import order_file
from trimtab.proposals.schemas import Amendment, Approval, Cancellation, FillReport, NewComment, ProposalView, Rejection
from trimtab.proposals.tables import Proposal
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab_models.errors import some

log = logging.getLogger(__name__)

MANY = 30
"""Above so many assets, the largest changes come first."""
PATIENCE = 3
"""The seconds for which the page waits for the model to explain its trades."""

DIGEST = Hidden("digest", "Digest", required=True)
OVERRIDE = Tick("override", "Override: I have looked into the warning, and accept it.", when_asked=True)
ENDING = (
    Tick("final", "Final: nothing more will be filled."),
    Tick("confirmed", "Confirmed: the figures are right, and are not in the books yet.", when_asked=True),
)
WEIGHT = (Fixed("symbol", "Asset"), Fixed("_now", "Current"), Fixed("_next", "Proposed"), Percent("weight", "Amended"))
FILL = (
    Fixed("symbol", "Asset"),
    Fixed("side", "Side"),
    Fixed("_unfilled", "Unfilled"),
    Fixed("_close", "Close"),
    Number("quantity", "Quantity", required=True),
    Number("price", "Price", required=True),
    Number("fee", "Fee"),
    Input("execution_id", "Broker's id"),
)


def _heading(visit: Visit) -> tuple[ProposalView, Context]:
    found = service.get(visit.database, visit.id)
    changes = changes_under(visit.session, found) if found.state == "lapsed" else None
    return found, {"p": found, "portfolio": fetch(visit.session, Portfolio, found.portfolio_id), "changes": changes}


@screen("/proposals/{id}", "proposal.html")
def proposal(visit: Visit) -> Context:
    found, context = _heading(visit)
    session = visit.session
    model = fetch(session, Model, found.model_id) if found.model_id else None
    manifest = model and registry.manifest_of(model)
    moves = {symbol: -abs(weight - found.current_weights[symbol]) for symbol, weight in found.weights.items()}
    return context | {
        "by_change": sorted(moves, key=moves.__getitem__) if len(moves) > MANY else None,
        "barred": _why_barred(visit, found) if found.state == "pending" else None,
        "expired": found.expires_at <= clock.now(),
        "limits": limits_of(found.mandate),
        "model": model,
        "model_summary": manifest and manifest.summary,
        "comments": comments.on(session, found.id),
        "events": entries.about(session, found.id),
    }


def _why_barred(visit: Visit, found: ProposalView) -> str | None:
    try:
        require_independent(visit.session, visit.user, fetch(visit.session, Proposal, found.id), found)
    except ForbiddenError as refusal:
        return str(refusal)
    return None


@screen("/proposals/{id}/risk", "proposal_risk.html")
def proposal_risk(visit: Visit) -> Context:
    """It loads apart, so that neither its cost nor a failure in it can keep an officer from the decision."""
    found = service.get(visit.database, visit.id)
    try:
        return {"risk": risk.risk_of(visit.database, found.id, PATIENCE), "p": found, "some": some}
    except Exception:
        log.exception("the risk of proposal %s could not be worked out", found.id)
        return {"risk": None, "p": found}


@proposal.action(OFFICER, DIGEST, REASON, OVERRIDE)
def approve(post: Post) -> Done:
    done = decisions.approve(post.database, user=post.user, proposal_id=post.id, approval=post.form.body(Approval))
    if done.state == "pending":
        return Done("Your approval is logged. A second officer must now approve it.")
    return Done("It is approved" + (", and the mandate is ratified." if done.ratifies_mandate else "."))


@proposal.action(OFFICER, DIGEST, REASON, OVERRIDE)
def reject(post: Post) -> Done:
    routes.reject_proposal(post.id, post.form.body(Rejection), post.user, post.database)
    return Done("It is rejected.")


@proposal.action(
    OFFICER,
    REASON,
    Tick("broker_confirmed", "Broker confirmed: the broker has pulled the orders.", when_asked=True),
)
def cancel(post: Post) -> Done:
    routes.cancel_proposal(post.id, post.form.body(Cancellation), post.user, post.database)
    return Done("The unfilled orders are cancelled.")


@proposal.action(DESK, Paragraph("text", "Comment", "It is logged, and cannot be changed.", required=True))
def comment(post: Post) -> Done:
    routes.add_comment(post.id, post.form.body(NewComment), post.user, post.once)
    return Done("Your comment is logged.")


@proposal.action(ANYONE)
def csv(post: Post) -> Response:
    return order_file(post.id, "csv", post.user, post.database)


@proposal.action(ANYONE)
def xlsx(post: Post) -> Response:
    return order_file(post.id, "xlsx", post.user, post.database)


@proposal.action(ANYONE, Input("sender", "SenderCompID"), Input("target", "TargetCompID"), Input("account", "Account"))
def fix(post: Post) -> Response:
    return order_file(post.id, "fix", post.user, post.database, post.form.body(Routing))


@proposal.action(ANYONE)
def pack(post: Post) -> Response:
    return download_pack(post.id, post.user, post.database, post.settings)


@proposal.action(ANYONE)
def replay(post: Post) -> Context:
    return {"replayed": routes.replay_proposal(post.id, post.user, post.database, post.settings)}


proposal.action(ANYONE)(receipt_file)


@screen("/proposals/{id}/amend", "amendment.html", roles=OFFICER)
def amendment(visit: Visit) -> Context:
    found, context = _heading(visit)
    rows = [
        {"symbol": symbol, "_now": f"{found.current_weights[symbol]:.2%}", "_next": f"{weight:.2%}"}
        for symbol, weight in found.weights.items()
        if symbol not in found.left_out
    ]
    return context | {"rows": rows}


@amendment.action(OFFICER, DIGEST, Rows("weights", "Weights", columns=WEIGHT, required=True), REASON)
def amend(post: Post) -> Done:
    made = routes.amend_proposal(post.id, post.form.body(Amendment), post.user, post.database, post.settings)
    return Done("This is your amendment, checked again. Another officer must approve it.", f"/proposals/{made.id}")


@screen("/proposals/{id}/fills", "fills.html", roles=MANAGER)
def fills(visit: Visit) -> Context:
    found, context = _heading(visit)
    rows = [
        {"symbol": order.symbol, "side": order.side, "_unfilled": quantity(rest), "_close": price(order.price)}
        for order in found.orders
        if (rest := found.unfilled[order.symbol])
    ]
    return context | {"rows": rows}


@fills.action(MANAGER, *files("The broker's file of executions"), ACCOUNT, *ENDING)
def book_file(post: Post) -> Done:
    values = post.form.values()
    flags = (values.get("account"), values["final"], values["confirmed"])
    return _booked(routes.report_fills_from_file(post.id, post.user, upload(post), post.once, post.database, *flags))


@fills.action(
    MANAGER,
    Rows("fills", "Fills", "Leave an order's row empty if it has none.", columns=FILL, keyed=False),
    Day("traded_on", "Traded on", "By default, the day after the closes."),
    *ENDING,
)
def book(post: Post) -> Done:
    values = post.form.values()
    typed = [fill | {"traded_on": values.get("traded_on")} for fill in values.get("fills", ())]
    report = post.form.body(FillReport, fills=typed)
    return _booked(routes.report_fills(post.id, report, post.user, post.once, post.database))


def _booked(done: ProposalView) -> Done:
    left = sum(map(bool, done.unfilled.values()))
    state = f"Orders still open: {left}." if done.state == "approved" else f"The proposal is {done.state}."
    return Done(f"The report is booked. {state}", f"/proposals/{done.id}")
