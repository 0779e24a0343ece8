import re
import time
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

from tests.commands import command, unguarded
from tests.desk import ok, refusal
from tests.receivers import receiving
from tests.servers import wait_for
from trimtab.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def config(store):
    with receiving() as receiver:
        receiver.status = 500
        yield Settings(database_url=store[0], webhook_targets=receiver.url)


def samples(desk):
    answer = desk.viewer.get("/metrics")
    assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
    return [sample for family in text_string_to_metric_families(answer.text) for sample in family.samples]


def read(desk, name, **labels):
    (value,) = (each.value for each in samples(desk) if (each.name, each.labels) == (f"trimtab_{name}", labels))
    return value


def test_the_gauges_follow_the_desks_work(desk, set_time):
    portfolio = desk.open(name="Secret fund")
    job, proposal = ok(desk.submit(portfolio)), ok(desk.propose(portfolio))
    set_time(timedelta(hours=1))
    assert 3600 <= read(desk, "queue_age_seconds", queue="gpu") < 3700
    assert 3600 <= read(desk, "pending_age_seconds") < 3700
    assert (read(desk, "queue_age_seconds", queue="cpu"), read(desk, "jobs", state="queued")) == (0, 1)
    assert [read(desk, "fallbacks_total", cause=cause) for cause in ("no_approved_model", "model_error")] == [1, 0]
    assert (read(desk, "pending_proposals"), read(desk, "halts")) == (1, 0)

    ok(desk.manager.post(f"/v1/jobs/{job['id']}/cancel"))
    ok(desk.decide(proposal, "reject"))
    ok(desk.post("halts", by=desk.officer))
    assert read(desk, "queue_age_seconds", queue="gpu") == read(desk, "pending_age_seconds") == 0
    assert read(desk, "halts") == 1
    assert not re.search(f"Secret|{portfolio['id']}|officer", desk.viewer.get("/metrics").text)
    refusal(desk.nobody.get("/metrics"), 401)


def test_requests_are_counted_by_their_routes_template_so_that_callers_make_no_new_series(desk):
    for number in range(3):
        desk.viewer.get(f"/v1/portfolios/{number}")
        desk.viewer.request(f"M{number}", f"/nowhere/{number}")
    route = {"method": "GET", "route": "/v1/portfolios/{portfolio_id}"}
    assert read(desk, "requests_total", **route, status="404") == read(desk, "request_seconds_count", **route) == 3
    assert read(desk, "requests_total", method="OTHER", route="unmatched", status="404") == 3
    assert read(desk, "server_errors_total") == 0


def test_a_bug_is_counted(desk, monkeypatch):
    monkeypatch.setattr("trimtab.web.Paging.of", None)
    refusal(desk.viewer.get("/v1/datasets"), 500)
    assert read(desk, "server_errors_total") == 1


def test_an_edited_log_shows(desk, database):
    assert (read(desk, "log_bad_entry"), read(desk, "log_guarded")) == (0, 1)
    assert read(desk, "log_entries") == len(desk.viewer.get("/v1/audit/export").text.splitlines())
    assert abs(read(desk, "log_verified_timestamp_seconds") - time.time()) < 100
    with unguarded(database) as connection:
        connection.execute(text("UPDATE audit_events SET line = replace(line, 'created', 'removed') WHERE seq = 3"))
    assert read(desk, "log_bad_entry") == 3


def test_a_webhook_that_is_not_taken_shows(desk, config):
    ok(desk.admin.post("/v1/webhooks", json={"url": str(config.webhook_targets[0]), "events": ["halt"]}))
    assert read(desk, "undelivered_age_seconds") == 0
    ok(desk.post("halts", by=desk.officer))
    wait_for(lambda: read(desk, "undelivered", state="waiting") == 1, "waiting webhook")
    assert read(desk, "undelivered_age_seconds") > 0


def test_a_backup_shows(desk, store, tmp_path):
    assert read(desk, "backup_timestamp_seconds") == 0
    command("backup", tmp_path / "backup", database_url=store[0]).result()
    assert abs(read(desk, "backup_timestamp_seconds") - time.time()) < 100


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_the_alerts_and_the_manual_name_only_what_is_served(desk):
    desk.viewer.get("/v1/audit/export")
    served = samples(desk)
    manual = (DOCS / "observability.md").read_text()
    (group,) = yaml.safe_load((DOCS / "alerts.yml").read_text())["groups"]
    for rule in group["rules"][1:]:  # the first reads Prometheus's own `up`
        (name,) = re.findall(r"trimtab_\w+", rule["expr"])
        series = [set(each.labels.items()) for each in served if each.name == name]
        assert series, name
        assert set(re.findall(r'(\w+)!?="(.*?)"', rule["expr"])) <= set().union(*series), name
    assert set(re.findall(r"`(Trimtab[A-Z]\w+)", manual)) == {rule["alert"] for rule in group["rules"]}
    families = {re.sub("_(bucket|count|sum)$", "", each.name) for each in served if not each.name.endswith("_created")}
    assert set(re.findall(r"`(trimtab_\w+)", manual)) == {name for name in families if name.startswith("trimtab")}
