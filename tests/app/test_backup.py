import gzip
import io
import json
import random
import subprocess
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, inspect, select, text

from tests.commands import command, unguarded
from tests.desk import ok, refusal
from tests.markets import random_walks
from tests.receivers import receiving
from tests.servers import TRIMTAB
from tests.service import served
from trimtab import schema
from trimtab.audit import keys
from trimtab.auth import sessions
from trimtab.auth.service import authenticate
from trimtab.backup import archive, saving
from trimtab.columns import Base
from trimtab.db import Database
from trimtab.errors import UnauthenticatedError
from trimtab.notifications import outbox
from trimtab.settings import Settings

sqlite_only = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def target(request, store, tmp_path):
    """The settings of an empty place: of the store's kind, unless it is parametrized."""
    settings = {"home": tmp_path / "target"}
    if getattr(request, "param", store[0]).startswith("postgres"):
        settings["database_url"] = request.getfixturevalue("new_postgres")("template0")[0]
    return settings


@pytest.fixture
def back_up(store, database, config):
    keys.adopt(database, config)
    return lambda *words: command("backup", *words or ["backup"], database_url=store[0])


@contextmanager
def opened(settings):
    database = Database(Settings(**settings).database())
    yield database
    database.engine.dispose()


@contextmanager
def desk_at(settings, users):
    with opened(settings) as database, served(Settings(**settings), database, users) as desk:
        yield desk


def rows_of(database):
    with database.read() as session:
        return {
            name: session.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in Base.metadata.tables.items()
        }


def is_empty(settings):
    with opened(settings) as database:
        return not inspect(database.engine).get_table_names() and not Settings(**settings).keys_folder.exists()


def restore(target):
    return command("restore", "--keep-accounts", "backup", **target)


def resume(desk):
    (halt,) = (halt for halt in desk.get("halts")["items"] if not halt["resumed_at"])
    assert "restored from a backup" in halt["reason"]
    ok(desk.post(f"halts/{halt['id']}/resume", by=desk.officer))


@pytest.mark.parametrize("target", ["sqlite", "postgres"], indirect=True)
def test_a_restored_desk_has_every_row_verifies_replays_and_goes_on(desk, database, config, work, back_up, target):
    portfolio = desk.open(random_walks(220), name="Zürich \u2028 \\ 'A'")
    ok(desk.judge(work(portfolio, agent="inverse-volatility")["model_id"], override=True))
    proposal = desk.approved(portfolio)
    ok(desk.fill(proposal))
    Path("receipt").write_text(json.dumps(desk.get(f"audit/receipts/{proposal['id']}")))
    Path("key").write_text(json.dumps(desk.get("audit/key")))
    (config.keys_folder / "other").write_bytes(bytes(range(256)))
    before, saved = rows_of(database), back_up().result()
    assert (saved["keys"], Path("backup").stat().st_mode & 0o777) == (["audit.pem", "other"], 0o600)
    assert desk.get("audit", action="log.backed_up")["items"][0]["data"]["checksum"] == saved["checksum"]

    assert restore(target).result()["events"] == saved["events"] + 2
    with opened(target) as restored:
        after = rows_of(restored)
    assert after | {"halts": after["halts"][:-1], "audit_events": after["audit_events"][:-2]} == before
    key = target["home"] / "keys" / "other"
    assert (key.read_bytes(), key.stat().st_mode & 0o777) == (bytes(range(256)), 0o600)

    with desk_at(target, desk.users) as again:
        replay = ok(again.officer.post(f"/v1/proposals/{proposal['id']}/replay"))
        assert (replay["matches"], replay["model_asked"]) == (True, True)
        refusal(again.propose(portfolio), 409)
        resume(again)
        assert ok(again.fill(again.approved(again.open())))["state"] == "filled"
        Path("later").write_text(json.dumps(again.get("audit/checkpoint")))
    evidence = ("--checkpoint", "receipt", "--checkpoint", "later", "--public-key", "key")
    assert command("audit", "verify", *evidence, **target).result()["signed"] > saved["events"]


def test_what_traded_after_the_backup_cannot_trade_again(desk, back_up, target):
    first, second = desk.open(), desk.open()
    approved, pending = desk.approved(first), ok(desk.propose(second))
    back_up().result()
    assert desk.orders(approved).is_success
    ok(desk.fill(approved))
    ok(desk.fill(ok(desk.decide(pending))))

    assert restore(target).result()["withheld"] == [approved["id"]]
    with desk_at(target, desk.users) as again:
        resume(again)
        assert "lapsed" in refusal(again.decide(pending), 409)
        assert "expired" in refusal(again.orders(approved), 409)
        assert again.get(f"proposals/{approved['id']}")["expires_at"] < approved["expires_at"]
        assert "broker" in refusal(again.decide(approved, "cancel"), 409)
        ok(again.fill(approved))
        assert again.book(first) == desk.book(first)


