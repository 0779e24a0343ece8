"""Tokens, services, deputies and single sign-on."""

import json
import secrets
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

INSTANT = sa.DateTime(timezone=True)


def upgrade() -> None:
    for column in (
        sa.Column("kind", sa.Text(), nullable=False, server_default="local"),
        sa.Column("held_by", sa.Text(), nullable=False, server_default="[]"),
        sa.Column("issued_by", sa.Text()),
        sa.Column("issuer", sa.Text()),
        sa.Column("subject", sa.Text()),
        sa.Column("signed_in_at", INSTANT),
    ):
        op.add_column("users", column)
    op.create_index("ix_users_issuer_subject", "users", ["issuer", "subject"], unique=True)
    op.create_table(
        "deputies",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("id", "officer", "deputy", "reason")),
        *(sa.Column(name, INSTANT, nullable=False) for name in ("named_at", "ends_at")),
        sa.Column("ended_by", sa.Text()),
        sa.ForeignKeyConstraint(["officer"], ["users.name"], name="fk_deputies_officer"),
        sa.ForeignKeyConstraint(["deputy"], ["users.name"], name="fk_deputies_deputy"),
        sa.PrimaryKeyConstraint("id", name="pk_deputies"),
    )
    op.create_index("ix_deputies_deputy", "deputies", ["deputy"])
    op.create_table(
        "guesses",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("counter", "attempt")),
        sa.Column("made_at", INSTANT, nullable=False),
        sa.PrimaryKeyConstraint("counter", "attempt", name="pk_guesses"),
    )
    op.create_index("ix_guesses_made_at", "guesses", ["made_at"])
    _note_who_saw_credentials(op.get_bind())
    _name_tokens(op.get_bind())


def _note_who_saw_credentials(connection: sa.Connection) -> None:
    """The admin who made an account saw them, and still knows them unless the operator has reset it."""
    made = connection.execute(
        sa.text("SELECT name, created_by FROM users WHERE created_by IN (SELECT name FROM users)")
    )
    reset = set(connection.scalars(sa.text("SELECT subject FROM audit_events WHERE action = 'user.reset'")))
    for name, admin in made.all():
        connection.execute(
            sa.text("UPDATE users SET held_by = :held_by, issued_by = :issued_by WHERE name = :name"),
            {"name": name, "held_by": json.dumps([admin]), "issued_by": None if name in reset else admin},
        )


def _name_tokens(connection: sa.Connection) -> None:
    """Those that never expired get 90 days. A disabled user's are dropped, or enabling them would revive these."""
    query = sa.text("SELECT * FROM tokens WHERE user_name IN (SELECT name FROM users WHERE active)")
    old, now = connection.execute(query.columns(expires_at=INSTANT)).all(), datetime.now(UTC)
    op.drop_table("tokens")
    tokens = op.create_table(
        "tokens",
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("digest", "id", "user_name", "kind", "name", "holder")
        ),
        *(sa.Column(name, INSTANT, nullable=False) for name in ("created_at", "expires_at")),
        sa.ForeignKeyConstraint(["user_name"], ["users.name"], name="fk_tokens_user_name"),
        sa.ForeignKeyConstraint(["holder"], ["users.name"], name="fk_tokens_holder"),
        sa.PrimaryKeyConstraint("digest", name="pk_tokens"),
        sa.UniqueConstraint("id", name="uq_tokens_id"),
    )
    op.create_index("ix_tokens_user_name", "tokens", ["user_name"])
    for row in old:
        new = {"id": f"tok_{secrets.token_hex(4):0>22}", "name": "first", "holder": row.user_name, "created_at": now}
        new["expires_at"] = row.expires_at or now + timedelta(days=90)
        connection.execute(sa.insert(tokens), row._asdict() | new)
