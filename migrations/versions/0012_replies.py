"""Adds the replies of traffic runs, and what references have read in them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

REPLIES = """
    SELECT a.run_id, c.request, c.choice, c.options, c.prompt_tokens, c.in_flight, c.token_ids, c.text,
           c.finish, c.logprob, c.error
    FROM audits a
    JOIN runs r ON r.id = a.run_id AND r.rerun_of IS NULL
    JOIN reply_choices c ON c.record_id = a.record_id
"""


def upgrade() -> None:
    op.create_table(
        "reply_choices",
        _link("reply_choices", "record_id", "audit_records"),
        sa.Column("request", sa.Integer(), nullable=False),
        sa.Column("choice", sa.Integer(), nullable=False),
        sa.Column("options", sa.Text(), nullable=False),
        sa.Column("prompt_tokens", sa.Integer(), nullable=False),
        sa.Column("in_flight", sa.Integer(), nullable=False),
        sa.Column("token_ids", sa.Text()),
        sa.Column("text", sa.Text()),
        sa.Column("finish", sa.Text()),
        sa.Column("logprob", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("record_id", "request", "choice", name="pk_reply_choices"),
    )
    op.create_table(
        "reply_readings",
        _link("reply_readings", "record_id", "audit_records"),
        _link("reply_readings", "reference_id", "pins"),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("record_id", "reference_id", "role", name="pk_reply_readings"),
    )
    op.execute(f"CREATE VIEW replies AS {REPLIES}")


def _link(table: str, name: str, other: str) -> sa.Column[Any]:
    return sa.Column(name, ID, sa.ForeignKey(f"{other}.id", name=f"fk_{table}_{name}"), nullable=False)
