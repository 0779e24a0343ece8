from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from trimtab.auth.dependencies import Anyone

router = APIRouter(tags=["health"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, _: Anyone) -> PlainTextResponse:
    """For Prometheus, with any role's token. They name no user, portfolio or asset."""
    text = generate_latest(request.app.state.traffic.registry) + generate_latest(request.app.state.gauges)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
