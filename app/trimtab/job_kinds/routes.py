from typing import Annotated

from fastapi import APIRouter, Body

from trimtab.auth.dependencies import Anyone, Manager
from trimtab.idempotency import Once
from trimtab.job_kinds.catalog import AnyRequest
from trimtab.jobs.schemas import JobView
from trimtab.web import Page
from trimtab_models.agents.catalog import Listing, listings

router = APIRouter(prefix="/v1", tags=["jobs"])

EXAMPLE = {"kind": "train", "portfolio_id": "pf_0665a1c2b3d4e5f6a7b8c9", "agent": "direct"}


@router.post("/jobs", status_code=202)
def submit_job(request: Annotated[AnyRequest, Body(examples=[EXAMPLE])], user: Manager, once: Once) -> JobView:
    """Queue a job. It is accepted even while the broker is down."""
    return once(request, JobView, lambda session: JobView.model_validate(request.submit(session, user.name)))


@router.get("/agents")
def list_agents(_: Anyone) -> Page[Listing]:
    """The agents and strategies that a job can name, with the options that each takes."""
    return Page(items=listings(), next=None)
