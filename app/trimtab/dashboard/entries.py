"""Entries of the log as lists show them. One can hold a whole proposal, so only its beginning is read."""

from datetime import datetime
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, load_only

from trimtab.audit.tables import Event
from trimtab.web import Page, Paging

BEGINNING = 1500
GISTS = ("detail", "cause", "reason", "error", "text", "name")
PAGES = {"pf": "/portfolios/", "prop": "/proposals/", "mdl": "/models/", "job": "/jobs/", "ds": "/datasets/"}


class Entry(NamedTuple):
    seq: int
    time: datetime
    actor: str
    action: str
    subject: str
    gist: str

    @property
    def page(self) -> str | None:
        """The subject's own."""
        kind, _, rest = self.subject.partition("_")
        return PAGES[kind] + self.subject if kind in PAGES and rest.isalnum() else None


def entries(session: Session, query: Select[Any], paging: Paging) -> Page[Entry]:
    """The latest first."""
    page: Page[int] = paging.of(session, query.options(load_only(Event.seq)), Event.seq, lambda event: event.seq)
    beginnings = select(func.substr(Event.line, 1, BEGINNING)).where(Event.seq.in_(page.items))
    return Page(items=list(map(_entry, session.scalars(beginnings.order_by(Event.seq.desc())))), next=page.next)


def about(session: Session, subject: str) -> list[Entry]:
    return entries(session, select(Event).filter_by(subject=subject), Paging(limit=50)).items


def _entry(beginning: str) -> Entry:
    found = from_json(beginning, allow_partial="trailing-strings")
    gist = next((text for key in GISTS if isinstance(text := found.get("data", {}).get(key), str)), "")
    time = datetime.fromisoformat(found["time"])
    return Entry(found["seq"], time, found["actor"], found["action"], found.get("subject", ""), gist)
