"""A matrix says which positions its rows are and whether they are whole; a measurement has a version.

What is stored already has whole rows from position 0 and the first version's metrics, so no row is rewritten.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("matrices", sa.Column("positions", sa.JSON(), nullable=True))
    op.add_column("matrices", sa.Column("top_k", sa.Integer(), nullable=True))
    op.add_column("measurements", sa.Column("version", sa.Integer(), nullable=False, server_default="1"))
