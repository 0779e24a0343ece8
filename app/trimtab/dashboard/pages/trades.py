"""Lists the proposals, and finds the one behind a trade."""

from sqlalchemy import select

from trimtab.dashboard.inputs import Day, Input, Tick, any_of
from trimtab.dashboard.names import WHICH_PORTFOLIO, names_of, portfolios_by_id
from trimtab.dashboard.screens import Context, Visit, screen
from trimtab.history.search import Search, find
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals.lifecycle import lapse_outdated
from trimtab.proposals.schemas import ProposalState
from trimtab.proposals.tables import Proposal
from trimtab.web import where_given

FILTERS = (Input("symbol", "Symbol"), Day("start", "From"), Day("end", "To"), Tick("unapproved", "Unapproved too"))


@screen("/proposals", "proposals.html", WHICH_PORTFOLIO, any_of("state", "State", ProposalState))
def proposals(visit: Visit) -> Context:
    context, query = _listing(visit), where_given(select(Proposal), **visit.filter.values())
    return context | {"page": visit.paging.of(visit.session, query, Proposal.id, lambda proposal: proposal)}


@screen("/trades", "trades.html", WHICH_PORTFOLIO, *FILTERS)
def trades(visit: Visit) -> Context:
    context = _listing(visit) | {"page": None}
    with visit.filter.keeping_refusals():
        context["page"] = find(visit.session, visit.filter.body(Search), visit.paging)
    return context


def _listing(visit: Visit) -> Context:
    lapse_outdated(visit.database)
    visit.filter.options = {"portfolio_id": names_of(visit.session, Portfolio)}
    return {"portfolios": portfolios_by_id(visit.session)}
