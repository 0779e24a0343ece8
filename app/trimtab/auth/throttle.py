"""Limits guesses at passwords. The counts are in the database, so they hold across replicas and restarts.

A guess is counted before it is checked, or many at once would all pass. A refused one is not counted, so a
wait always ends. Names are counted whether or not they exist.
"""

from contextlib import suppress
from datetime import timedelta
from hashlib import sha256
from ipaddress import IPv6Address, IPv6Network
from math import ceil
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from trimtab import clock
from trimtab.auth.tables import Guess
from trimtab.db import Database, take_turn
from trimtab.errors import ServiceError

WINDOW = timedelta(minutes=15)


class ThrottledError(ServiceError):
    status = 429

    def __init__(self, wait: timedelta) -> None:
        super().__init__(f"too many wrong passwords: try again in {ceil(wait.total_seconds() / 60)} min")
        self.headers = {"Retry-After": str(ceil(wait.total_seconds()))}


class Limit(NamedTuple):
    per: str
    counter: str
    most: int


class Attempt(NamedTuple):
    id: str
    uses_up: list[str]
    """The limits that are reached if this guess is wrong."""


def for_stranger(name: str, address: str) -> list[Limit]:
    """One address runs out long before the account does, so it cannot lock the owner out from elsewhere."""
    account, place = _account(name), _place(address)
    return [
        Limit("account and address", f"{account} at {place}", 5),
        Limit("account", account, 25),
        Limit("address", place, 50),
    ]


def for_owner(name: str, proof: str) -> list[Limit]:
    """For one who has shown before that the account is theirs. Strangers' guesses never hold them up."""
    return [Limit("known caller", f"{_account(name)} by {proof}", 5)]


def admit(database: Database, limits: list[Limit]) -> Attempt:
    with database.write() as session:
        take_turn(session, "guesses")
        now = clock.now()
        session.execute(delete(Guess).where(Guess.made_at <= now - WINDOW))
        made = {
            limit: session.scalars(select(Guess.made_at).filter_by(counter=limit.counter)).all() for limit in limits
        }
        if full := [min(times) for limit, times in made.items() if len(times) >= limit.most]:
            raise ThrottledError(max(full) + WINDOW - now)
        last = [limit.per for limit, times in made.items() if len(times) + 1 == limit.most]
        attempt = Attempt(clock.new_id("try"), last)
        session.add_all(Guess(counter=limit.counter, attempt=attempt.id, made_at=now) for limit in limits)
        return attempt


def acquit(session: Session, attempt: Attempt) -> None:
    """The password was right. Earlier wrong ones still count."""
    take_turn(session, "guesses")
    session.execute(delete(Guess).filter_by(attempt=attempt.id))


def forgive(session: Session, name: str) -> None:
    """Guesses at a password that has been replaced no longer count against its account."""
    take_turn(session, "guesses")
    session.execute(delete(Guess).where(Guess.counter.startswith(_account(name))))


def _account(name: str) -> str:
    # What is typed as a name can be anything, even a password.
    return sha256(name.casefold().encode(errors="replace")).hexdigest()


def _place(address: str) -> str:
    """A subscriber to IPv6 has a whole /64."""
    with suppress(ValueError):
        parsed = IPv6Address(address)
        return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))
    return address[:64]
