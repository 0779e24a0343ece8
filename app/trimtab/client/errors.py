"""What a call can raise, besides `InputError` for what was never sent."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.jobs.schemas import JobView


class ApiError(Exception):
    """The answer's problem details."""

    def __init__(self, status: int, detail: str, request_id: str | None = None) -> None:
        super().__init__(status, detail, request_id)
        self.status, self.detail, self.request_id = status, detail, request_id

    def __str__(self) -> str:
        return f"{self.detail} ({self.status}{f', request {self.request_id}' if self.request_id else ''})"


class NoAnswerError(ConnectionError):
    """The service could not be reached, or its answer was lost. The message says if the call may have counted."""


class JobFailedError(Exception):
    def __init__(self, job: "JobView") -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"job {self.job.id} " + (f"failed: {self.job.error}" if self.job.state == "failed" else "was cancelled")
