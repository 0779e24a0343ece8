import math
import time
from collections.abc import Iterator

from trimtab.client.connection import Part, at, once
from trimtab.client.errors import JobFailedError
from trimtab.jobs.schemas import JobState, JobSummary, JobView
from trimtab_models.progress import Progress

SECONDS_BETWEEN = 0.5


class Jobs(Part):
    def submit(self, kind: str, portfolio_id: str, *, key: str | None = None, **fields: object) -> JobView:
        """`fields` are those of its kind, such as `agent` and `seed` for `train`."""
        return self.api.post(JobView, "jobs", {"kind": kind, "portfolio_id": portfolio_id} | fields, once(key))

    def get(self, job_id: str) -> JobView:
        return self.api.get(JobView, at("jobs", job_id))

    def list(self, *, portfolio_id: str | None = None, state: JobState | None = None) -> Iterator[JobSummary]:
        return self.api.pages(JobSummary, "jobs", portfolio_id=portfolio_id, state=state)

    def cancel(self, job_id: str) -> JobView:
        return self.api.post(JobView, at("jobs", job_id, "cancel"), {})

    def wait(self, job_id: str, *, timeout: float = math.inf, progress: Progress = lambda _: None) -> JobView:
        """The job once it has succeeded. Raises `JobFailedError`, or `TimeoutError`, which leaves it running."""
        deadline = time.monotonic() + timeout
        while (job := self.get(job_id)).state in ("queued", "running"):
            progress(job.progress)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {job_id} is still {job.state} after {timeout:g} seconds")
            time.sleep(SECONDS_BETWEEN)
        if job.state != "succeeded":
            raise JobFailedError(job)
        return job
