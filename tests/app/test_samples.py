"""What earlier releases stored, opened by this one."""

import gzip
import json
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from tests.commands import command
from tests.desk import ok
from tests.service import served
from trimtab.audit import reading
from trimtab.columns import Base
from trimtab.db import Database
from trimtab.settings import Settings

SAMPLES = sorted(path.parent for path in (Path(__file__).parents[1] / "samples").glob("*/expected.json.gz"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request):
    return request.param


@pytest.fixture
def expected(sample):
    return json.loads(gzip.decompress((sample / "expected.json.gz").read_bytes()))


def unpack(source, to):
    to.parent.mkdir(exist_ok=True)
    to.write_bytes(gzip.decompress(source.read_bytes()))
    return to


def narrowed(now, to):
    """Without the members that have been added since."""
    if isinstance(now, dict) and isinstance(to, dict):
        return {name: narrowed(now[name], to[name]) for name in to if name in now}
    if isinstance(now, list) and isinstance(to, list) and len(now) == len(to):
        return list(map(narrowed, now, to))
    return now


def test_a_policy_folder_trades_as_it_did(sample, expected):
    assert json.loads((sample / "policy" / "policy.json").read_text())["config"]["selection_trust"] > 0
    metrics = command("backtest", sample / "prices.csv.gz", "--policy", sample / "policy").result()["metrics"]
    assert narrowed(metrics, expected["metrics"]) == pytest.approx(expected["metrics"], rel=1e-6)


def test_an_export_verifies(sample, tmp_path):
    export, signed = unpack(sample / "audit.jsonl.gz", tmp_path / "export"), sample / "checkpoint.json"
    evidence = ("--checkpoint", signed, "--public-key", sample / "key.json") if signed.exists() else ()
    assert command("audit", "verify", export, *evidence).result()["events"] == len(export.read_text().splitlines())


@pytest.mark.parametrize("way", ["in place", "restored to sqlite", "restored to postgres"])
def test_a_database_opens_whole_replays_and_goes_on(request, sample, expected, home, tmp_path, set_time, way):
    set_time(datetime.fromisoformat(expected["made_at"]))
    settings = {"database_url": request.getfixturevalue("new_postgres")("template0")[0]} if "postgres" in way else {}
    if way == "in place":
        unpack(sample / "trimtab.db.gz", home / "trimtab.db")
        command("migrate").result()
    else:
        command("restore", "--keep-accounts", sample / "backup.gz", **settings).result()
    database = Database(Settings(**settings).database())
    assert reading.verify(database).fault is None
    assert "".join(reading.export(database)).startswith(unpack(sample / "audit.jsonl.gz", tmp_path / "log").read_text())
    with database.read() as session, closing(sqlite3.connect(unpack(sample / "trimtab.db.gz", tmp_path / "db"))) as old:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []
        for (table,) in old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            count = f"SELECT count(*) FROM {table}"
            assert session.connection().exec_driver_sql(count).scalar() >= old.execute(count).fetchone()[0], table

    users = {name: command("user", "reset", name, **settings).result() for name in ("manager", "officer")}
    with served(Settings(**settings), database, users) as desk:
        proposals = [then for path, then in expected["answers"].items() if path.startswith("proposals/")]
        still_open = [each for each in proposals if each["state"] in ("pending", "approved")]
        for path, then in expected["answers"].items():
            if way == "in place" or then not in still_open:
                assert narrowed(desk.get(path), then) == then, path
        for proposal in proposals:
            assert ok(desk.officer.post(f"/v1/proposals/{proposal['id']}/replay"))["differences"] == []
        for halt in desk.get("halts")["items"]:
            if not halt["resumed_at"]:
                ok(desk.post(f"halts/{halt['id']}/resume", by=desk.officer))
        approved, pending = sorted(still_open, key=lambda proposal: proposal["state"])
        assert ok(desk.fill(approved, [], final=True))["state"] == "filled"
        pending = pending if way == "in place" else ok(desk.propose({"id": pending["portfolio_id"]}))
        assert (pending["source"], ok(desk.fill(ok(desk.decide(pending))))["state"]) == ("model", "filled")
    assert reading.verify(database).fault is None
    database.engine.dispose()


def test_a_log_that_was_already_damaged_migrates_and_is_still_found_out(home):
    with closing(
        sqlite3.connect(unpack(SAMPLES[0].with_name("f5f8184") / "trimtab.db.gz", home / "trimtab.db"))
    ) as old:
        old.executescript("DROP TRIGGER audit_events_no_update; UPDATE audit_events SET line = 'junk' WHERE seq = 9")
    assert "trimtab migrate" in command("audit", "verify").refusal()
    command("migrate").result()
    assert command("audit", "verify").result(1)["first_bad_entry"] == 9
