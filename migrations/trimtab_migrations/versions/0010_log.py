"""The log is indexed by actor and time, and the system can halt trading."""

import json
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

from trimtab_migrations import append_only

revision = "0010"
down_revision = "0009"

INDEXES = [("subject", "seq"), ("action", "seq"), ("actor", "seq"), ("actor", "action", "seq"), ("block", "time")]


def upgrade() -> None:
    _rebuild_log()
    with op.batch_alter_table("halts") as halts:
        halts.drop_constraint("fk_halts_halted_by", type_="foreignkey")


def _rebuild_log() -> None:
    """Each line is copied untouched, so every hash stands."""
    connection = op.get_bind()
    op.rename_table("audit_events", "audit_events_before")
    if connection.dialect.name == "postgresql":
        op.drop_constraint("pk_audit_events", "audit_events_before")
        op.execute("CREATE INDEX ON audit_events_before (seq)")
    events = op.create_table(
        "audit_events",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("block", sa.Integer(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_audit_events"),
        sa.CheckConstraint("seq > 0", name="ck_audit_events_seq"),
    )
    batch, last = sa.text("SELECT * FROM audit_events_before WHERE seq > :last ORDER BY seq LIMIT 500"), -(2**63)
    while rows := connection.execute(batch, {"last": last}).mappings().all():
        indexed = [{**row, "block": row["seq"] // 1024, **_actor_and_time(row["line"])} for row in rows]
        connection.execute(events.insert(), indexed)
        last = rows[-1]["seq"]
    op.drop_table("audit_events_before")
    for columns in INDEXES:
        op.create_index(f"ix_audit_events_{'_'.join(columns)}", "audit_events", columns)
    append_only.install(connection)


def _actor_and_time(line: str) -> dict[str, object]:
    try:
        event = json.loads(line)
        return {"actor": str(event["actor"]), "time": datetime.fromisoformat(event["time"]).astimezone(UTC)}
    except (ValueError, KeyError, TypeError):
        # A damaged line is kept for the verifier to find.
        return {"actor": "", "time": datetime.fromtimestamp(0, UTC)}
