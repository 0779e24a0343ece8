import json
import logging
from base64 import b64decode, b64encode
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from hmac import digest

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from pydantic import HttpUrl, ValidationError
from sqlalchemy import delete, select, update
from standardwebhooks import Webhook

from tests.desk import PAPER, at_once, ok, refusal
from tests.receivers import certified, receiving
from tests.servers import wait_for
from trimtab.audit import keys
from trimtab.audit import service as audit
from trimtab.audit.checkpoints import Checkpoint
from trimtab.auth.tables import User
from trimtab.db import Database
from trimtab.halts import service as halts
from trimtab.halts.schemas import NewHalt
from trimtab.notifications import courier, outbox, service, webhooks
from trimtab.notifications.overdue import log_overdue
from trimtab.notifications.schemas import Facts, NewWebhook, Notice
from trimtab.notifications.tables import Delivery, Subscription
from trimtab.settings import Settings
from trimtab_models.errors import InputError


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def outsider():
    """A server that the operator has not allowed."""
    with receiving() as outsider:
        yield outsider
    assert outsider.calls == []


@pytest.fixture
def config(request, store, receiver, monkeypatch):
    monkeypatch.setattr(courier, "SECONDS_BETWEEN", 0.05)
    own = {"webhook_targets": f"{receiver.url}/hooks", "public_url": "https://trimtab.test"}
    return Settings(database_url=store[0], **own | getattr(request, "param", {}))


def add(desk, receiver, path="/hooks/a", **fields):
    return ok(desk.admin.post("/v1/webhooks", json={"url": receiver.url + path} | fields))


def deliveries(desk, state, count=1):
    def found():
        return ok(desk.admin.get("/v1/deliveries", params={"state": state}))["items"]

    wait_for(lambda: len(found()) >= count, f"{count} {state} deliveries", 60)
    return found()


def person(database, name):
    with database.read() as session:
        return session.get(User, name)


def subscribe(database, config, url):
    return service.add_webhook(database, config, user=person(database, "admin"), request=NewWebhook(url=url))


def halt_once(database):
    made = halts.halt(database, user=person(database, "officer"), request=NewHalt(reason="Stop."))
    halts.resume(database, user=person(database, "officer"), halt_id=made.id, reason="Go.")
    return made.id


def rows(database, **values):
    with database.read() as session:
        return session.scalars(select(Delivery).filter_by(**values).order_by(Delivery.id)).all()


def test_a_day_is_announced_with_signatures_and_checkpoints(desk, receiver, database, config, set_time):
    portfolio = desk.open(mandate=PAPER | {"two_officers_above": 1000})
    ok(desk.propose(portfolio))
    hook, _ = add(desk, receiver), add(desk, receiver, "/hooks/halts", events=["halt"])
    proposal = ok(desk.propose(portfolio))
    set_time(timedelta(hours=4))
    wait_for(lambda: "proposal.overdue" in desk.actions(proposal), "overdue proposal")
    refusal(desk.decide(proposal, digest="stale"), 409)
    ok(desk.decide(proposal))
    ok(desk.decide(proposal, by=desk.second))
    halt = ok(desk.post("halts", reason="Feed é\nbroke."))
    deliveries(desk, "delivered", 7)

    assert [call.notice["type"] for call in receiver.calls if call.path == "/hooks/halts"] == ["halt"]
    calls = [call for call in receiver.calls if call.path == "/hooks/a"]
    notices = [Webhook(hook["secret"]).verify(call.body, call.headers) for call in calls]
    assert [each["type"] for each in notices] == ["pending", "fallback", "overdue", "pending", "approved", "halt"]
    signed = "{webhook-id}.{webhook-timestamp}.".format(**calls[0].headers).encode() + calls[0].body
    mac = digest(b64decode(hook["secret"].removeprefix("whsec_")), signed, "sha256")
    assert calls[0].headers["webhook-signature"] == f"v1,{b64encode(mac).decode()}"

    approved, facts = notices[4]["data"], notices[4]["data"]["proposal"]
    assert (approved["actor"], approved["url"]) == ("second", f"https://trimtab.test/proposals/{proposal['id']}")
    assert (facts["digest"], facts["orders"], facts["paper"]) == (proposal["digest"], len(proposal["orders"]), True)
    assert Decimal(facts["traded"]) == sum(Decimal(o["quantity"]) * Decimal(o["price"]) for o in proposal["orders"])
    assert (notices[5]["data"]["halt_id"], notices[5]["data"]["reason"]) == (halt["id"], "Feed é\nbroke.")
    key = load_pem_public_key(desk.get("audit/key")["pem"].encode())
    log = [json.loads(line) for line in desk.viewer.get("/v1/audit/export").text.splitlines()]
    for notice in notices:
        checkpoint = Checkpoint(**notice["checkpoint"])
        assert checkpoint.is_signed_by(key)
        assert checkpoint.size >= notice["data"]["seq"]
        assert log[checkpoint.size - 1]["hash"] == checkpoint.head


