import json
import tracemalloc
from datetime import datetime
from pathlib import Path

import pytest
from sqlalchemy import delete, insert, text

from tests.commands import command, unguarded
from tests.desk import ok
from tests.receivers import receiving
from tests.service import served
from trimtab.audit import chain
from trimtab.audit import service as audit
from trimtab.audit.tables import Event
from trimtab.settings import Settings

sqlite_only = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def kept(desk):
    """Saves what an auditor would have kept. Gives the log's lines, and the number of the approval's."""
    proposal = ok(desk.propose(desk.open()))
    Path("answer").write_bytes(desk.decide(proposal).content)
    ok(desk.fill(proposal))
    for name, path in {"receipt": f"receipts/{proposal['id']}", "checkpoint": "checkpoint", "key": "key"}.items():
        Path(name).write_bytes(desk.viewer.get(f"/v1/audit/{path}").content)
    Path("export").write_text(export := desk.viewer.get("/v1/audit/export").text)
    return export.splitlines(), desk.get("audit", action="proposal.approved")["items"][0]["seq"]


def verify(*words, **settings):
    return command("audit", "verify", *words, **settings)


def against(checkpoint, key="key"):
    return "--checkpoint", checkpoint, "--public-key", key


def rechained(lines):
    previous = "0" * 64
    for seq, line in enumerate(lines, 1):
        event = {name: value for name, value in json.loads(line).items() if name != "hash"}
        line, previous = chain.seal(event | {"seq": seq, "previous": previous})
        yield line


def put_in(database, lines):
    events = [json.loads(line) for line in lines]
    rows = [
        {name: event[name] for name in ("actor", "action", "subject", "hash")}
        | {"seq": seq, "time": datetime.fromisoformat(event["time"]), "line": line}
        for seq, (event, line) in enumerate(zip(events, lines, strict=True), 1)
    ]
    with unguarded(database) as session:
        session.execute(delete(Event))
        session.execute(insert(Event), rows)


def test_each_kind_of_change_is_caught_in_an_export_and_in_the_database(kept, database, store):
    lines, approval = kept
    edited = [line.replace("Within limits.", "Told to.") for line in lines]
    # What is done to the log, its first bad entry, and whether the chain alone shows it.
    changes = [
        (edited, approval, True),
        (lines[:2] + lines[3:], 3, True),
        ([*lines[:2], lines[3], lines[2], *lines[4:]], 3, True),
        (lines[: approval - 1], approval, False),
        (list(rechained(edited)), approval, False),
        (list(rechained(lines[:2] + lines[3:])), approval, False),
        (list(rechained(lines[1:])), 1, False),
    ]
    for changed, first_bad, by_chain in changes:
        Path("export").write_text("\n".join(changed))
        put_in(database, changed)
        for source in (["export"], []):
            assert verify(*source, database_url=store[0]).code == by_chain
            assert verify(*source, *against("checkpoint"), database_url=store[0]).code == 1
            assert verify(*source, *against("receipt"), database_url=store[0]).result(1)["first_bad_entry"] == first_bad
    put_in(database, lines)
    assert verify(*against("checkpoint"), database_url=store[0]).result()["signed"] == len(lines)


@pytest.mark.parametrize(
    "change", ["block = 1", "subject = 'x'", "actor = 'x'", "action = 'x'", "time = '2001-01-01 00:00:00'"]
)
def test_an_event_hidden_by_an_index_column_is_found(database, store, change):
    with unguarded(database) as session:
        session.execute(text(f"UPDATE audit_events SET {change} WHERE seq = 3"))
    found = verify(database_url=store[0]).result(1)
    assert (found["first_bad_entry"], found["fault"]) == (3, "its index columns differ from its content")


@sqlite_only
def test_an_export_verifies_with_no_database_against_whatever_carries_a_checkpoint(kept, store, tmp_path):
    lines, approval = kept
    Path("pem").write_text(command("audit", "key", database_url=store[0]).result()["pem"])
    Path("windows").write_text("\ufeff" + "".join(f"{line}\r\n" for line in lines))
    for name, signed in {"answer": approval, "receipt": approval, "checkpoint": len(lines)}.items():
        for export, key in (("export", "key"), ("windows", "pem")):
            found = verify(export, *against(name, key), home=tmp_path / "none").result()
            assert (found["events"], found["signed"]) == (len(lines), signed)
    assert not (tmp_path / "none").exists()


@sqlite_only
def test_checkpoints_from_before_and_after_a_new_key_verify_together(kept, store):
    for name, words in {"new": ("new-key", "--reason", "It leaked."), "later": ("checkpoint",)}.items():
        Path(name).write_text(command("audit", *words, database_url=store[0]).out)
    command("audit", "export", "again", database_url=store[0]).result()
    assert verify("again", *against("receipt"), *against("later", "new")).result()["signed"] == len(kept[0]) + 1
    assert "signature does not hold" in verify("again", *against("later", "key")).refusal()


@sqlite_only
def test_evidence_that_proves_nothing_is_refused(kept):
    lines, _ = kept
    checkpoint, receipt = (json.loads(Path(name).read_text()) for name in ("checkpoint", "receipt"))
    evidence = [
        (checkpoint | {"size": 3, "head": json.loads(lines[2])["hash"]}, "signature does not hold"),
        (checkpoint | {"signature": "é"}, "signature does not hold"),
        (checkpoint | {"size": 0}, "size"),
        (receipt | {"lines": [receipt["lines"][0].replace("Within", "Beyond")]}, "lines was changed"),
        (receipt | {"lines": lines[:1]}, "not the one that was signed"),
        (receipt | {"checkpoint": None}, "no signed checkpoint"),
        ([], "no signed checkpoint"),
    ]
    for content, cause in evidence:
        Path("bad").write_text(json.dumps(content))
        assert cause in verify("export", *against("bad")).refusal()
    assert "not JSON" in verify("export", *against("export")).refusal()
    for key in ("export", "receipt", "bad"):
        assert "not an Ed25519 public key" in verify("export", *against("receipt", key)).refusal()
    assert "go together" in verify("export", "--checkpoint", "receipt").refusal()


def test_memory_does_not_grow_with_the_log(database, store):
    def peaks(name, more):
        with database.write() as session:
            for _ in range(more):
                audit.record(session, "someone", "thing.happened", "thing", text="x" * 1000)
        command("audit", "export", name, database_url=store[0]).result()
        for source in ([name], []):
            tracemalloc.start()
            verify(*source, database_url=store[0]).result()
            yield tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()

    for small, large in zip(list(peaks("small", 1500)), list(peaks("large", 4500)), strict=True):
        assert large < small + 500_000


@sqlite_only
def test_a_webhooks_body_serves_as_a_checkpoint(database, store):
    with receiving() as receiver, served(Settings(webhook_targets=receiver.url), database, store[1]) as desk:
        ok(desk.admin.post("/v1/webhooks", json={"url": receiver.url}))
        ok(desk.post("halts"))
        Path("body").write_bytes((call := receiver.wait(1)[0]).body)
        Path("key").write_text(desk.get("audit/key")["pem"])
    assert verify(*against("body"), database_url=store[0]).result()["signed"] >= call.notice["data"]["seq"]
