"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware import Middleware

from trimtab import health, problems
from trimtab.audit import routes as audit
from trimtab.auth import routes as auth
from trimtab.books import routes as books
from trimtab.breakers import routes as breakers
from trimtab.dashboard import site
from trimtab.datasets import routes as datasets
from trimtab.db import Database
from trimtab.gateway.bodies import BodyLimit
from trimtab.gateway.headers import StrictHeaders
from trimtab.gateway.rate import RateLimit
from trimtab.gateway.tracing import Tracing
from trimtab.halts import routes as halts
from trimtab.history import routes as history
from trimtab.job_kinds import routes as job_kinds
from trimtab.jobs import routes as jobs
from trimtab.jobs.broker import Broker
from trimtab.metrics import routes as metrics
from trimtab.metrics.gauges import Gauges
from trimtab.metrics.traffic import Traffic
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
    broker, traffic = Broker(settings.broker()), Traffic()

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
        middleware=[
            Middleware(StrictHeaders, behind_tls=str(settings.public_url).startswith("https:")),
            Middleware(Tracing, traffic=traffic),
            Middleware(RateLimit, per_minute=settings.requests_per_minute),
            Middleware(BodyLimit, database=database, upload_megabytes=settings.upload_megabytes),
        ],
    )
    app.state.settings, app.state.database, app.state.broker = settings, database, broker
    app.state.traffic, app.state.gauges = traffic, Gauges(database)
    problems.install(app)
    trading = (proposals, order_routes, schedules, history)
    controls = (monitoring, breakers, halts, notifications, audit, auth, metrics)
    for feature in (health, datasets, portfolios, books, job_kinds, jobs, registry, *trading, *controls):
        app.include_router(feature.router, responses=problems.RESPONSES)
    site.install(app)
    return app