def test_a_proposal_is_overdue_once_and_only_while_it_is_pending(desk, database, config, set_time):
    waiting, decided = ok(desk.propose(desk.open())), desk.approved(desk.open())
    for later, count in [(timedelta(hours=3.9), 0), (timedelta(hours=0.2), 1), (timedelta(hours=5), 1)]:
        set_time(later)
        at_once(*[lambda: log_overdue(database, config)] * 4)
        assert desk.actions(waiting).count("proposal.overdue") == count
    assert "proposal.overdue" not in desk.actions(decided)


def test_replicas_deliver_what_was_committed_while_they_were_down_once(database, config, receiver):
    for path in "ab":
        subscribe(database, config, f"{receiver.url}/hooks/{path}")
    with suppress(InterruptedError), database.write() as session:
        audit.record(session, "officer", "halt.started", "all", halt_id="rolled back")
        raise InterruptedError
    committed = [halt_once(database) for _ in range(10)]
    with database.read() as session:
        assert outbox.oldest_undelivered_seconds(session) > 0
    with ExitStack() as stack:
        for _ in range(3):
            replica = Database(config.database())
            stack.callback(replica.engine.dispose)
            stack.enter_context(courier.delivering(replica, config))
        wait_for(lambda: len(rows(database, state="delivered")) == 20, "deliveries", 60)
    told = sorted((call.path, call.notice["data"]["halt_id"]) for call in receiver.calls)
    assert told == [(f"/hooks/{path}", halt) for path in "ab" for halt in committed]
    assert len({call.headers["webhook-id"] for call in receiver.calls}) == len(rows(database)) == 20
    with database.read() as session:
        assert outbox.oldest_undelivered_seconds(session) == 0
        assert (outbox.count(session, "waiting"), outbox.count(session, "delivered")) == (0, 20)


def test_an_attempt_whose_replica_died_is_taken_over(database, config, receiver):
    subscribe(database, config, f"{receiver.url}/hooks")
    halt_once(database)
    outbox.fill(database)
    (lost,) = outbox.claim(database, busy=[], emails=0, lease=timedelta(0))
    (second,) = outbox.claim(database, busy=[], emails=0, lease=timedelta(hours=1))
    outbox.settle(database, lost, "too late to count")
    assert (rows(database)[0].due_at, rows(database)[0].error) == (second.due_at, None)
    assert outbox.claim(database, busy=[], emails=0, lease=timedelta(0)) == []
    with database.write() as session:
        session.execute(update(Delivery).values(due_at=second.created_at))
    with courier.delivering(database, config):
        assert receiver.wait(1)[0].headers["webhook-id"] == lost.id
    assert [(each.state, each.attempts) for each in rows(database)] == [("delivered", 3)]


def test_a_courier_outlives_a_database_that_was_set_back(database, config, receiver):
    subscribe(database, config, f"{receiver.url}/hooks/slow")
    with courier.delivering(database, config):
        halt_once(database)
        receiver.wait(1)
        with database.write() as session:
            session.execute(delete(Delivery))
        receiver.released.set()
        later = halt_once(database)
        assert receiver.wait(2)[1].notice["data"]["halt_id"] == later


