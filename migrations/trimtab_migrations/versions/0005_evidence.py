"""Jobs have parents and count as trials. Models keep their recipe, their tested fits and their card."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("parent_id", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("is_trial", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.create_index("ix_jobs_parent_id", "jobs", ["parent_id"])
    op.add_column("models", sa.Column("recipe", sa.Text(), nullable=False, server_default="{}"))
    op.execute("UPDATE models SET recipe = (SELECT request FROM jobs WHERE jobs.id = models.job_id)")
    op.add_column("models", sa.Column("origin_id", sa.Text(), nullable=True))
    op.add_column("models", sa.Column("challenges", sa.Text(), nullable=True))
    op.add_column("models", sa.Column("retrain_on", sa.Date(), nullable=True))
    op.create_table(
        "fits",
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("trained_through", sa.Date(), nullable=False),
        sa.Column("manifest", sa.Text(), nullable=False),
        sa.Column("weights", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_fits_model_id"),
        sa.PrimaryKeyConstraint("model_id", "trained_through", name="pk_fits"),
    )
    op.create_table(
        "cards",
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_cards_model_id"),
        sa.PrimaryKeyConstraint("model_id", name="pk_cards"),
    )
