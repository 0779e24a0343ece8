"""Writes a notice as plain text, and hands it to the operator's mail server."""

import smtplib
import ssl
from contextlib import closing, suppress
from datetime import UTC
from email.header import Header
from email.mime.text import MIMEText
from email.utils import format_datetime

from trimtab.errors import ConflictError
from trimtab.notifications.schemas import Notice
from trimtab.settings import Settings

PORTS = {"starttls": 587, "tls": 465, "none": 25}


def require_server(settings: Settings) -> tuple[str, str]:
    """The server's host and the sender's address."""
    if not (settings.smtp_host and settings.smtp_from):
        raise ConflictError("no e-mail can be sent until the operator sets TRIMTAB_SMTP_HOST")
    return settings.smtp_host, settings.smtp_from


def send(settings: Settings, *, address: str, message_id: str, notice: Notice) -> None:
    host, sender = require_server(settings)
    domain, subject = sender.partition("@")[2], f"[Trimtab] {_line(notice.data.summary)}"
    message = MIMEText(_body(notice), "plain", "utf-8")
    # Left as it is, a name that looks like an encoded word would be decoded by the reader.
    message["Subject"] = subject if subject.isascii() and "=?" not in subject else Header(subject, "utf-8")  # type: ignore[assignment]
    message["From"], message["To"] = f"Trimtab <{sender}>", address
    message["Date"], message["Message-ID"] = format_datetime(notice.timestamp), f"<{message_id}@{domain}>"
    message["Auto-Submitted"] = "auto-generated"

    port, seconds = settings.smtp_port or PORTS[settings.smtp_security], settings.delivery_timeout_seconds
    tls = ssl.create_default_context()
    with closing(
        smtplib.SMTP_SSL(host, port, domain, timeout=seconds, context=tls)
        if settings.smtp_security == "tls"
        else smtplib.SMTP(host, port, domain, timeout=seconds)
    ) as server:
        if settings.smtp_security == "starttls":
            server.starttls(context=tls)
        if settings.smtp_user:
            server.login(settings.smtp_user, _password(settings))
        server.send_message(message, sender, [address])
        # The server has taken the message, so a failed goodbye must not send it again.
        with suppress(OSError):
            server.quit()


def _password(settings: Settings) -> str:
    given, file = settings.smtp_password, settings.smtp_password_file
    password = file.read_text().strip() if file else given.get_secret_value() if given else ""
    if not password.isascii():
        raise ConflictError("the SMTP password must be ASCII")
    return password


def _body(notice: Notice) -> str:
    """Every line of a person's own words is quoted, so that none can pass for Trimtab's."""
    facts, when = notice.data, "%Y-%m-%d %H:%M UTC"
    rows = {"Time": notice.timestamp.astimezone(UTC).strftime(when), "By": facts.actor}
    if proposal := facts.proposal:
        rows |= {
            "Proposal": proposal.id,
            "Requested by": proposal.requested_by,
            "Orders": f"{proposal.orders}, worth {proposal.traded:,.2f}",
            "Turnover": f"{proposal.turnover:.1%}",
            "Fallback": proposal.fallback_cause,
            "Expires": proposal.expires_at.astimezone(UTC).strftime(when),
        }
    parts = [
        _line(facts.summary),
        facts.url,
        "\n".join(f"{name + ':':14}{_line(value)}" for name, value in rows.items() if value),
        "\n".join(f"> {_line(line)}" for line in (facts.reason or "").splitlines()),
        "You can change what you are sent on the dashboard's Account page.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
