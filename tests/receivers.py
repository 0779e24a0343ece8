"""Real servers on loopback, which keep the webhooks and the e-mail that they are sent."""

import email
import email.policy
import json
import ssl
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from threading import Event, Thread
from typing import NamedTuple

from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.servers import free_port, wait_for


class Call(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def notice(self):
        return json.loads(self.body)


class Answering(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status = self.server.statuses.pop(0) if self.server.statuses else self.server.status
        self.server.calls.append(Call(self.path, dict(self.headers), body))
        with suppress(OSError):
            self.wfile.write(f"HTTP/1.0 {status} So\r\nLocation: {self.server.location}\r\nPadding: ".encode())
            while self.path.endswith("/slow") and not self.server.released.wait(0.05):
                self.wfile.write(b".")
            self.wfile.write(b".\r\n\r\n")

    do_GET = do_CONNECT = do_POST  # noqa: N815


class Receiver(ThreadingHTTPServer):
    """It answers with `statuses`, then with `status`. At /slow it trickles its answer until `released`."""

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Answering)
        self.calls, self.statuses, self.status, self.location, self.released = [], [], 204, "/", Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def wait(self, count):
        return wait_for(lambda: len(self.calls) >= count and self.calls, f"{count} webhooks", 60)


@contextmanager
def receiving(tls=None):
    with Receiver(tls) as receiver:
        Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.released.set()
            receiver.shutdown()


class Mailbox:
    def __init__(self):
        self.port, self.envelopes, self.replies = free_port(), [], []

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.replies:
            return self.replies.pop(0)
        self.envelopes.append(envelope)
        return "250 OK"

    def wait(self, count):
        wait_for(lambda: len(self.envelopes) >= count, f"{count} e-mails", 60)
        return [email.message_from_bytes(each.content, policy=email.policy.default) for each in self.envelopes]


@contextmanager
def mail_server(**options):
    mailbox = Mailbox()
    controller = Controller(
        mailbox, "127.0.0.1", mailbox.port, server_hostname="mail.test", ready_timeout=60, **options
    )
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()


def certified(path, address="127.0.0.1"):
    """A server's TLS context, whose self-signed certificate is written to `path`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Test")
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), critical=False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    certificate = draft.sign(key, hashes.SHA256()).public_bytes(pem)
    path.write_bytes(certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(path)
    return context