def test_pauses_grow_until_it_gives_up_and_an_admin_retries(desk, receiver, database):
    hook, receiver.status, pauses = add(desk, receiver), 500, []
    ok(desk.post("halts"))
    for attempt in range(1, 12):
        (row,) = wait_for(lambda: rows(database, error="it answered 500"), "failure", 60)
        assert (row.attempts, len(receiver.calls)) == (attempt, attempt)
        pauses.append(row.due_at - datetime.now(UTC))
        with database.write() as session:
            session.execute(update(Delivery).values(due_at=row.created_at, error=None))
    assert pauses == sorted(pauses)
    assert timedelta(days=2) < sum(pauses, timedelta()) < timedelta(days=3)
    (failed,), receiver.status = deliveries(desk, "failed"), 200
    ok(desk.admin.post(f"/v1/deliveries/{failed['id']}/retry"))
    assert deliveries(desk, "delivered")[0]["attempts"] == len(receiver.calls) == 13
    assert {call.headers["webhook-id"] for call in receiver.calls} == {failed["id"]}
    assert "delivered" in refusal(desk.admin.post(f"/v1/deliveries/{failed['id']}/retry"), 409)
    assert desk.actions(hook)[1:] == ["notification.failed", "notification.retried", "notification.delivered"]


@pytest.mark.parametrize("config", [{"delivery_timeout_seconds": 120}], indirect=True)
def test_slow_targets_hold_up_neither_others_nor_requests(desk, receiver, database):
    for number in range(22):
        add(desk, receiver, f"/hooks/{number}/slow")
    quick = add(desk, receiver)
    for _ in range(3):
        ok(desk.post(f"halts/{ok(desk.post('halts'))['id']}/resume", by=desk.officer))
    assert [each["subscription_id"] for each in deliveries(desk, "delivered", 3)] == [quick["id"]] * 3
    assert len(receiver.wait(25)) == 25
    receiver.released.set()
    assert {each["attempts"] for each in deliveries(desk, "delivered", 69)} == {1}


@pytest.mark.parametrize("config", [{"delivery_timeout_seconds": 0.5}], indirect=True)
def test_an_answer_that_trickles_in_is_given_up(desk, receiver):
    ok(desk.admin.post(f"/v1/webhooks/{add(desk, receiver, '/hooks/slow')['id']}/test"))
    assert deliveries(desk, "failed")[0]["error"] == "it did not answer in time"


