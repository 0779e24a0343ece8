"""Finds entries in the log."""

from datetime import UTC, datetime

from sqlalchemy import BigInteger, ColumnElement, Select, cast, func, select

from trimtab.audit.chain import BLOCK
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
        query = query.where(_within_blocks(period))
    return query.where(*(column == value for column, value in wanted))


def _within_blocks(period: list[ColumnElement[bool]]) -> ColumnElement[bool]:
    """Tells a walk in the order of `seq` where to begin and end.

    Clocks differ between replicas and can be set back, so times need not rise with `seq`. Each block is asked in turn
    whether it has any in the period, at the cost of two look-ups in an index.
    """
    lowest = select(func.min(Event.block).label("number"))
    blocks = lowest.cte("blocks", recursive=True)
    following = lowest.where(Event.block > blocks.c.number).correlate(blocks).scalar_subquery()
    blocks = blocks.union_all(select(following).where(blocks.c.number.is_not(None)))
    found = select(func.min(Event.time)).where(Event.block == blocks.c.number, *period).correlate(blocks)
    start = cast(blocks.c.number, BigInteger) * BLOCK
    ends = select(func.min(start).label("first"), (func.max(start) + BLOCK - 1).label("last"))
    span = ends.where(found.scalar_subquery().is_not(None)).cte("span")
    return Event.seq.between(select(span.c.first).scalar_subquery(), select(span.c.last).scalar_subquery())


def _in_utc(name: str, time: datetime) -> datetime:
    try:
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except OverflowError:
        raise InputError(f"{name}: the time is out of range") from None
