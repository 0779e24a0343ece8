"""The kill switch."""

from sqlalchemy import select

from trimtab.dashboard.inputs import REASON, Choice
from trimtab.dashboard.names import names_of, portfolios_by_id
from trimtab.dashboard.screens import DESK, OFFICER, Context, Done, Post, Visit, screen
from trimtab.halts import routes, service
from trimtab.halts.schemas import NewHalt
from trimtab.halts.tables import Halt
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals.tables import Proposal
from trimtab.web import Reasoned


@screen("/halts", "halts.html")
def halts(visit: Visit) -> Context:
    halted = service.in_force().where(service.covers(Proposal.portfolio_id)).exists()
    released = select(Proposal).where(Proposal.state == "approved", Proposal.released_at.is_not(None), halted)
    ended = select(Halt).where(Halt.resumed_at.is_not(None)).order_by(Halt.number.desc()).limit(20)
    return {
        "portfolios": portfolios_by_id(visit.session),
        "names": names_of(visit.session, Portfolio),
        "released": visit.session.scalars(released).all(),
        "ended": visit.session.scalars(ended).all(),
    }


@halts.action(DESK, Choice("portfolio_id", "What to halt", empty="All portfolios"), REASON)
def halt(post: Post) -> Done:
    routes.halt_trading(post.form.body(NewHalt), post.user, post.database)
    return Done("The halt is in force.")


@halts.action(OFFICER, REASON)
def resume(post: Post) -> Done:
    routes.resume_trading(post.item, post.form.body(Reasoned), post.user, post.database)
    return Done("That halt has ended.")
