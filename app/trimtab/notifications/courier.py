"""Delivers the outbox. Every API process runs a courier.

One thread does all the work in the database. Each attempt has a thread of its own, which holds no connection or lock,
and a subscription has one attempt at a time. So a slow target delays nothing but its own messages.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from threading import Event, Thread

import httpx

from trimtab.audit import signing
from trimtab.db import Database, fetch
from trimtab.errors import ServiceError, UnavailableError
from trimtab.notifications import mail, outbox, sealing, webhooks
from trimtab.notifications.notices import notice_of
from trimtab.notifications.tables import Delivery, Subscription
from trimtab.problems import DATABASE_DOWN
from trimtab.settings import Settings
from trimtab_models.errors import InputError

log = logging.getLogger(__name__)

SECONDS_BETWEEN = 1.0
SECONDS_TO_FINISH = 5
MAIL_CONNECTIONS = 3
"""Mail servers limit how many one sender may hold."""
LEASE_TIMEOUTS = 12
"""An attempt is taken over after this many time-outs: SMTP may spend one on each of its steps."""


@dataclass
class Attempt:
    delivery: Delivery
    by_mail: bool = False
    ended: bool = False
    error: str | None = None


class Courier:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.settings = database, settings
        self.attempts: dict[str, Attempt] = {}
        """By subscription. One that has ended stays until the database has taken its outcome."""
        self.news, self.stopping = Event(), Event()

    def run(self) -> None:
        while self.attempts or not self.stopping.is_set():
            self.news.wait(SECONDS_BETWEEN)
            self.news.clear()
            try:
                self._settle()
                if not self.stopping.is_set():
                    outbox.fill(self.database)
                    self._start_due()
            except Exception as error:
                traced = not isinstance(error, DATABASE_DOWN)
                log.warning("the outbox will be tried again: %s", error, exc_info=traced)
                if self.stopping.is_set():
                    return

    def _settle(self) -> None:
        for key, attempt in list(self.attempts.items()):
            if attempt.ended:
                outbox.settle(self.database, attempt.delivery, attempt.error)
                del self.attempts[key]

    def _start_due(self) -> None:
        emails = MAIL_CONNECTIONS - sum(attempt.by_mail for attempt in self.attempts.values())
        lease = timedelta(seconds=LEASE_TIMEOUTS * self.settings.delivery_timeout_seconds)
        for delivery in outbox.claim(self.database, busy=list(self.attempts), emails=emails, lease=lease):
            attempt = self.attempts[delivery.subscription_id] = Attempt(delivery)
            try:
                Thread(target=self._send, args=(attempt, self._prepare(attempt)), name="delivery", daemon=True).start()
            except Exception as error:  # noqa: BLE001
                self._end(attempt, error)

    def _prepare(self, attempt: Attempt) -> Callable[[], None]:
        delivery, settings = attempt.delivery, self.settings
        with self.database.read() as session:
            to, notice = fetch(session, Subscription, delivery.subscription_id), notice_of(session, settings, delivery)
            if to.user_name:
                attempt.by_mail = True
                return partial(mail.send, settings, address=to.target, message_id=delivery.id, notice=notice)
            try:
                notice.checkpoint = signing.checkpoint(session, settings)
            except UnavailableError as error:
                log.error("a webhook goes out with no checkpoint: %s", error)
        secret = sealing.unseal(settings, to.secret or "")
        return partial(webhooks.send, settings, url=to.target, secret=secret, message_id=delivery.id, notice=notice)

    def _send(self, attempt: Attempt, send: Callable[[], None]) -> None:
        try:
            send()
        except Exception as error:  # noqa: BLE001
            self._end(attempt, error)
        else:
            self._end(attempt, None)

    def _end(self, attempt: Attempt, error: Exception | None) -> None:
        if error:
            attempt.error = _cause_of(error)
            log.warning("attempt %d of %s failed: %s", attempt.delivery.attempts, attempt.delivery.id, attempt.error)
        attempt.ended = True
        self.news.set()


def _cause_of(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, httpx.RemoteProtocolError):
        # Its text would quote the answer, which may echo the URL.
        return "it gave no HTTP answer"
    if isinstance(error, OSError | httpx.TransportError | ServiceError | InputError):
        return "".join(filter(str.isprintable, str(error)[:300])) or type(error).__name__
    log.error("a delivery met an unexpected error", exc_info=error)
    return "an unexpected error, which the server has logged"


@contextmanager
def delivering(database: Database, settings: Settings) -> Iterator[None]:
    """Attempts that are under way at the end get a few seconds. Those that need more are made again."""
    courier = Courier(database, settings)
    thread = Thread(target=courier.run, name="courier", daemon=True)
    thread.start()
    try:
        yield
    finally:
        courier.stopping.set()
        courier.news.set()
        thread.join(SECONDS_TO_FINISH)
