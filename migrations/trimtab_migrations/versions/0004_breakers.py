"""Portfolios are tracked, and have breakers."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "watches",
        sa.Column("portfolio_id", sa.Text(), nullable=False),
        sa.Column("dataset_version", sa.Integer(), nullable=False),
        sa.Column("opened", sa.Date(), nullable=False),
        sa.Column("peaks_from", sa.Date(), nullable=False),
        sa.Column("max_drawdown", sa.Double(), nullable=True),
        sa.Column("max_lag", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["portfolio_id"], ["portfolios.id"], name="fk_watches_portfolio_id"),
        sa.PrimaryKeyConstraint("portfolio_id", name="pk_watches"),
    )
    op.create_table(
        "marks",
        sa.Column("portfolio_id", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("arrival", sa.Integer(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("shadow", sa.Double(), nullable=False),
        sa.Column("is_full", sa.Boolean(), nullable=False),
        sa.Column("shadow_weights", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["portfolio_id"], ["portfolios.id"], name="fk_marks_portfolio_id"),
        sa.PrimaryKeyConstraint("portfolio_id", "day", name="pk_marks"),
    )
    op.create_table(
        "trips",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("portfolio_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("breaker", sa.Text(), nullable=False),
        sa.Column("limit_value", sa.Double(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("drawdown", sa.Double(), nullable=False),
        sa.Column("lag", sa.Double(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("dataset_version", sa.Integer(), nullable=False),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("tripped_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("reset_reason", sa.Text(), nullable=True),
        sa.Column("reset_by", sa.Text(), nullable=True),
        sa.Column("reset_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_trips_model_id"),
        sa.ForeignKeyConstraint(["portfolio_id"], ["portfolios.id"], name="fk_trips_portfolio_id"),
        sa.ForeignKeyConstraint(["reset_by"], ["users.name"], name="fk_trips_reset_by"),
        sa.PrimaryKeyConstraint("id", name="pk_trips"),
        sa.UniqueConstraint("portfolio_id", "number", name="uq_trips_portfolio_id_number"),
    )
    op.add_column("proposals", sa.Column("last_trip", sa.Integer(), nullable=False, server_default="0"))
    # A portfolio that is already open is tracked from here on, so that no breaker trips on its past.
    for table, current in (("holdings", "holdings_version"), ("mandates", "mandate_version")):
        op.add_column(table, sa.Column("dataset_version", sa.Integer(), nullable=True))
        op.execute(
            f"UPDATE {table} SET dataset_version = (SELECT d.version FROM portfolios p JOIN datasets d "
            f"ON d.id = p.dataset_id WHERE p.id = {table}.portfolio_id AND p.{current} = {table}.version)"
        )
