"""The registry, and the page on which a model is judged."""

from fastapi import Response
from sqlalchemy import select

from trimtab.dashboard import entries
from trimtab.dashboard.inputs import REASON, SEEN, Choice, Choices, Tick, any_of
from trimtab.dashboard.names import WHICH_PORTFOLIO, names_of, portfolios_by_id
from trimtab.dashboard.pages.jobs import CAPITAL, RETRAIN, START, submitted
from trimtab.dashboard.pages.log import receipt_file
from trimtab.dashboard.screens import ANYONE, MANAGER, OFFICER, Context, Done, Post, Visit, screen
from trimtab.db import fetch
from trimtab.errors import ConflictError
from trimtab.job_kinds.adopt import Adopt
from trimtab.job_kinds.backtest import Backtest
from trimtab.job_kinds.card import MakeCard
from trimtab.jobs.schemas import JobView
from trimtab.jobs.tables import Job
from trimtab.portfolios.tables import Portfolio
from trimtab.registry import cards, routes, service
from trimtab.registry.comparison import compare_models
from trimtab.registry.schemas import ModelApproval, ModelState, ModelSummary
from trimtab.registry.tables import Model
from trimtab.web import Reasoned, where_given

PORTFOLIO = Choice("portfolio_id", "Portfolio", required=True)
OVERRIDE = Tick("override", "Override: I accept a model that did worse than equal weight.", when_asked=True)


@screen("/models", "models.html", WHICH_PORTFOLIO, any_of("state", "State", ModelState))
def models(visit: Visit) -> Context:
    session, query = visit.session, where_given(select(Model), **visit.filter.values())
    visit.filter.options = {"portfolio_id": names_of(session, Portfolio)}
    page = visit.paging.of(session, query, Model.id, ModelSummary.model_validate)
    return {"page": page, "portfolios": portfolios_by_id(session)}


@screen("/models/comparison", "comparison.html", Choices("model_id", "Models"))
def comparison(visit: Visit) -> Context:
    found = compare_models(visit.session, visit.filter.values()["model_id"])
    portfolios = portfolios_by_id(visit.session)
    names = {
        model.id: f"{place}. {portfolios[model.portfolio_id].name}: {model.agent} v{model.version}"
        for place, model in enumerate(found.models, 1)
    }
    curves = found.curves.model_copy(update={"values": {names.get(k, k): v for k, v in found.curves.values.items()}})
    return {"comparison": found, "names": names, "curves": curves}


@screen("/models/{id}", "model.html")
def model(visit: Visit) -> Context:
    session = visit.session
    found = fetch(session, Model, visit.id)
    view, serving = service.view(found), service.appointment(session, found.portfolio_id)
    try:
        card, no_card = cards.card_of(session, found), None
    except ConflictError as why:
        card, no_card = None, str(why)
    made = JobView.model_validate(fetch(session, Job, found.job_id)).result
    return {
        "model": view,
        "evidence": view.evidence,
        "card": card,
        "no_card": no_card,
        "card_job": cards.job_of(session, found),
        "ranking": made and made.ranking,
        "serving_id": serving and serving.model_id,
        "curves": found.curves,
        "portfolio": portfolios_by_id(session)[found.portfolio_id],
        "names": names_of(session, Portfolio),
        "events": entries.about(session, found.id),
    }


@model.action(OFFICER, REASON, OVERRIDE)
def approve(post: Post) -> Done:
    service.approve(post.database, user=post.user, model_id=post.id, approval=post.form.body(ModelApproval))
    return Done("The model is in service.")


@model.action(OFFICER, REASON, OVERRIDE)
def reject(post: Post) -> Done:
    routes.reject_model(post.id, post.form.body(Reasoned), post.user, post.database)
    return Done("The model is rejected.")


@model.action(OFFICER, SEEN, REASON)
def retire(post: Post) -> Done:
    post.require_seen(routes.get_model(post.id, post.user, post.database).state)
    routes.retire_model(post.id, post.form.body(Reasoned), post.user, post.database)
    return Done("The model is retired.")


@model.action(OFFICER, SEEN, REASON)
def roll_back(post: Post) -> Done:
    routes.roll_back_to_model(post.id, post.form.body(Reasoned), post.user, post.database)
    return Done("The model is back in service.")


@model.action(MANAGER, PORTFOLIO, START, CAPITAL, RETRAIN)
def adopt(post: Post) -> Done:
    return submitted(post, post.form.body(Adopt, kind="adopt", model_id=post.id))


@model.action(MANAGER, PORTFOLIO, START, CAPITAL, RETRAIN)
def backtest(post: Post) -> Done:
    return submitted(post, post.form.body(Backtest, kind="backtest", model_id=post.id))


@model.action(MANAGER)
def make_card(post: Post) -> Done:
    found = routes.get_model(post.id, post.user, post.database)
    return submitted(post, MakeCard(kind="card", portfolio_id=found.portfolio_id, model_id=found.id))


@model.action(ANYONE)
def download_card(post: Post) -> Response:
    return routes.download_model_card(post.id, post.user, post.database)


model.action(ANYONE)(receipt_file)
