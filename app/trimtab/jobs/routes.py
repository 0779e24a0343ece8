from fastapi import APIRouter
from sqlalchemy import select

from trimtab.auth.dependencies import Anyone, Manager
from trimtab.db import fetch
from trimtab.jobs import service
from trimtab.jobs.schemas import JobState, JobSummary, JobView
from trimtab.jobs.tables import Job
from trimtab.web import Db, Name, Page, Paged, where_given

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.get("")
def list_jobs(
    _: Anyone,
    database: Db,
    paging: Paged,
    portfolio_id: Name | None = None,
    state: JobState | None = None,
    parent_id: Name | None = None,
) -> Page[JobSummary]:
    with database.read() as session:
        query = where_given(select(Job), portfolio_id=portfolio_id, state=state, parent_id=parent_id)
        return paging.of(session, query, Job.id, JobSummary.model_validate)


@router.get("/{job_id}")
def get_job(job_id: str, _: Anyone, database: Db) -> JobView:
    """Its state and progress, and in the end its result."""
    with database.read() as session:
        return JobView.model_validate(fetch(session, Job, job_id))


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, user: Manager, database: Db) -> JobView:
    """Stop a queued or running job, and a sweep's trials. It registers no model."""
    with database.write() as session:
        return JobView.model_validate(service.cancel(session, actor=user.name, job_id=job_id))
