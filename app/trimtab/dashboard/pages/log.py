"""The log, and its entries in full."""

import json
from datetime import UTC, datetime, time

from fastapi import Response
from pydantic import BaseModel

from trimtab.audit import routes
from trimtab.audit.search import matching
from trimtab.audit.tables import Event
from trimtab.dashboard.entries import entries
from trimtab.dashboard.inputs import Day, Input
from trimtab.dashboard.screens import ANYONE, Context, Post, Visit, screen
from trimtab.errors import NotFoundError

FILTERS = (
    Input("subject", "Subject", "An id, or a user's name."),
    Input("action", "What", "Such as proposal.fallback."),
    Input("actor", "Who"),
    Day("since", "From"),
    Day("until", "To"),
)


@screen("/log", "log.html", *FILTERS)
def log(visit: Visit) -> Context:
    with visit.filter.keeping_refusals():
        wanted = visit.filter.values()
        for name, edge in (("since", time.min), ("until", time.max)):
            wanted[name] = datetime.combine(wanted[name], edge, UTC) if name in wanted else None
        return {"page": entries(visit.session, matching(**wanted), visit.paging)}
    return {"page": None}


@log.action(ANYONE)
def export(post: Post) -> Response:
    return routes.export_log(post.user, post.database)


@log.action(ANYONE)
def checkpoint(post: Post) -> Response:
    return _file("checkpoint", routes.get_checkpoint(post.user, post.database, post.settings))


@log.action(ANYONE)
def public_key(post: Post) -> Response:
    return _file("public-key", routes.get_public_key(post.user, post.database, post.settings))


@screen("/log/{id}", "entry.html")
def entry(visit: Visit) -> Context:
    found = visit.session.get(Event, int(visit.id)) if visit.id.isdecimal() and len(visit.id) < 19 else None
    if not found:
        raise NotFoundError(f"the log has no entry {visit.id!r:.40}")
    return {"seq": found.seq, "subject": found.subject, "text": json.dumps(json.loads(found.line), indent=2)}


def receipt_file(post: Post) -> Response:
    """An action for a proposal's or a model's page."""
    receipt = routes.get_receipt(post.user, post.database, post.settings, Input("id", "Id").parse(post.id))
    return _file(f"{receipt.subject}-receipt", receipt)


def _file(name: str, content: BaseModel) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.json"'}
    return Response(content.model_dump_json(indent=2), headers=headers, media_type="application/json")
