import json
from datetime import UTC, date, datetime
from hashlib import sha256

import numpy as np
import pytest
import safetensors.numpy
from alembic import command
from sqlalchemy import MetaData, make_url, select, update

from tests.desk import ok, refusal
from tests.markets import random_walks
from trimtab import schema
from trimtab.cli.main import app
from trimtab.datasets import service
from trimtab.datasets.tables import Dataset, DatasetVersion
from trimtab.db import Database

VIX = "date,vix\n2024-06-24,13\n2024-06-25,-2\n"
MOOD = "date,B,A\n2024-06-21,1,2\n2024-06-28,3,4\n"


def send(desk, dataset, key=None, files=None, **form):
    parts = [("files", file) for file in (files or {"macro.csv": VIX}).items()]
    headers = {"Idempotency-Key": key} if key else {}
    return desk.manager.post(f"/v1/datasets/{dataset}/signals", data=form, files=parts, headers=headers)


def panel_at(database, dataset, version):
    service.panel_of.cache_clear()
    with database.read() as session:
        return service.panel_of(session, service.version_of(session, dataset, version), ("A", "B"))


def test_signals_are_versioned_logged_and_kept_through_appends(desk, database):
    prices = random_walks(30)
    first = ok(desk.upload(prices.iloc[:-1]))
    dataset = first["id"]
    second = ok(send(desk, dataset, files={"macro.csv": VIX, "mood.csv": MOOD}, lag_days=["1", "mood=0"]))
    listed = [
        [signal[field] for field in ("name", "scope", "lag_days", "max_age_days", "first", "last")]
        for signal in second["signals"]
    ]
    assert listed == [
        ["mood", "asset", 0, 14, "2024-06-21", "2024-06-28"],
        ["vix", "market", 1, 7, "2024-06-24", "2024-06-25"],
    ]
    assert (first["signals"], second["version"], second["last"]) == ([], 2, "2024-06-27")
    assert ok(desk.upload(prices, dataset))["signals"] == second["signals"]
    ok(send(desk, dataset, files={"later.csv": VIX + "2024-06-27,0\n"}))

    assert not panel_at(database, dataset, 1).signals
    assert panel_at(database, dataset, 3).signal("vix").values[-4:, 0].tolist() == [13, -2, -2, -2]
    latest = panel_at(database, dataset, 4)
    assert latest.signal("vix").values[-4:, 0].tolist() == [13, -2, -2, 0]
    assert latest.signal("mood").values[-2:].tolist() == [[2, 1], [4, 3]]
    np.testing.assert_array_equal(latest.close, prices[["A", "B"]])

    event = desk.events(first)[-1]
    assert (event["action"], event["actor"]) == ("dataset.signals_added", "manager")
    assert event["data"]["digest"] == desk.get(f"datasets/{dataset}")["digest"]
    assert [(added["name"], added["observations"]) for added in event["data"]["added"]] == [("vix", 1)]


def test_new_signals_lapse_a_pending_proposal_and_damaged_ones_are_never_traded_on(desk, database):
    portfolio = desk.open(random_walks(30))
    proposal = ok(desk.propose(portfolio))
    ok(send(desk, portfolio["dataset_id"], lag_days=1))
    refusal(desk.decide(proposal), 409)
    assert desk.state(proposal) == "lapsed"
    assert "signals" in desk.get(f"proposals/{proposal['id']}")["reason"]
    with database.write() as session:
        chunk = session.scalar(select(DatasetVersion.chunk).filter_by(version=2))
        assert b"[], 1, 7]" in chunk
        shorter_lag = chunk.replace(b"[], 1, 7]", b"[], 0, 7]")
        session.execute(update(DatasetVersion).filter_by(version=2).values(chunk=shorter_lag))
    service.panel_of.cache_clear()
    assert "damaged" in refusal(desk.propose(portfolio), 503)


