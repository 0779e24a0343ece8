from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from trimtab.auth.dependencies import Anyone
from trimtab.metrics.gauges import Gauges
from trimtab.web import Config, Db

router = APIRouter(tags=["health"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, _: Anyone, database: Db, settings: Config) -> PlainTextResponse:
    """For Prometheus, with any role's token. They name no user, portfolio or asset."""
    text = generate_latest(request.app.state.traffic.registry) + generate_latest(Gauges(database, settings))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
