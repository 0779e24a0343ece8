"""Keeps the database itself from taking anything but appends to the log."""

import re

from sqlalchemy import text

from trimtab import schema
from trimtab.audit import service as audit
from trimtab.db import Database
from trimtab.errors import UnavailableError
from trimtab_migrations import append_only
from trimtab_models.errors import InputError

# The owner of the schema or of the database can drop the table too. A superuser is a member of every role.
CAN_DROP = text(
    "SELECT pg_has_role(:role, relowner, 'MEMBER') OR pg_has_role(:role, nspowner, 'MEMBER') "
    "OR pg_has_role(:role, datdba, 'MEMBER') "
    "FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace, pg_database "
    "WHERE pg_class.oid = to_regclass('audit_events') AND datname = current_database()"
)


def require(database: Database) -> None:
    """Refuse to work on a log that is closed, or that could be changed."""
    with database.read() as session:
        if audit.is_closed(session):
            raise UnavailableError(audit.MOVED)
        if not append_only.in_force(session.connection()):
            raise UnavailableError(
                "the triggers that keep the log append-only were removed or changed. Check it against a checkpoint "
                "with trimtab audit verify, then put them back with trimtab migrate"
            )


def reinstate(database: Database, *, actor: str) -> bool:
    """Put the triggers back if they are not in force, and log that they were not."""
    with database.write() as session:
        schema.hold(session)
        if missing := not append_only.in_force(session.connection()):
            append_only.install(session.connection())
            audit.record(session, actor, "log.triggers_reinstated", "log")
    return missing


def admit(database: Database, *, role: str, password: str | None) -> None:
    """Give a Postgres role what the service needs and no more, making the role if there is none."""
    if database.engine.name != "postgresql":
        raise InputError("only Postgres has roles")
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", role):
        raise InputError("a role's name is made of small letters, digits and underscores")
    with database.write() as session:
        schema.hold(session)
        connection = session.connection()
        if not session.scalar(text("SELECT 1 FROM pg_roles WHERE rolname = :role"), {"role": role}):
            session.execute(text(f'CREATE ROLE "{role}" LOGIN'))
        if session.scalar(CAN_DROP, {"role": role}):
            raise InputError(f"{role} could drop the log, as its owner or a superuser: name a role that owns nothing")
        if password:
            # Hashed here, so that it cannot reach the server's log of statements.
            driver = connection.connection.driver_connection.pgconn  # type: ignore[union-attr]
            hashed = driver.encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()
            connection.exec_driver_sql(f"ALTER ROLE \"{role}\" PASSWORD '{hashed}'")
        space = session.scalar(text("SELECT quote_ident(current_schema())"))
        for grant in (
            f'GRANT USAGE ON SCHEMA {space} TO "{role}"',
            f'GRANT USAGE ON ALL SEQUENCES IN SCHEMA {space} TO "{role}"',
            f'GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {space} TO "{role}"',
            f'REVOKE ALL ON audit_events, alembic_version FROM "{role}"',
            f'GRANT SELECT, INSERT ON audit_events TO "{role}"',
            f'GRANT SELECT ON alembic_version TO "{role}"',
        ):
            session.execute(text(grant))