def test_a_retry_counts_once_and_refusals_store_nothing(desk):
    dataset = ok(desk.upload(random_walks(30)))["id"]
    answer = ok(send(desk, dataset, "once", lag_days=1, max_age_days=3))
    before = desk.get("audit")
    assert ok(send(desk, dataset, "once", lag_days=1, max_age_days=3)) == answer
    assert "different request" in refusal(send(desk, dataset, "once", lag_days=2, max_age_days=3), 422)
    refusal(send(desk, "x", lag_days=1), 404)
    for text, form, cause in [
        ("date,vix\n2024-06-25,5\n2024-06-26,1\n", {}, "on 2024-06-25 (-2.0 stored, 5.0 now)"),
        ("date,vix\n2024-06-26,1\n", {"lag_days": 0}, "stored as 1, not 0"),
        ("date,vix\n2099-01-02,1\n", {}, "a value of vix on 2099-01-02, which is in the future"),
        ("date,vix,cpi\n2024-06-26,1,1\n", {}, "publication lag of cpi"),
        ("date,cpi\n2024-06-26,1\n", {"lag_days": -1}, "whole days from 0"),
        ("date,A,cpi\n2024-06-26,1,1\n", {"lag_days": 1}, "some are not (cpi)"),
        (VIX, {}, "all stored already"),
    ]:
        assert cause in refusal(send(desk, dataset, files={"macro.csv": text}, **form), 422)
    assert (desk.get("audit"), desk.get(f"datasets/{dataset}")) == (before, answer)


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_dataset_of_the_first_schema_opens_whole_after_the_upgrade(request, tmp_path, engine):
    url = f"sqlite:///{tmp_path}/old.db"
    database = Database(
        make_url(request.getfixturevalue("new_postgres")("template0")[0] if engine == "postgres" else url)
    )
    close, now = np.array([[1.0, 2.0], [3.0, 4.0]]), datetime(2024, 1, 3, tzinfo=UTC)
    symbols = np.frombuffer(b'["A", "B"]', np.uint8)
    chunk = safetensors.numpy.save({"days": np.array([19724, 19725]), "symbols": symbols, "close": close})
    span = {"dates": 2, "first": date(2024, 1, 2), "last": date(2024, 1, 3), "periods_per_year": 252}
    made = {"created_by": "ann", "created_at": now}
    span |= {"version": 1, "digest": sha256(chunk).hexdigest()} | made
    rows = {
        "users": {"name": "ann", "roles": "[]", "password_hash": "", "active": True} | made,
        "datasets": {"id": "ds", "name": "Old", "version": 1},
        "dataset_versions": {"dataset_id": "ds", "chunk": chunk, "assets": '["A", "B"]', "notes": "[]"} | span,
    }
    with database.write() as session:
        config, old = schema.alembic_config(), MetaData()
        config.attributes["connection"] = session.connection()
        command.upgrade(config, "0001")
        old.reflect(session.connection(), only=list(rows))
        for name, row in rows.items():
            session.execute(old.tables[name].insert().values(row))
    schema.migrate(database)
    with database.read() as session:
        view = service.view(session, session.get_one(Dataset, "ds")).model_dump()
    assert view == span | {
        "id": "ds",
        "name": "Old",
        "assets": ["A", "B"],
        "notes": [],
        "signals": [],
        "suspected_splits": [],
    }
    panel = panel_at(database, "ds", 1)
    assert (panel.close.tolist(), panel.day(0), panel.signals) == (close.tolist(), date(2024, 1, 2), {})
    database.engine.dispose()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command beside prices.csv, macro.csv and mood.csv. Gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"prices": random_walks(30).to_csv(), "macro": VIX, "mood": MOOD}.items():
        (tmp_path / f"{name}.csv").write_text(text)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            app(line.split())
        return stop.value.code, *capsys.readouterr()

    return run


def test_inspect_reports_each_signal_with_its_own_lag(run):
    line = "inspect prices.csv --signals macro.csv --signals mood.csv --signal-lag 2 --signal-lag mood=3"
    signals = json.loads(run(f"{line} --signal-max-age vix=5 --json")[1])["signals"]
    assert [(each["name"], each["scope"], each["lag_days"], each["max_age_days"]) for each in signals] == [
        ("mood", "asset", 3, 14),
        ("vix", "market", 2, 5),
    ]
    text = run(line)[1]
    assert "Signal vix (market-wide): 2 values from -2 to 13, dated 2024-06-24 to 2024-06-25" in text
    assert "The signal mood has no values for C, D." in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inspect prices.csv --signals macro.csv", "publication lag of vix"),
        ("backtest prices.csv --strategy equal-weight --signals macro.csv", "publication lag of vix"),
        ("train prices.csv --out policy --signals macro.csv", "publication lag of vix"),
        ("evaluate prices.csv --signals macro.csv", "publication lag of vix"),
        ("inspect prices.csv --signal-lag 1", "need"),
        ("inspect prices.csv --signals absent.csv --signal-lag 1", "absent.csv"),
        ("inspect prices.csv --signals macro.csv --signal-lag 1 --out macro.csv", "overwrite"),
    ],
)
def test_commands_refuse_signals_that_they_cannot_use(run, line, cause):
    code, _, err = run(line)
    assert (code, cause in err) == (2, True), err
