"""What real processes write, while they work and while their database and broker fail."""

import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack

from tests import servers
from tests.desk import Desk, ok, refusal
from tests.receivers import receiving
from tests.servers import TRIMTAB, free_port, running, trimtab, wait_for
from tests.service import staffed

CARELESS = """
import logging, sys, threading, warnings
from trimtab import logs
from trimtab.settings import Settings
logs.configure(Settings())
text = sys.stdin.read()
logging.getLogger("library").error("it said %s", text)
warnings.warn(text)
thread = threading.Thread(target=exec, args=("raise ValueError(text)", globals()))
thread.start()
thread.join()
raise ValueError(text)
"""


def test_every_line_is_json_and_no_secret_reaches_a_line_or_an_error(tmp_path):
    database_password, broker_password, code, hook_path = (secrets.token_hex(12) for _ in range(4))
    database_port, broker_port = free_port(), free_port()
    database_url = f"postgresql://trimtab:{database_password}@127.0.0.1:{database_port}/trimtab"
    api_log, worker_log = tmp_path / "api.log", tmp_path / "worker.log"
    with ExitStack() as processes, ExitStack() as stores, receiving() as receiver:
        stores.enter_context(servers.postgres(database_port, database_password))
        redis = ["--port", str(broker_port), "--bind", "127.0.0.1", "--requirepass", broker_password, "--save", ""]
        stores.enter_context(running([servers.program("redis-server", "Redis"), *redis], stdout=subprocess.DEVNULL))
        users, receiver.status = staffed(database_url), 500
        environment = os.environ | {
            "TRIMTAB_DATABASE_URL": database_url,
            "TRIMTAB_BROKER_URL": f"redis://:{broker_password}@127.0.0.1:{broker_port}/0",
            "TRIMTAB_WEBHOOK_TARGETS": receiver.url,
        }

        def start(log, *arguments):
            output = processes.enter_context(log.open("w"))
            command = [TRIMTAB, *arguments, "--json"]
            processes.enter_context(running(command, stdout=output, stderr=output, env=environment))
            return json.loads(wait_for(log.read_text, "first line").splitlines()[0])

        start(worker_log, "worker")
        desk = Desk(start(api_log, "serve", "--port", "0")["url"], users)
        password, token = users["officer"]["password"], users["officer"]["token"]
        hook = ok(desk.admin.post("/v1/webhooks", json={"url": f"{receiver.url}/{hook_path}", "events": ["pending"]}))
        portfolio = desk.open()
        proposed = desk.propose(portfolio)
        job = desk.wait(ok(desk.submit(portfolio, kind="backtest", agent="equal-weight")))
        receiver.wait(1)

        browser = desk.client(None)
        form = {"csrf": re.search(r'name="csrf" value="(\w+)"', browser.get("/sign-in").text)[1]}
        # A password typed as the name is a common slip.
        assert browser.post("/sign-in", data=form | {"name": password, "password": password}).status_code == 401
        assert browser.post("/sign-in", data=form | {"name": "officer", "password": password}).status_code == 303
        errors = [
            browser.get("/sign-in/sso/callback", params={"code": code, "state": code}),
            desk.nobody.get("/v1/me", params={"access_token": token}),
            desk.nobody.get("/v1/me", headers={"Authorization": f"Basic {token}"}),
            desk.officer.post("/v1/me/password", json={"old": password, "new": [password]}),
            desk.officer.post("/v1/tokens", content=f'{{"password": "{password}"'),
        ]
        assert all(answer.is_client_error for answer in errors)
        desk.viewer.get(f"/v1/tokens/{token}")

        stores.close()
        errors += [down := desk.officer.get("/v1/me"), browser.get("/"), desk.nobody.get("/readyz")]
        refusal(down, 503)
        wait_for(lambda: f"127.0.0.1:{broker_port}" in worker_log.read_text().partition("lost")[2], "lost broker")
        refused = trimtab("user", "list", env=environment)
        assert refused.returncode == 2

    written = api_log.read_text() + worker_log.read_text() + refused.stderr + "".join(each.text for each in errors)
    kept = [database_password, broker_password, code, hook_path, hook["secret"], *browser.cookies.values()]
    assert [each for each in (*kept, password, *(user["token"] for user in users.values())) if each in written] == []

    api, worker = ([json.loads(line) for line in log.read_text().splitlines()[1:]] for log in (api_log, worker_log))
    assert all(line.keys() >= {"time", "level", "logger", "event"} for line in api + worker)
    (line,) = (line for line in api if line.get("request_id") == proposed.headers["X-Request-ID"] and "route" in line)
    assert (line["route"], line["status"], line["user"]) == ("/v1/portfolios/{portfolio_id}/proposals", 201, "manager")
    assert [line["level"] for line in api if line.get("request_id") == down.json()["request_id"]] == ["error", "info"]
    assert any(line.get("job_id") == job["id"] for line in worker)


def test_secrets_are_hidden_wherever_a_library_quotes_them(tmp_path):
    (tmp_path / "password").write_text("from-a-file\n")
    settings = {
        "TRIMTAB_DATABASE_URL": "postgresql://u:in%2Fthe-url@127.0.0.1/x",
        "TRIMTAB_BROKER_PASSWORD_FILE": str(tmp_path / "password"),
    }
    hidden = ["from-a-file", "in/the-url", "trimtab_" + "a1" * 24, "whsec_c2VjcmV0+/=", "eyJhbGc.eyJzdWI.c2ln"]
    text = " ".join([*hidden, "redis://:short@127.0.0.1 Bearer 0paque /back?code=c0de&next=kept"])
    done = subprocess.run(
        [sys.executable, "-c", CARELESS], input=text, env=os.environ | settings, capture_output=True, text=True
    )
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    expected = "[hidden] " * 5 + "redis://:[hidden]@127.0.0.1 Bearer [hidden] /back?code=[hidden]&next=kept"
    assert [expected in line.get("exception", line["event"]) for line in lines] == [True] * 4


def test_a_password_that_would_be_taken_for_the_host_is_refused_unseen():
    url = "postgresql://trimtab:first@second@127.0.0.1/trimtab"
    done = trimtab("migrate", env=os.environ | {"TRIMTAB_DATABASE_URL": url})
    assert (done.returncode, "%40" in done.stderr, "second" in done.stderr) == (2, True, False)