def test_nothing_that_may_have_been_revoked_since_the_backup_lets_anyone_in(desk, database, back_up, target):
    def sign_in(database, user):
        return sessions.sign_in(database, name=user["name"], password=user["password"], address="here").session

    cookie = sign_in(database, desk.users["officer"])
    ok(desk.post("deputies", by=desk.officer, deputy="viewer", days=5))
    service = ok(desk.admin.post("/v1/users", json={"name": "nightly", "roles": ["manager"], "service": True}))
    ok(desk.admin.post("/v1/users/both/disable"))
    back_up().result()

    shut_out = command("restore", "backup", **target).result()["shut_out"]
    assert shut_out == ["admin", "manager", "nightly", "officer", "second", "viewer"]
    for name in ("officer", "both"):
        assert "reset them" in command("user", "enable", name, **target).refusal()
    command("user", "enable", "nightly", **target).result()
    users = {name: command("user", "reset", name, **target).result() for name in ("officer", "viewer")}
    with opened(target) as restored, desk_at(target, users) as again:
        for old in (service, *desk.users.values()):
            refusal(again.client(old["token"]).get("/v1/me"), 401)
        for old in desk.users.values():
            with pytest.raises(UnauthenticatedError):
                sign_in(restored, old)
        with pytest.raises(UnauthenticatedError):
            authenticate(restored, cookie, "session")
        assert ok(again.viewer.get("/v1/me"))["roles"] == ["viewer"]
        assert authenticate(restored, sign_in(restored, users["officer"]), "session").name == "officer"


def test_a_restored_outbox_announces_the_halt_and_nothing_older(database, store, back_up, target, monkeypatch):
    with receiving() as receiver:
        receiver.status, allowed = 500, {"webhook_targets": receiver.url}
        with served(Settings(**allowed), database, store[1]) as desk, monkeypatch.context() as patch:
            ok(desk.admin.post("/v1/webhooks", json={"url": receiver.url, "events": ["approved", "halt"]}))
            desk.approved(desk.open())
            receiver.wait(1)
            # This second approval is in the log, and not yet in the outbox.
            patch.setattr(outbox, "fill", lambda database: None)
            desk.approved(desk.open())
            back_up().result()
        restore(target).result()
        receiver.calls.clear()
        with desk_at(target | allowed, store[1]) as again:
            assert receiver.wait(1)[0].notice["type"] == "halt"
            deliveries = ok(again.admin.get("/v1/deliveries"))["items"]
    assert [(each["event"], each["state"]) for each in deliveries] == [("halt", "waiting"), ("approved", "dropped")]


def test_a_backup_is_of_one_moment_and_holds_up_nobody(desk, database, config, back_up, target, monkeypatch):
    portfolio = desk.open()
    proposal, records = desk.approved(portfolio), saving._records

    def interrupted(*arguments):
        stream = records(*arguments)
        yield next(stream)
        ok(desk.fill(proposal))
        yield from stream

    monkeypatch.setattr(saving, "_records", interrupted)
    back_up().result()
    restore(target).result()
    with desk_at(target, desk.users) as again:
        assert (desk.state(proposal), again.state(proposal)) == ("filled", "approved")
        assert again.book(portfolio) == (Decimal(100_000), {})
        assert "fills.booked" not in again.actions(proposal)


@sqlite_only
@pytest.mark.parametrize("target", ["postgres"], indirect=True)
def test_a_move_to_postgres_closes_the_embedded_database_even_while_it_is_served(desk, store, back_up, target, home):
    proposal = desk.approved(portfolio := desk.open())
    ok(desk.fill(proposal))
    back_up("--final", "backup").result()
    assert "closed" in refusal(desk.propose(portfolio), 503)
    assert "closed" in refusal(desk.nobody.get("/readyz"), 503)
    assert "closed" in command("user", "add", "ann", "--role", "viewer", database_url=store[0]).refusal()
    assert back_up("--final", "second").result()["events"] == len(desk.get("audit")["items"])

    target["home"] = home
    restore(target).result()
    with desk_at(target, desk.users) as moved:
        assert ok(moved.officer.post(f"/v1/proposals/{proposal['id']}/replay"))["matches"]
        resume(moved)
        assert (moved.book(portfolio), moved.get("audit/key")) == (desk.book(portfolio), desk.get("audit/key"))
        ok(moved.propose(portfolio))
    command("audit", "verify", **target).result()


