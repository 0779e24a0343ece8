"""Turns templates into pages, and errors into pages too."""

from collections.abc import Callable, Coroutine
from datetime import datetime
from decimal import Decimal
from typing import Any
from urllib.parse import unquote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from trimtab.dashboard.visitor import cookie, csrf_token, keep, secret_of
from trimtab.errors import UnauthenticatedError
from trimtab.problems import EXPECTED, problem_of
from trimtab_models.evidence import report

NEWS = "trimtab_news"
"""The cookie that carries an action's outcome to the next page."""
MOST_INPUTS = 50_000
"""A table of fills has eight inputs for each order."""


def price(amount: Decimal) -> str:
    """Two decimals, or as many as show five digits of a small price."""
    return f"{amount:,.{max(2, 4 - amount.adjusted()) if amount < 10 else 2}f}"


def quantity(amount: Decimal) -> str:
    return f"{amount.normalize():,f}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "."


TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader("trimtab.dashboard"), report.TEMPLATES]),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
)
TEMPLATES.globals.update(report.TEMPLATE_GLOBALS)
TEMPLATES.filters.update(
    money="{:,.2f}".format,
    percent="{:z.2%}".format,
    change="{:+z.2%}".format,
    quantity=quantity,
    words=lambda code: code.replace("_", " "),
    price=price,
    moment=moment,
    sentence=sentence,
)


def render(request: Request, template: str, error: Exception | None = None, **context: Any) -> Response:
    """A page. With an error, it shows the cause at the top and has the error's status."""
    problem = problem_of(error) if error else None
    shared = {"user": getattr(request.state, "user", None), "csrf": csrf_token(secret_of(request)), "problem": problem}
    shared |= {"path": request.url.path, "halts": getattr(request.state, "halts", [])}
    shared |= {"news": unquote(cookie(request, NEWS)), "posted": None}
    page = TEMPLATES.get_template(template).render(shared | context)
    response = HTMLResponse(page, problem.status if problem else 200)
    return keep(request, response, "", NEWS) if shared["news"] else response


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, status_code=303)


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                await request.form(max_fields=MOST_INPUTS)
                return await handler(request)
            except UnauthenticatedError:
                return redirect("/sign-in?" + urlencode({"next": request.url.path}))
            except EXPECTED as error:
                return render(request, "error.html", error)

        return handle


def pages() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)
