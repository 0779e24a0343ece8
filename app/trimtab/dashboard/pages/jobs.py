"""Training, backtests and sweeps, and the jobs that run them."""

from functools import cache

from sqlalchemy import select

from trimtab.dashboard import inputs
from trimtab.dashboard.inputs import Choice, Day, Input, Literally, Number, Rows, Several, Tick, Whole
from trimtab.dashboard.names import WHICH_PORTFOLIO, names_of, portfolios_by_id
from trimtab.dashboard.pages.portfolio import heading
from trimtab.dashboard.screens import MANAGER, Context, Done, Post, Visit, screen
from trimtab.job_kinds.backtest import Backtest
from trimtab.job_kinds.catalog import AnyRequest
from trimtab.job_kinds.routes import submit_job
from trimtab.job_kinds.sweep import Sweep
from trimtab.job_kinds.train import Train
from trimtab.jobs import routes
from trimtab.jobs.schemas import JobState
from trimtab.jobs.tables import Job
from trimtab.portfolios.tables import Portfolio
from trimtab.registry.tables import Appointment, Model
from trimtab.web import where_given
from trimtab_models.agents.catalog import POLICIES, listings

MORE = "More settings"
AGENTS = {name: name for name in POLICIES}
AGENT = Choice("agent", "Agent or strategy", options=AGENTS, required=True)
OPTION = Input("name", "Option", required=True)
START = Day("start", "Test from", "Empty, it is chosen from the prices.", fold=MORE)
CAPITAL = Number("capital", "Capital", "By default, what the portfolio is worth.", fold=MORE)
TESTING = (START, CAPITAL, Several("signals", "Signals", "Names, with commas. By default, all.", fold=MORE))
RECIPE = (
    Whole("seed", "Seed", fold=MORE),
    Rows("options", "Options", columns=(OPTION, Literally("value", "Value", required=True)), fold=MORE),
)
RETRAIN = Tick("retrain", "While it serves, train a challenger whenever history has grown by 25%.", fold=MORE)

_listings = cache(listings)


@screen("/agents", "agents.html")
def agents(_: Visit) -> Context:
    return {"agents": _listings()}


@screen("/jobs", "jobs.html", WHICH_PORTFOLIO, inputs.any_of("state", "State", JobState))
def jobs(visit: Visit) -> Context:
    session = visit.session
    visit.filter.options = {"portfolio_id": names_of(session, Portfolio)}
    page = visit.paging.of(session, where_given(select(Job), **visit.filter.values()), Job.id, lambda job: job)
    return {"page": page, "portfolios": portfolios_by_id(session)}


@screen("/jobs/{id}", "job.html")
def job(visit: Visit) -> Context:
    found = routes.get_job(visit.id, visit.user, visit.database)
    children = visit.session.scalars(select(Job).filter_by(parent_id=found.id).order_by(Job.id)).all()
    return {"job": found, "children": children, "portfolios": portfolios_by_id(visit.session)}


@job.action(MANAGER)
def cancel(post: Post) -> Done:
    routes.cancel_job(post.id, post.user, post.database)
    return Done("The job is cancelled.")


@screen("/portfolios/{id}/models", "training.html")
def training(visit: Visit) -> Context:
    def latest(table: type[Job | Model]) -> object:
        query = select(table).filter_by(portfolio_id=visit.id).order_by(table.id.desc()).limit(10)
        return visit.session.scalars(query).all()

    served = select(Appointment).filter_by(portfolio_id=visit.id).order_by(Appointment.number.desc()).limit(20)
    return heading(visit) | {
        "models": latest(Model),
        "jobs": latest(Job),
        "appointments": visit.session.scalars(served).all(),
        "portfolios": portfolios_by_id(visit.session),
    }


@training.action(MANAGER, AGENT, *TESTING, *RECIPE, RETRAIN)
def train(post: Post) -> Done:
    return submitted(post, post.form.body(Train, kind="train", portfolio_id=post.id))


@training.action(MANAGER, AGENT, *TESTING, *RECIPE)
def backtest(post: Post) -> Done:
    return submitted(post, post.form.body(Backtest, kind="backtest", portfolio_id=post.id))


@training.action(
    MANAGER,
    inputs.Choices("agents", "Agents and strategies", options=AGENTS, required=True),
    Several("seeds", "Seeds", "With commas.", each=Whole),
    Rows("options", "Options to try", columns=(OPTION, Several("values", "Values", each=Literally, required=True))),
    *TESTING,
    RETRAIN,
)
def sweep(post: Post) -> Done:
    return submitted(post, post.form.body(Sweep, kind="sweep", portfolio_id=post.id))


def submitted(post: Post, request: AnyRequest) -> Done:
    return Done("The job is submitted.", f"/jobs/{submit_job(request, post.user, post.once).id}")