def test_a_damaged_or_cut_backup_restores_nothing(desk, back_up, target):
    desk.open()
    back_up().result()
    whole, draw = Path("backup").read_bytes(), random.Random(0)
    lines = gzip.decompress(whole).splitlines(keepends=True)
    flips = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in draw.sample(range(500, len(whole)), 2)]
    repacked = [lines[:-1], lines[:3] + lines[4:], [*lines[:4], b"junk\n", *lines[4:]], lines[:1]]
    for content in (whole[:-1], whole[: len(whole) // 2], *flips, *(gzip.compress(b"".join(x)) for x in repacked)):
        Path("bad").write_bytes(content)
        assert "damaged or cut short" in command("restore", "bad", **target).refusal()
        assert is_empty(target)
    for content in (b"", b"date,SPY\n", gzip.compress(b"date,SPY\n")):
        Path("bad").write_bytes(content)
        assert "not a backup" in command("restore", "bad", **target).refusal()
    command("restore", "backup", **target).result()


def test_nothing_is_overwritten(database, store, back_up, target):
    back_up().result()
    before, content = rows_of(database), Path("backup").read_bytes()
    assert "exists" in back_up("--final", "backup").refusal()
    assert "not empty" in command("restore", "backup", database_url=store[0]).refusal()
    assert (rows_of(database), Path("backup").read_bytes()) == (before, content)
    (key := target["home"] / "keys" / "audit.pem").parent.mkdir(parents=True)
    key.write_text("another")
    assert "not the backup's key" in command("restore", "backup", **target).refusal()
    assert key.read_text() == "another"
    key.unlink()
    command("restore", "backup", **target).result()


@sqlite_only
def test_a_host_without_the_logs_key_neither_backs_up_nor_closes(desk, config, back_up):
    config.signing_key_file.unlink()
    for words in (["backup"], ["--final", "backup"]):
        assert "signing key" in back_up(*words).refusal()
    assert [path.name for path in Path().iterdir()] == ["home"]
    ok(desk.propose(desk.open()))


@sqlite_only
@pytest.mark.parametrize(
    ("change", "cause"), [({"revision": "9999"}, "later release"), ({"keys": {"../../x": b""}}, "outside the keys")]
)
def test_a_whole_backup_that_cannot_be_used_is_refused(back_up, target, change, cause):
    back_up().result()
    header, *records = archive.read(io.BytesIO(Path("backup").read_bytes()))
    with Path("other").open("wb") as out:
        archive.write(
            out, archive.Header.model_validate_json(header).model_copy(update=change), map(json.loads, records)
        )
    assert cause in command("restore", "other", **target).refusal()
    assert is_empty(target)


def test_a_log_that_was_already_broken_is_restored_as_it_was_and_reported(database, back_up, target):
    with unguarded(database) as session:
        session.execute(text("DELETE FROM audit_events WHERE seq = 3"))
    back_up().result()
    assert command("restore", "backup", **target).result(1)["first_bad_entry"] == 3


@pytest.mark.parametrize("target", ["postgres"], indirect=True)
def test_a_new_table_comes_along_and_keeps_counting_and_a_strangers_does_not(database, back_up, target, monkeypatch):
    counted, upgrade = Table("counted", MetaData(), Column("id", Integer, primary_key=True)), schema.upgrade

    def with_table(connection, *revision):
        upgrade(connection, *revision)
        counted.create(connection, checkfirst=True)

    monkeypatch.setattr(schema, "upgrade", with_table)
    with database.write() as session:
        with_table(session.connection())
        session.execute(text("CREATE TABLE strangers (amount NUMERIC)"))
        session.execute(text("INSERT INTO strangers VALUES (1.5)"))
        session.execute(counted.insert(), [{"id": 1}, {"id": 7}])
    back_up().result()
    command("restore", "backup", **target).result()
    with opened(target) as restored, restored.write() as session:
        assert session.scalar(counted.insert().returning(counted.c.id)) == 8


def test_tables_can_be_loaded_one_after_another():
    order = Base.metadata.sorted_tables
    assert all(order.index(key.column.table) < order.index(table) for table in order for key in table.foreign_keys)


@sqlite_only
def test_a_backup_can_be_piped_into_a_restore(store, back_up, target):
    script = 'TRIMTAB_DATABASE_URL=$1 "$0" backup - | TRIMTAB_HOME=$2 "$0" restore -'
    subprocess.run(["bash", "-o", "pipefail", "-c", script, TRIMTAB, store[0], target["home"]], check=True)
    assert len(command("user", "list", **target).result()["items"]) == len(store[1])
