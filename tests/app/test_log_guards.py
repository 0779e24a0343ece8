import pytest
from sqlalchemy import make_url, text
from sqlalchemy.exc import DBAPIError

from tests.commands import command, unguarded
from trimtab.audit import reading
from trimtab.audit import service as audit
from trimtab.audit.patrol import Patrol
from trimtab.db import Database

postgres_only = pytest.mark.parametrize("store", ["postgres"], indirect=True)

COLUMNS = "block, time, actor, action, subject, hash, line"
COPY = "INTO audit_events SELECT * FROM audit_events WHERE seq = 2"
CHANGES = [
    "UPDATE audit_events SET action = 'x'",
    "DELETE FROM audit_events WHERE seq = 5",
    "DELETE FROM audit_events",
    f"INSERT {COPY} ON CONFLICT (seq) DO UPDATE SET line = 'x'",
    f"INSERT INTO audit_events (seq, {COLUMNS}) SELECT 0, {COLUMNS} FROM audit_events WHERE seq = 1",
]
OWN_CHANGES = {
    "postgresql": [
        "TRUNCATE audit_events",
        "SET LOCAL session_replication_role = replica; DELETE FROM audit_events",
        "SET LOCAL session_replication_role = replica; TRUNCATE audit_events",
        "MERGE INTO audit_events USING (SELECT 1 AS one) AS source ON seq = one WHEN MATCHED THEN DELETE",
    ],
    "sqlite": [
        f"INSERT OR REPLACE {COPY}",
        f"REPLACE INTO audit_events (seq, rowid, {COLUMNS}) SELECT 99, 1, {COLUMNS} FROM audit_events WHERE seq = 1",
        "UPDATE OR REPLACE audit_events SET seq = 1 WHERE seq = 2",
    ],
}
WEAKENINGS = {
    "postgresql": [
        "DROP TRIGGER append_only ON audit_events",
        "ALTER TABLE audit_events DISABLE TRIGGER append_only",
        "ALTER TABLE audit_events ENABLE TRIGGER append_only",
        "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
    ],
    "sqlite": [f"DROP TRIGGER audit_events_no_{name}" for name in ("update", "delete", "replace")],
}


def execute(database, statement):
    with database.write() as session:
        session.execute(text(statement))


def log(database, count=1):
    with database.write() as session:
        for _ in range(count):
            audit.record(session, "someone", "thing.happened", "thing")


def test_the_migrated_database_refuses_all_but_appends(database):
    before = reading.verify(database)
    for statement in CHANGES + OWN_CHANGES[database.engine.name]:
        with pytest.raises(DBAPIError, match=r"append-only|ck_audit_events_seq"):
            execute(database, statement)
    assert reading.verify(database) == before


def test_nothing_starts_on_weakened_triggers_until_they_are_put_back_and_that_is_logged(database, store):
    assert not command("migrate", database_url=store[0]).result()["triggers_reinstated"]
    for statement in (weakenings := WEAKENINGS[database.engine.name]):
        execute(database, statement)
        assert not Patrol(database).look().guarded
        assert "trimtab migrate" in command("user", "list", database_url=store[0]).refusal()
        assert command("migrate", database_url=store[0]).result()["triggers_reinstated"]
        assert Patrol(database).look().guarded
    assert "".join(reading.export(database)).count("log.triggers_reinstated") == len(weakenings)


@postgres_only
def test_the_services_role_can_work_but_cannot_touch_the_log_or_its_triggers(store):
    command("migrate", "--service-role", "service", database_url=store[0]).result()
    url = make_url(store[0]).set(username="service")
    command("user", "add", "ann", "--role", "viewer", database_url=url).result()
    database = Database(url)
    for statement in (
        *CHANGES[:4],
        *OWN_CHANGES["postgresql"],
        *WEAKENINGS["postgresql"],
        "DROP TABLE audit_events",
        "ALTER TABLE audit_events RENAME TO away",
        "DROP SCHEMA public CASCADE",
        "DELETE FROM alembic_version",
    ):
        with pytest.raises(DBAPIError, match=r"permission denied|must be owner"):
            execute(database, statement)
    database.engine.dispose()


@postgres_only
@pytest.mark.parametrize(("role", "cause"), [("trimtab", "could drop the log"), ('a"b', "small letters")])
def test_an_unfit_role_is_refused(store, role, cause):
    assert cause in command("migrate", "--service-role", role, database_url=store[0]).refusal()


def test_a_patrol_claims_a_verified_log_only_after_a_whole_round(database):
    log(database, 25 - reading.verify(database).events)
    patrol = Patrol(database, step=10)
    first, second, third = patrol.look(), patrol.look(), patrol.look()
    assert (first.size, first.verified_at, second.verified_at, third.fault) == (25, None, None, None)
    with unguarded(database) as session:
        session.execute(text("UPDATE audit_events SET line = replace(line, 'someone', 'another') WHERE seq = 15"))
    later = [patrol.look() for _ in range(5)]
    assert [health.first_bad_entry for health in later] == [None, 15, 15, 15, 15]
    assert {health.verified_at for health in later} == {third.verified_at} != {None}


def test_a_patrol_sees_at_once_a_bad_append_or_a_tail_that_was_cut_and_has_grown_again(database):
    log(database, 50)
    patrol = Patrol(database, step=5)
    size = patrol.look().size
    execute(database, f"INSERT INTO audit_events SELECT seq + 1, {COLUMNS} FROM audit_events WHERE seq = {size}")
    assert patrol.look().first_bad_entry == size + 1
    with unguarded(database) as session:
        session.execute(text(f"DELETE FROM audit_events WHERE seq >= {size}"))
    log(database, 2)
    assert reading.verify(database).fault is None
    assert [patrol.look().first_bad_entry for _ in range(2)] == [size, size]
