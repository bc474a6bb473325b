"""The tables. They are private: the views, defined in the migrations, are the public interface."""

from farm.store.columns import metadata as metadata
from farm.store.schema.logit_tables import *  # noqa: F403
from farm.store.schema.run_tables import *  # noqa: F403
from farm.store.schema.verdict_tables import *  # noqa: F403
