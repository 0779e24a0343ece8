"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from trimtab import health, problems
from trimtab.audit import routes as audit
from trimtab.auth import routes as auth
from trimtab.body_limit import BodyLimit
from trimtab.books import routes as books
from trimtab.breakers import routes as breakers
from trimtab.dashboard import site
from trimtab.datasets import routes as datasets
from trimtab.db import Database
from trimtab.halts import routes as halts
from trimtab.history import routes as history
from trimtab.job_kinds import routes as job_kinds
from trimtab.jobs import routes as jobs
from trimtab.jobs.broker import Broker
from trimtab.monitoring import routes as monitoring
from trimtab.notifications import routes as notifications
from trimtab.notifications.courier import delivering
from trimtab.portfolios import routes as portfolios
from trimtab.proposals import order_routes
from trimtab.proposals import routes as proposals
from trimtab.registry import routes as registry
from trimtab.schedules import routes as schedules
from trimtab.settings import Settings
from trimtab.sweeper import sweeping


def create_app(settings: Settings, database: Database) -> FastAPI:
    broker = Broker(settings.broker())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with sweeping(database, settings, broker), delivering(database, settings):
            yield

    app = FastAPI(
        title="Trimtab",
        summary="Proposed rebalances that a risk officer approves.",
        version=version("trimtab"),
        lifespan=lifespan,
        # The stock viewers run scripts from a CDN, on the origin where officers are signed in.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings, app.state.database, app.state.broker = settings, database, broker
    app.add_middleware(BodyLimit, upload_megabytes=settings.upload_megabytes)
    problems.install(app)
    trading = (proposals, order_routes, schedules, history)
    controls = (monitoring, breakers, halts, notifications, audit, auth)
    for feature in (health, datasets, portfolios, books, job_kinds, jobs, registry, *trading, *controls):
        app.include_router(feature.router, responses=problems.RESPONSES)
    site.install(app)
    return app
