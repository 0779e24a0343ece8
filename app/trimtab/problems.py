"""Renders every error as RFC 9457 problem details."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from structlog.contextvars import get_contextvars

from trimtab.errors import ServiceError
from trimtab_models.errors import InputError, describe_invalid

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
DATABASE_DOWN = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
EXPECTED = (ServiceError, InputError, RequestValidationError, HTTPException, *DATABASE_DOWN)


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Conflict"])
    status: int = Field(examples=[409])
    detail: str = Field(description="The cause, for a person to read.", examples=["the digest is not this proposal's"])
    request_id: str | None = Field(None, description="With a 5xx: what the server's log lines about it carry.")


_BODY = {"content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "401 no token, 403 not allowed, 404, 409 wrong state, 413, 422 bad input, 429",
        **_BODY,
    },
    503: {"description": "The database or the log cannot be written", **_BODY},
}


def problem_of(error: Exception) -> Problem:
    if isinstance(error, ServiceError):
        status, detail = error.status, str(error)
    elif isinstance(error, InputError):
        status, detail = 422, str(error)
    elif isinstance(error, RequestValidationError | ValidationError):
        status, detail = 422, describe_invalid(error.errors())
    elif isinstance(error, HTTPException):
        status, detail = 422 if error.status_code == 400 else error.status_code, error.detail
    elif isinstance(error, DATABASE_DOWN):
        log.error("the database is unavailable: %s", error)
        status, detail = 503, "the database is unavailable: try again"
    else:
        status, detail = 500, "an unexpected error, which the server has logged"
    return Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="replace").decode(),
        request_id=get_contextvars().get("request_id") if status >= 500 else None,
    )


def response_to(error: Exception) -> JSONResponse:
    problem = problem_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if problem.status == 401 else getattr(error, "headers", None)
    return JSONResponse(problem.model_dump(exclude_none=True), problem.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    """For the errors that are expected. The gateway answers for any other."""

    async def render(_: Request, error: Exception) -> JSONResponse:
        return response_to(error)

    for kind in EXPECTED:
        app.add_exception_handler(kind, render)
