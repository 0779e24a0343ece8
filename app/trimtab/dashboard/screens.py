"""A page, and the actions that its forms post back to it. A refused form is shown again, as it was typed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from secrets import token_hex
from textwrap import shorten
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from pydantic_core import to_json
from sqlalchemy.orm import Session
from starlette.datastructures import FormData, ImmutableMultiDict, UploadFile

from trimtab.audit import service as audit
from trimtab.auth.roles import Role
from trimtab.auth.service import require_role
from trimtab.auth.tables import User
from trimtab.dashboard.forms import Form
from trimtab.dashboard.inputs import SEEN, Input
from trimtab.dashboard.rendering import NEWS, pages, redirect, render
from trimtab.dashboard.visitor import Poster, Visitor, csrf_token, keep, secret_of
from trimtab.db import Database
from trimtab.errors import ConflictError
from trimtab.idempotency import Idempotent
from trimtab.settings import Settings
from trimtab.web import Config, Db, Paging
from trimtab_models.errors import InputError

Context = dict[str, Any]

ANYONE = tuple(Role)
MANAGER, OFFICER, ADMIN = (Role.MANAGER,), (Role.RISK_OFFICER,), (Role.ADMIN,)
DESK = (*MANAGER, *OFFICER)
PAGE_SIZE = 50

router = pages()
SCREENS: list["Screen"] = []


async def _sent(request: Request) -> FormData:
    return await request.form()


Sent = Annotated[FormData, Depends(_sent)]


@dataclass
class Visit:
    request: Request
    user: User
    database: Database
    settings: Settings
    filter: Form
    """The query string, as the page's filter reads it."""
    stack: ExitStack

    @cached_property
    def session(self) -> Session:
        """For reading, from first use until the page is made. Do any writing before."""
        return self.stack.enter_context(self.database.read())

    @property
    def id(self) -> str:
        """Of what the page is about."""
        return str(self.request.path_params["id"])

    @property
    def paging(self) -> Paging:
        return Paging(Input("cursor", "Cursor").read(self.filter.typed), PAGE_SIZE)


@dataclass
class Post(Visit):
    form: Form
    files: list[Any]

    @property
    def item(self) -> str:
        """Which of the page's items the form belongs to, where each has its own."""
        return self.form.id.partition(":")[2]

    @property
    def once(self) -> Idempotent:
        """A double click counts once: the key is the page's own random value, and all that was entered."""
        entered = to_json([self.form.typed, [(file.filename, file.size) for file in self.files]])
        return Idempotent(self.request, self.user, self.database, sha256(entered).hexdigest())

    def require_seen(self, now: str) -> None:
        """A stale page must not undo what somebody else has done. Once told of it, the person may go ahead."""
        if SEEN.text(self.form.typed) != now:
            self.form.typed |= SEEN.write(now)
            raise ConflictError(f"nothing was done: this has changed since you saw it, and is now “{now}”")


class Done(NamedTuple):
    message: str
    to: str = ""
    """The page that comes next. By default, the same."""

    @property
    def news(self) -> str:
        """As many whole words as fit a cookie."""
        return shorten(self.message, 300, placeholder=" …", break_on_hyphens=False)


Run = Callable[[Post], Done | Response | Context]
"""A context is shown at once, on the same page: for what is stored nowhere, such as a secret."""


class Action(NamedTuple):
    run: Run
    roles: tuple[Role, ...]
    inputs: Sequence[Input]


@dataclass
class Screen:
    path: str
    template: str
    show: Callable[[Visit], Context]
    roles: tuple[Role, ...] = ANYONE
    filters: Sequence[Input] = ()
    actions: dict[str, Action] = field(default_factory=dict)

    def action(self, roles: tuple[Role, ...], *inputs: Input) -> Callable[[Run], Run]:
        """The function's name is the value of the button that runs it."""

        def register(run: Run) -> Run:
            if not self.actions:
                router.add_api_route(self.path, self._post, methods=["POST"])
            self.actions[run.__name__] = Action(run, roles, inputs)
            return run

        return register

    def _visit(self, request: Request, user: User, database: Database, settings: Settings) -> Visit:
        filter = Form("filter", self.filters, _typed(request.query_params))
        return Visit(request, user, database, settings, filter, ExitStack())

    def _get(self, request: Request, user: Visitor, database: Db, settings: Config) -> Response:
        return self._render(self._visit(request, user, database, settings))

    def _post(self, request: Request, user: Poster, database: Db, settings: Config, sent: Sent) -> Response:
        visit = self._visit(request, user, database, settings)
        if not (action := self.actions.get(name := str(sent.get("action")))):
            raise InputError("this page has no such action: load it again")
        form = Form(str(sent.get("form", name)), action.inputs, _typed(sent))
        files = [file for file in sent.getlist("files") if isinstance(file, UploadFile) and file.filename]
        outcome: Done | Response | Context = {}
        with form.keeping_refusals(), visit.stack:
            subject = quote(request.path_params.get("id", self.path))[:200]
            with audit.refusals(database, user.name, f"{self.show.__name__}.refused", subject, tried=name):
                require_role(user, *action.roles)
            outcome = action.run(Post(**vars(visit), form=form, files=files))
        if isinstance(outcome, Done):
            return keep(request, redirect(outcome.to or request.url.path), quote(outcome.news), NEWS)
        return outcome if isinstance(outcome, Response) else self._render(visit, form, outcome)

    def _render(self, visit: Visit, posted: Form | None = None, outcome: Context | None = None) -> Response:
        require_role(visit.user, *self.roles)

        def may(name: str) -> bool:
            return any(role in visit.user.roles for role in self.actions[name].roles)

        def form(name: str, values: Mapping[str, Any] = {}, item: str = "", **options: Mapping[str, str]) -> Form:
            """For a template. If it is the one that was posted, it holds what was typed in place of `values`."""
            made = Form(f"{name}:{item}" if item else name, self.actions[name].inputs)
            made.fill(values)
            if posted and posted.id == made.id and posted.problem:
                asked = {each.name: [""] for each in made.inputs if each.name in made.typed}
                made, posted.typed = posted, asked | posted.typed
            made.options, made.shown = options, True
            made.typed |= {"csrf": [csrf_token(secret_of(visit.request))], "form": [made.id], "once": [token_hex(8)]}
            return made

        def link(**changes: str) -> str:
            return "?" + urlencode(dict(visit.request.query_params) | changes)

        context: Context = {"may": may, "form": form, "link": link, "posted": posted, "filter": visit.filter}
        with visit.stack:
            response = render(visit.request, self.template, **context | self.show(visit) | (outcome or {}))
        if problem := (posted and posted.problem) or visit.filter.problem:
            response.status_code = problem.status
        return response


def screen(
    path: str, template: str, *filters: Input, roles: tuple[Role, ...] = ANYONE
) -> Callable[[Callable[[Visit], Context]], Screen]:
    """Make a page of the function that gathers what its template shows. `{id}` in the path is `Visit.id`."""

    def register(show: Callable[[Visit], Context]) -> Screen:
        SCREENS.append(made := Screen(path, template, show, roles, filters))
        router.add_api_route(path, made._get, methods=["GET"])
        return made

    return register


def _typed(sent: ImmutableMultiDict[str, Any]) -> dict[str, Sequence[str]]:
    typed: dict[str, list[str]] = {}
    for name, value in sent.multi_items():
        if isinstance(value, str):
            typed.setdefault(name, []).append(value)
    return dict(typed)
