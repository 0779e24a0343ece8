"""Tells frozen from slow, at both ends of a Postgres connection.

A time-out alone cannot: a large upload rightly holds its locks for a minute, and a migration rightly runs for ten.
So each process asks one small question a second, on a connection of its own. While that goes unanswered the database
is frozen, and every wait on it ends. A process that has stopped asking is frozen, and loses the locks that others need.
"""

import logging
import secrets
import time
from collections.abc import Generator
from threading import Event, Lock, Thread
from typing import Any

import psycopg

log = logging.getLogger(__name__)

PATIENCE = 5
"""Seconds of silence after which either end is taken to be frozen."""

SOCKET: dict[str, Any] = {
    "connect_timeout": PATIENCE,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
# Against what has no pulse to lose: someone's psql, or a thread that hangs in a process that lives.
TIME_OUTS = "SET lock_timeout = '60s'; SET idle_in_transaction_session_timeout = '10min'"

EVICT = f"""
SELECT application_name, pg_terminate_backend(pid) FROM pg_stat_activity AS holder
WHERE pid IN (
    SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
    WHERE application_name = %(own)s AND wait_event_type = 'Lock'
) AND usename = session_user AND application_name ~ '^trimtab-[0-9a-f]+$' AND NOT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE application_name IN (holder.application_name, holder.application_name || '-pulse')
    AND (pid = holder.pid OR application_name <> holder.application_name)
    AND state_change > clock_timestamp() - interval '{PATIENCE} seconds'
)
"""


class Pulse:
    """It beats from the first connection on, until it is stopped."""

    def __init__(self) -> None:
        self.name = f"trimtab-{secrets.token_hex(8)}"
        self._asked_at: float | None = None
        self._stopped, self._starting = Event(), Lock()
        self._stopped.set()

    def connect(self, **address: Any) -> "Connection":
        """A connection that does not wait on a frozen database."""
        with self._starting:
            if self._stopped.is_set():
                self._stopped, self._asked_at = Event(), None
                Thread(target=self._beat, args=(address, self._stopped), name="pulse", daemon=True).start()
        self.require_answered()
        address = SOCKET | address | {"application_name": self.name}
        connection = Connection.connect(**address)
        connection.pulse = self
        connection.execute(TIME_OUTS)
        connection.commit()
        return connection

    def stop(self) -> None:
        self._stopped.set()

    def require_answered(self) -> None:
        if (asked_at := self._asked_at) and time.monotonic() - asked_at > PATIENCE:
            raise FrozenError(f"the database has not answered for {time.monotonic() - asked_at:.0f} seconds")

    def _beat(self, address: dict[str, Any], stopped: Event) -> None:
        address = SOCKET | address | {"application_name": f"{self.name}-pulse", "autocommit": True}
        while not stopped.is_set():
            self._asked_at = self._asked_at or time.monotonic()
            try:
                with psycopg.connect(**address) as connection:
                    while not stopped.is_set():
                        self._asked_at = self._asked_at or time.monotonic()
                        for name, _ in connection.execute(EVICT, {"own": self.name}):
                            log.warning("%s froze while holding a lock, so its transaction was rolled back", name)
                        self._asked_at = None
                        stopped.wait(1)
            except psycopg.errors.ConnectionTimeout:
                continue
            except psycopg.Error:
                # A refusal is an answer. Other connections get theirs as quickly, or may still work.
                self._asked_at = None
                stopped.wait(1)


class FrozenError(psycopg.OperationalError):
    pass


class Connection(psycopg.Connection[Any]):
    pulse: Pulse

    def wait(self, gen: Generator[Any, Any, Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except FrozenError:
            self.close()
            raise

    def _watched(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes an exchange when its socket is ready, and ten times a second while it is not."""
        try:
            awaited = next(exchange)
            while True:
                if not (ready := (yield awaited)):
                    self.pulse.require_answered()
                awaited = exchange.send(ready)
        except StopIteration as done:
            return done.value
