"""Finds entries in the log."""

from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Select, func, select

from trimtab.audit.tables import Event
from trimtab_models.errors import InputError


def matching(
    subject: str | None = None,
    action: str | None = None,
    actor: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Select[Event]:
    """Entries from `since` and before `until`, to be paged by `Event.seq`. A time without an offset is in UTC."""
    period: list[ColumnElement[bool]] = []
    if since:
        period.append(Event.time >= _in_utc("since", since))
    if until:
        period.append(Event.time < _in_utc("until", until))
    if since and until and _in_utc("since", since) > _in_utc("until", until):
        raise InputError("since: it is later than until")
    wanted = [(column, value) for column, value in ((Event.action, action), (Event.actor, actor)) if value]
    query = select(Event).where(*period)
    if subject:
        # A subject has few entries. Concatenating keeps the planner off the wider indexes.
        return query.where(Event.subject == subject, *(column.concat("") == value for column, value in wanted))
    if period:
        # A walk in the order of `seq` must know where the period begins and ends. Replicas' clocks differ, so these
        # are the least and the greatest within it. Adding 0 makes the planner read them from the index of times.
        within = select(Event).where(*period).correlate(None)
        first, last = (within.with_only_columns(end(Event.seq + 0)) for end in (func.min, func.max))
        query = query.where(Event.seq.between(first.scalar_subquery(), last.scalar_subquery()))
    return query.where(*(column == value for column, value in wanted))


def _in_utc(name: str, time: datetime) -> datetime:
    try:
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except OverflowError:
        raise InputError(f"{name}: the time is out of range") from None
