from datetime import UTC, datetime

import pytest
from aiosmtpd.smtp import AuthResult
from pydantic import ValidationError

from tests.desk import ok, refusal
from tests.receivers import certified, mail_server
from tests.servers import wait_for
from trimtab.auth.tables import User
from trimtab.errors import ConflictError
from trimtab.notifications import courier, mail, service
from trimtab.notifications.schemas import EmailChoice, Facts, Notice
from trimtab.settings import Settings

SERVER = {"smtp_host": "127.0.0.1", "smtp_from": "trimtab@firm.test"}


@pytest.fixture
def mailbox():
    with mail_server() as mailbox:
        yield mailbox


@pytest.fixture
def config(store, mailbox, monkeypatch):
    monkeypatch.setattr(courier, "SECONDS_BETWEEN", 0.05)
    plain = {"smtp_port": mailbox.port, "smtp_security": "none"}
    return Settings(database_url=store[0], public_url="https://trimtab.test", **SERVER, **plain)


def choose(client, address, **fields):
    return client.post("/v1/me/email", json={"address": address} | fields)


def send(mailbox, summary="Test", reason=None, **settings):
    notice = Notice(type="halt", timestamp=datetime.now(UTC), data=Facts(summary=summary, reason=reason))
    config = Settings(smtp_port=mailbox.port, **SERVER, **settings)
    mail.send(config, address="rita@firm.test", message_id="msg_1", notice=notice)


def test_each_person_is_told_of_the_events_that_they_chose(desk, mailbox):
    assert ok(desk.officer.get("/v1/me/email"))["address"] is None
    ok(choose(desk.officer, "rita@firm.test", events=["pending"]))
    ok(choose(desk.manager, "max@firm.test", events=["halt", "approved"]))
    for client in (desk.viewer, desk.both):
        ok(choose(client, "gone@firm.test"))
    ok(choose(desk.viewer, None))
    ok(desk.admin.post("/v1/users/both/disable"))
    proposal = desk.approved(desk.open(name="Zoë's fund"))
    ok(desk.post("halts", reason="The feed broke."))
    messages = {message["Subject"]: message for message in mailbox.wait(3)}
    assert {subject: message["To"] for subject, message in messages.items()} == {
        "[Trimtab] A proposal awaits approval (paper): Zoë's fund": "rita@firm.test",
        "[Trimtab] A proposal was approved (paper): Zoë's fund": "max@firm.test",
        "[Trimtab] Trading was halted: all portfolios": "max@firm.test",
    }
    assert len(ok(desk.admin.get("/v1/deliveries"))["items"]) == 3
    (pending,) = (message for message in messages.values() if message["To"] == "rita@firm.test")
    assert f"\nhttps://trimtab.test/proposals/{proposal['id']}\n" in pending.get_content()
    assert f"Orders:       {len(proposal['orders'])}, worth " in pending.get_content()
    (latest,) = ok(desk.officer.get("/v1/me/email"))["latest"]
    assert pending["Message-ID"] == f"<{latest['id']}@firm.test>"

    ok(choose(desk.viewer, "back@firm.test"))
    ok(desk.viewer.post("/v1/me/email/test"))
    assert mailbox.wait(4)[3]["Subject"] == "[Trimtab] This is a test"
    assert [each["event"] for each in ok(desk.viewer.get("/v1/me/email"))["latest"]] == ["test"]


def test_a_refused_message_is_retried_at_the_corrected_address(desk, mailbox):
    mailbox.replies.append("451 Not now")
    ok(choose(desk.officer, "rtia@firm.test"))
    ok(desk.post("halts"))

    def refused():
        return [each for each in ok(desk.officer.get("/v1/me/email"))["latest"] if each["error"]]

    assert "Not now" in wait_for(refused, "refusal", 60)[0]["error"]
    ok(choose(desk.officer, "rita@firm.test"))
    desk.admin.post(f"/v1/deliveries/{ok(desk.officer.get('/v1/me/email'))['latest'][0]['id']}/retry")
    mailbox.wait(1)
    assert mailbox.envelopes[0].rcpt_tos == ["rita@firm.test"]


def test_an_address_is_one_address_and_needs_a_mail_server(desk, database):
    for address in ("rita", "a@x.test,b@x.test", "a@x.test\r\nBcc: b@x.test", "R <a@x.test>", "=?utf-8?q?a?=@x.test"):
        assert "address" in refusal(choose(desk.officer, address), 422)
    assert "address first" in refusal(desk.officer.post("/v1/me/email/test"), 409)
    with database.read() as session:
        officer = session.get(User, "officer")
    with pytest.raises(ConflictError, match="TRIMTAB_SMTP_HOST"):
        service.set_email(database, Settings(), user=officer, choice=EmailChoice(address="rita@firm.test"))


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("=?utf-8?q?=0D=0ABcc:_x@x.test?=", "=?utf-8?q?=0D=0ABcc:_x@x.test?="),
        ("A\u2028Bcc: x@x.test\x85B\r\nC\u202e!", "A Bcc: x@x.test B  C !"),
        ("<b>基金</b> " * 20 + "é", "<b>基金</b> " * 20 + "é"),
        ("long " * 39 + "name", "long " * 39 + "name"),
    ],
)
def test_peoples_text_stays_text(mailbox, name, shown):
    send(mailbox, name, "One\r\n.\r\nRCPT TO:<x@x.test>\u2028By: \x1b[2Jadmin", smtp_security="none")
    (message,) = mailbox.wait(1)
    assert message["Subject"] == f"[Trimtab] {shown}"
    assert (message["Bcc"], message.get_content_type()) == (None, "text/plain")
    assert mailbox.envelopes[0].rcpt_tos == ["rita@firm.test"]
    assert "\n> One\n> .\n> RCPT TO:<x@x.test>\n> By:  [2Jadmin\n" in message.get_content()


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_the_password_goes_only_to_a_server_with_a_trusted_certificate(tmp_path, monkeypatch, security):
    logins = []
    (tmp_path / "password").write_text("open sesame\n")
    login = {"smtp_security": security, "smtp_user": "desk", "smtp_password_file": tmp_path / "password"}

    def serving(address):
        context = {"tls_context" if security == "starttls" else "ssl_context": certified(tmp_path / "ca.pem", address)}
        accept = lambda *given: logins.append(tuple(given[-1])) or AuthResult(success=True)  # noqa: E731
        return mail_server(authenticator=accept, auth_require_tls=False, **context)

    with serving("127.0.0.1") as mailbox:
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            send(mailbox, **login)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        send(mailbox, **login)
    with serving("127.0.0.2") as misnamed, pytest.raises(OSError, match="mismatch"):
        send(misnamed, **login)
    assert (len(mailbox.envelopes), logins) == (1, [(b"desk", b"open sesame")])


def test_by_default_nothing_is_sent_without_tls(mailbox):
    with pytest.raises(OSError, match="STARTTLS"):
        send(mailbox)
    assert mailbox.envelopes == []
    with pytest.raises(ValidationError, match="never sent without TLS"):
        Settings(smtp_security="none", smtp_user="desk", smtp_password="word", **SERVER)
    with pytest.raises(ValidationError, match="TRIMTAB_SMTP_FROM"):
        Settings(smtp_host="127.0.0.1")
