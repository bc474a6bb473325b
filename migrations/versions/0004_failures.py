"""Stores the kind of failure with each run that was not scored."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

#: The first release told failures apart only by how their causes began.
BY_CAUSE = {
    "the engine failed": "exception",
    "the engine ran out of memory": "memory",
    "the engine hung": "timeout",
    "the engine crashed": "crash",
    "the engine exited with status": "crash",
    "cannot start ": "crash",
}


def upgrade() -> None:
    op.add_column("runs", sa.Column("failure", sa.Text(), nullable=True))
    runs = sa.table(
        "runs", sa.column("state"), sa.column("failure"), sa.column("cause", sa.Text), sa.column("retriable")
    )
    cause = runs.c.cause
    failure = sa.case(
        (runs.c.state == "skipped", "unsupported"),
        (
            cause.startswith("there is no reference") | cause.startswith("the reference has not"),
            "no reference",
        ),
        (runs.c.retriable, "infrastructure"),
        *((cause.startswith(words), kind) for words, kind in BY_CAUSE.items()),
        else_="refused",
    )
    op.execute(runs.update().where(runs.c.state.in_(("skipped", "error"))).values(failure=failure))