def test_no_redirect_or_proxy_is_followed(desk, receiver, outsider, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, outsider.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    receiver.status, receiver.location = 307, outsider.url
    ok(desk.admin.post(f"/v1/webhooks/{add(desk, receiver)['id']}/test"))
    assert "redirects are not followed" in deliveries(desk, "failed")[0]["error"]
    assert [call.notice["type"] for call in receiver.calls] == ["test"]


def test_only_what_the_operator_allows_can_be_added(desk, receiver, outsider):
    allowed, other = receiver.url, outsider.url.removeprefix("http://")
    for url in (
        f"{outsider.url}/hooks",
        f"{allowed}@{other}/hooks",
        f"{allowed}\\@{other}/hooks",
        f"{outsider.url}/#{allowed}/hooks",
        f"{outsider.url}/?{allowed}/hooks",
        f"{allowed}/hooks".replace("//", "//name:word@"),
        f"{allowed}/hooks".replace("http", "https"),
        f"{allowed}/hooks".replace("http", "ftp"),
        *(allowed + path for path in ("", "/hooksmith", "/hooks/../x", "/hooks/%2e%2E/x", "/hooks/..%2fx")),
        *(allowed + path for path in ("/hooks/..;/x", "/hooks/%252e%252e/x", "/hooks\\..\\x", "/hooks#x")),
    ):
        refusal(desk.admin.post("/v1/webhooks", json={"url": url}), 422)
    assert ok(desk.admin.get("/v1/webhooks"))["items"] == receiver.calls == []
    assert desk.events({"id": "webhooks"})[0]["data"]["origin"] == outsider.url
    with pytest.raises(InputError, match="TRIMTAB_WEBHOOK_TARGETS"):
        webhooks.require_allowed(Settings(), HttpUrl(f"{allowed}/hooks"))


def test_a_target_that_is_no_longer_allowed_is_not_called(database, config, outsider):
    subscribe(database, Settings(webhook_targets=outsider.url), outsider.url)
    halt_once(database)
    with courier.delivering(database, config):
        assert "has not allowed" in wait_for(lambda: rows(database) and rows(database)[0].error, "refusal", 60)
    assert rows(database)[0].state == "waiting"


def test_secrets_are_shown_once_and_removal_ends_deliveries(desk, receiver, database, caplog):
    caplog.set_level(logging.INFO)
    receiver.status = 503
    hook = add(desk, receiver, "/hooks/hush?token=hush")
    assert "already" in refusal(desk.admin.post("/v1/webhooks", json={"url": hook["url"]}), 409)
    ok(desk.post("halts"))
    assert receiver.wait(1)[0].path == "/hooks/hush?token=hush"
    wait_for(lambda: rows(database, error="it answered 503"), "failure", 60)
    assert ok(desk.admin.get("/v1/webhooks"))["items"] == [{k: v for k, v in hook.items() if k != "secret"}]
    for call in ("GET webhooks", "POST webhooks", "GET deliveries", "POST deliveries/x/retry", "POST webhooks/x/test"):
        refusal(desk.both.request(*call.replace(" ", " /v1/").split()), 403)
    refusal(desk.both.post(f"/v1/webhooks/{hook['id']}/remove"), 403)
    assert not ok(desk.admin.post(f"/v1/webhooks/{hook['id']}/remove"))["active"]
    refusal(desk.admin.post(f"/v1/webhooks/{hook['id']}/test"), 404)
    refusal(desk.admin.post(f"/v1/deliveries/{deliveries(desk, 'dropped')[0]['id']}/retry"), 409)
    written = caplog.text + desk.viewer.get("/v1/audit/export").text
    assert "hush" not in written
    assert hook["secret"].removeprefix("whsec_") not in written
    with database.read() as session:
        assert session.get(Subscription, hook["id"]).secret is None


def test_the_database_alone_cannot_sign_and_a_message_waits_for_the_right_key(desk, database, config, receiver):
    hook, key = add(desk, receiver), config.keys_folder / "webhooks.key"
    with database.read() as session:
        assert hook["secret"].removeprefix("whsec_") not in str(session.execute(select(Subscription.__table__)).all())
    right = key.read_bytes()
    key.unlink()
    ok(desk.admin.post(f"/v1/webhooks/{hook['id']}/test"))
    (failed,) = deliveries(desk, "failed")
    assert ("another webhooks.key" in failed["error"], receiver.calls) == (True, [])
    key.write_bytes(right)
    ok(desk.admin.post(f"/v1/deliveries/{failed['id']}/retry"))
    (call,) = receiver.wait(1)
    assert Webhook(hook["secret"]).verify(call.body, call.headers)["type"] == "test"


def test_a_halt_is_announced_even_if_the_signing_key_is_lost(database, config, receiver):
    keys.adopt(database, config)
    config.signing_key_file.unlink()
    subscribe(database, config, f"{receiver.url}/hooks")
    halt_once(database)
    with courier.delivering(database, config):
        notice = receiver.wait(1)[0].notice
    assert (notice["type"], notice["checkpoint"]) == ("halt", None)


def test_a_receivers_certificate_is_verified(tmp_path, monkeypatch):
    notice = Notice(type="test", timestamp=datetime.now(UTC), data=Facts(summary="Test"))
    with receiving(certified(tmp_path / "ca.pem")) as receiver:

        def send():
            settings = Settings(webhook_targets=receiver.url)
            webhooks.send(settings, url=receiver.url, secret="whsec_AAAA", message_id="m", notice=notice)

        with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
            send()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        send()
    assert len(receiver.calls) == 1


@pytest.mark.parametrize("targets", ["*", "https://*.a.test", "a.test", "https://u:p@a.test", "https://a.test/?q=1"])
def test_a_target_that_is_not_a_plain_url_is_refused_at_the_start(monkeypatch, targets):
    monkeypatch.setenv("TRIMTAB_WEBHOOK_TARGETS", "https://a.test, https://b.test:8443/in/")
    assert [str(url) for url in Settings().webhook_targets] == ["https://a.test/", "https://b.test:8443/in/"]
    monkeypatch.setenv("TRIMTAB_WEBHOOK_TARGETS", targets)
    with pytest.raises(ValidationError, match="webhook_targets"):
        Settings()
