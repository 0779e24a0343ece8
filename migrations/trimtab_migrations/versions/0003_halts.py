"""Trading can be halted."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "halts",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("portfolio_id", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("halted_by", sa.Text(), nullable=False),
        sa.Column("halted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("resume_reason", sa.Text(), nullable=True),
        sa.Column("resumed_by", sa.Text(), nullable=True),
        sa.Column("resumed_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["halted_by"], ["users.name"], name="fk_halts_halted_by"),
        sa.ForeignKeyConstraint(["portfolio_id"], ["portfolios.id"], name="fk_halts_portfolio_id"),
        sa.ForeignKeyConstraint(["resumed_by"], ["users.name"], name="fk_halts_resumed_by"),
        sa.PrimaryKeyConstraint("id", name="pk_halts"),
        sa.UniqueConstraint("number", name="uq_halts_number"),
    )
    op.add_column("proposals", sa.Column("last_halt", sa.Integer(), nullable=False, server_default="0"))
