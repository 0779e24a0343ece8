"""How `trimtab serve` stops, and whose word it takes for a request's origin."""

import json
import signal
import socket
from urllib.parse import urlsplit

import httpx
import pytest

from tests.desk import Desk, ok
from tests.servers import serving, trimtab, wait_for
from tests.service import staffed


@pytest.fixture
def users(home):
    home.mkdir()
    return staffed(f"sqlite:///{home}/trimtab.db")


def begin_halt(address, token, body):
    """A request that the server has begun on, and whose body it now waits for."""
    connection = socket.create_connection(address, timeout=60)
    head = f"POST /v1/halts HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {token}\r\nExpect: 100-continue\r\n"
    connection.sendall(f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode())
    assert connection.recv(1000).startswith(b"HTTP/1.1 100")
    return connection


def refuses(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_sigterm_finishes_requests_under_way_and_does_not_wait_for_ever(users, tmp_path):
    body = json.dumps({"reason": "Sent while it stopped."}).encode()
    with serving("serve", shutdown_seconds=5) as (server, started):
        ok(Desk(started["url"], users).nobody.get("/readyz"))
        address, workers = ("127.0.0.1", urlsplit(started["url"]).port), server.children()
        token = users["manager"]["token"]
        with begin_halt(address, token, body) as finishing, begin_halt(address, token, body):
            server.send_signal(signal.SIGTERM)
            wait_for(lambda: refuses(address), "closed port")
            finishing.sendall(body)
            assert finishing.recv(1000).startswith(b"HTTP/1.1 20")
            assert server.wait(60) == 0
        assert [worker.is_running() for worker in workers] == [False, False]
    trimtab("audit", "export", tmp_path / "log", check=True)
    assert (tmp_path / "log").read_text().count("Sent while it stopped.") == 1


def test_forwarded_headers_count_only_from_a_named_proxy(users, monkeypatch):
    monkeypatch.setenv("FORWARDED_ALLOW_IPS", "127.0.0.2")
    with serving("serve") as (_, started):
        for source, trusted in (("127.0.0.2", True), ("127.0.0.1", False)):
            with httpx.Client(transport=httpx.HTTPTransport(local_address=source), trust_env=False) as client:
                answer = client.get(f"{started['url']}/healthz", headers={"X-Forwarded-Proto": "https"}, timeout=60)
            assert ("strict-transport-security" in answer.headers) == trusted
