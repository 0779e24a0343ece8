"""The triggers that keep the log append-only. A migration that rebuilds its table must `install` them again."""

from sqlalchemy import Connection, text

REFUSAL = "the audit log is append-only"
RAISE = f"BEGIN RAISE '{REFUSAL}'; END"

POSTGRES = [
    f"CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $${RAISE}$$",
    "DROP TRIGGER IF EXISTS append_only ON audit_events",
    # Row triggers would miss TRUNCATE.
    "CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_events "
    "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()",
    # Otherwise a session in the replica role would pass it.
    "ALTER TABLE audit_events ENABLE ALWAYS TRIGGER append_only",
]
# 58 is the sum of the catalog's flags for BEFORE, DELETE, UPDATE and TRUNCATE.
POSTGRES_IN_FORCE = text(
    "SELECT count(*) FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid "
    "WHERE tgrelid = to_regclass('audit_events') AND tgenabled = 'A' AND tgtype = 58 "
    "AND tgqual IS NULL AND CAST(tgattr AS text) = '' AND prosrc = :body"
).bindparams(body=RAISE)

SQLITE = {
    name: f"CREATE TRIGGER {name} BEFORE {change} BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
    for name, change in {
        "audit_events_no_update": "UPDATE ON audit_events",
        "audit_events_no_delete": "DELETE ON audit_events",
        # INSERT OR REPLACE would pass the other two.
        "audit_events_no_replace": "INSERT ON audit_events WHEN NEW.seq <= (SELECT max(seq) FROM audit_events)",
    }.items()
}


def install(connection: Connection) -> None:
    sqlite = [*(f"DROP TRIGGER IF EXISTS {name}" for name in SQLITE), *SQLITE.values()]
    for statement in POSTGRES if connection.dialect.name == "postgresql" else sqlite:
        connection.exec_driver_sql(statement)


def in_force(connection: Connection) -> bool:
    """By what the triggers say, and not only by their names."""
    if connection.dialect.name == "postgresql":
        return bool(connection.scalar(POSTGRES_IN_FORCE))
    return set(SQLITE.values()) <= set(connection.scalars(text("SELECT sql FROM sqlite_master WHERE type = 'trigger'")))
