"""Schedules, amendments, second approvals, ratified mandates, and an index of orders."""

import json
from datetime import date

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

FIRST_APPROVED = """
    SELECT min(p.id) FROM proposals p WHERE p.state IN ('approved', 'filled', 'cancelled') GROUP BY p.portfolio_id
"""


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("portfolio_id", sa.Text(), nullable=False),
        sa.Column("rebalance", sa.Text()),
        sa.Column("drift_band", sa.Double()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("set_by", sa.Text(), nullable=False),
        sa.Column("set_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("seen_version", sa.Integer(), nullable=False),
        sa.Column("seen_proposal", sa.Text(), nullable=False),
        sa.Column("look_at", sa.DateTime(timezone=True)),
        sa.Column("quiet_on", sa.Date()),
        sa.ForeignKeyConstraint(["portfolio_id"], ["portfolios.id"], name="fk_schedules_portfolio_id"),
        sa.ForeignKeyConstraint(["set_by"], ["users.name"], name="fk_schedules_set_by"),
        sa.PrimaryKeyConstraint("portfolio_id", name="pk_schedules"),
    )
    lines = op.create_table(
        "order_lines",
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("id", "proposal_id", "symbol", "folded", "side", "quantity", "price")
        ),
        sa.ForeignKeyConstraint(["proposal_id"], ["proposals.id"], name="fk_order_lines_proposal_id"),
        sa.PrimaryKeyConstraint("id", name="pk_order_lines"),
    )
    op.create_index("ix_order_lines_proposal_id", "order_lines", ["proposal_id"])
    op.create_index("ix_order_lines_folded_id", "order_lines", ["folded", "id"])
    op.add_column("portfolios", sa.Column("ratified_by", sa.Text()))
    for column in (
        sa.Column("as_of", sa.Date(), nullable=False, server_default="1970-01-01"),
        sa.Column("trigger", sa.Text(), nullable=False, server_default="request"),
        sa.Column("amends", sa.Text()),
        sa.Column("endorsed_by", sa.Text()),
        sa.Column("endorsed_at", sa.DateTime(timezone=True)),
        sa.Column("endorsement", sa.Text()),
        sa.Column("ratified", sa.Boolean(), nullable=False, server_default=sa.false()),
    ):
        op.add_column("proposals", column)

    op.execute(f"UPDATE proposals SET ratified = true WHERE id IN ({FIRST_APPROVED})")
    op.execute(
        "UPDATE portfolios SET ratified_by = "
        "(SELECT decided_by FROM proposals WHERE ratified AND portfolio_id = portfolios.id)"
    )
    _index_proposals(op.get_bind(), lines)


def _index_proposals(connection: sa.Connection, lines: sa.Table) -> None:
    proposals = sa.table("proposals", sa.column("id"), sa.column("content"), sa.column("as_of", sa.Date()))
    for key in connection.scalars(sa.select(proposals.c.id)).all():
        content = json.loads(connection.execute(sa.select(proposals.c.content).filter_by(id=key)).scalar_one())
        connection.execute(sa.update(proposals).filter_by(id=key).values(as_of=date.fromisoformat(content["as_of"])))
        rows = [
            {name: order[name] for name in ("id", "symbol", "side", "quantity", "price")}
            | {"proposal_id": key, "folded": order["symbol"].casefold()}
            for order in content["orders"]
        ]
        if rows:
            connection.execute(sa.insert(lines), rows)
