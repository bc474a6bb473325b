"""Runs the migrations inside the transaction that `farm.store.migrate` has opened."""

from alembic import context

from farm.store.migrate import VERSION_TABLE
from farm.store.schema import metadata

context.configure(
    connection=context.config.attributes["connection"], target_metadata=metadata, version_table=VERSION_TABLE
)
context.run_migrations()
