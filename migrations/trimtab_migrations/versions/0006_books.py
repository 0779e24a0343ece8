"""Datasets record splits, renames and delistings. Holdings have reserves, outside positions and reconciliations."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for table, column, default in (
        ("dataset_versions", "actions", "[]"),
        ("holdings", "outside", "{}"),
        ("holdings", "reserves", "[]"),
        ("holdings", "trades", "[]"),
        ("holdings", "event", "fills"),
        ("mandates", "symbols", "[]"),
        ("mandates", "terms", "{}"),
    ):
        op.add_column(table, sa.Column(column, sa.Text(), nullable=False, server_default=default))
    op.execute("UPDATE holdings SET event = 'opening' WHERE version = 1")
    for column in ("symbols", "terms"):
        op.execute(f"UPDATE mandates SET {column} = (SELECT {column} FROM portfolios WHERE id = mandates.portfolio_id)")
    op.add_column("holdings", sa.Column("reconciled_on", sa.Date(), nullable=True))
    op.add_column("fills", sa.Column("late", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "reconciliations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("portfolio_id", sa.Text(), nullable=False),
        sa.Column("holdings_version", sa.Integer(), nullable=False),
        sa.Column("as_of", sa.Date(), nullable=False),
        sa.Column("findings", sa.Text(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("applied_by", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["applied_by"], ["users.name"], name="fk_reconciliations_applied_by"),
        sa.ForeignKeyConstraint(["created_by"], ["users.name"], name="fk_reconciliations_created_by"),
        sa.ForeignKeyConstraint(["portfolio_id"], ["portfolios.id"], name="fk_reconciliations_portfolio_id"),
        sa.PrimaryKeyConstraint("id", name="pk_reconciliations"),
    )
    op.create_index("ix_reconciliations_portfolio_id", "reconciliations", ["portfolio_id"])
