"""A portfolio's cash and positions."""

from sqlalchemy import select
from sqlalchemy.orm import load_only

from trimtab.books import routes
from trimtab.books.schemas import Application, CashEvent, NewReserve, OutsideChange
from trimtab.books.tables import Reconciliation
from trimtab.dashboard.files import ACCOUNT, AS_OF, files, upload
from trimtab.dashboard.inputs import REASON, Choice, Day, Number, Rows, Several, Tick
from trimtab.dashboard.pages.opening import OUTSIDE
from trimtab.dashboard.pages.portfolio import heading
from trimtab.dashboard.screens import MANAGER, Context, Done, Post, Visit, screen
from trimtab.datasets import service as datasets
from trimtab.db import fetch
from trimtab.portfolios.service import holdings_of
from trimtab.portfolios.tables import Holdings, Portfolio
from trimtab.web import Reasoned
from trimtab_models.errors import some
from trimtab_models.market.book import latest_quotes

KINDS = {"income": "Income", "fee": "Fee", "deposit": "Deposit", "withdrawal": "Withdrawal"}
AMOUNT = Number("amount", "Amount", required=True)


@screen("/portfolios/{id}/books", "books.html")
def books(visit: Visit) -> Context:
    session, portfolio = visit.session, fetch(visit.session, Portfolio, visit.id)
    panel = datasets.panel_of(session, datasets.latest(session, portfolio.dataset_id), portfolio.symbols)
    held = holdings_of(session, portfolio)
    shown = (Holdings.version, Holdings.event, Holdings.cash, Holdings.reason, Holdings.created_by, Holdings.created_at)
    versions = select(Holdings).filter_by(portfolio_id=portfolio.id).options(load_only(*shown))
    compared = select(Reconciliation).filter_by(portfolio_id=portfolio.id).order_by(Reconciliation.id.desc()).limit(1)
    return heading(visit) | {
        "book": held.whole_book(latest_quotes(panel)),
        "reserves": {each.id: f"{each.amount:,.2f}, due {each.due}" for each in held.reserves},
        "page": visit.paging.of(session, versions, Holdings.version, lambda version: version),
        "compared": session.scalar(compared),
    }


@books.action(
    MANAGER,
    Choice("kind", "Kind", options=KINDS, required=True),
    AMOUNT,
    Choice("reserve_id", "Paid from the reserve", "If there are reserves, a withdrawal must say.", empty=""),
    REASON,
    Tick("confirmed", "Confirmed: it overdraws the cash.", when_asked=True),
)
def book_cash(post: Post) -> Done:
    none = {"reserve_id": None} if post.form.values().get("reserve_id") == "none" else {}
    booked = routes.book_cash(post.id, post.form.body(CashEvent, **none), post.user, post.once)
    return Done(f"It is booked. The cash is now {booked.cash:,.2f}.")


@books.action(
    MANAGER, AMOUNT, Day("due", "Due", required=True), Day("start", "Set aside from", "By default, at once."), REASON
)
def reserve(post: Post) -> Done:
    routes.reserve_cash(post.id, post.form.body(NewReserve), post.user, post.once)
    return Done("The cash is reserved.")


@books.action(MANAGER, REASON)
def release(post: Post) -> Done:
    routes.release_reserve(post.id, post.item, post.form.body(Reasoned), post.user, post.once)
    return Done("The reserve is released.")


@books.action(
    MANAGER,
    Rows("positions", "Add or reprice", columns=OUTSIDE),
    Several("removed", "Remove", "Symbols, with commas."),
    REASON,
)
def change_outside(post: Post) -> Done:
    values = post.form.values()
    removed, priced = dict.fromkeys(values.get("removed", ())), values.get("positions", {})
    if both := sorted(removed.keys() & priced):
        raise post.form.refusal(removed=f"the table above also holds {some(both)}")
    positions = removed | priced
    routes.change_outside_positions(post.id, post.form.body(OutsideChange, positions=positions), post.user, post.once)
    return Done("The outside positions are saved.")


@books.action(MANAGER, *files("The broker's file of positions"), ACCOUNT, AS_OF)
def compare(post: Post) -> Done:
    values = post.form.values()
    routes.reconcile(post.id, post.user, upload(post), post.once, values.get("account"), values.get("as_of"))
    return Done("The file is compared with the books. Nothing changes until you apply it.")


@books.action(MANAGER, REASON, Tick("confirmed", "Confirmed: I accept the warnings.", when_asked=True))
def apply(post: Post) -> Done:
    routes.apply_reconciliation(post.item, post.form.body(Application), post.user, post.once)
    return Done("The books are reconciled.")
