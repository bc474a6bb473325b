"""What was scored, its logits and their measurements, and the pinned references."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from farm.store.columns import Moment, Number, Words, link, metadata, required, row_id, unique_hash

# What was scored.

weights = Table(
    "weights", metadata, row_id(), unique_hash(), required("architecture", Words), required("routed", Boolean)
)

prompts = Table(
    "prompts",
    metadata,
    row_id(),
    link("weights_id", "weights"),
    required("ids_hash", Text),
    required("ids", JSON),
    UniqueConstraint("weights_id", "ids_hash"),
)

tokens = Table(
    "tokens",
    metadata,
    link("prompt_id", "prompts", primary_key=True),
    Column("position", Integer, primary_key=True),
    required("token_id", Integer),
    Column("text", Words),
    sqlite_with_rowid=False,
)

#: Software, resolved settings and tags. A set is stored once, however many runs share it.
fact_sets = Table("fact_sets", metadata, row_id(), unique_hash())

facts = Table(
    "facts",
    metadata,
    link("set_id", "fact_sets", primary_key=True),
    Column("key", Words, primary_key=True),
    required("value", Words),
)

# The logits.

blocks = Table(
    "blocks",
    metadata,
    row_id(),
    unique_hash(),
    required("dtype", Text),
    required("row_count", Integer),
    required("vocabulary", Integer),
    link("base_id", "blocks", nullable=True, index=True),
    required("stored_bytes", Integer),
    # When a writer last relied on it, so that pruning can spare what a running sweep needs.
    required("used_at", Moment),
)

#: Apart from `blocks`, since SQLite rewrites a whole row to change any of it.
block_data = Table(
    "block_data", metadata, link("block_id", "blocks", primary_key=True), required("data", LargeBinary)
)

#: One prompt's logits. It outlives its blocks, so that pruned logits are still known by their hash.
matrices = Table(
    "matrices",
    metadata,
    row_id(),
    unique_hash(),
    required("dtype", Text),
    required("row_count", Integer),
    required("vocabulary", Integer),
    required("available", Boolean),
    required("used_at", Moment),
    # The position in the prompt of each row. NULL if they count from 0 with no gaps.
    Column("positions", JSON(none_as_null=True)),
    # How many of the likeliest tokens each row has. NULL if the rows are whole.
    Column("top_k", Integer),
)

matrix_blocks = Table(
    "matrix_blocks",
    metadata,
    link("matrix_id", "matrices", primary_key=True),
    Column("start", Integer, primary_key=True),
    link("block_id", "blocks", index=True),
)

#: A matrix against a reference's. Unchanged logits share one, so they add no per-position rows.
measurements = Table(
    "measurements",
    metadata,
    row_id(),
    link("matrix_id", "matrices"),
    link("reference_matrix_id", "matrices"),
    link("prompt_id", "prompts"),
    # The same numbers as `positions`, in the one piece that judging reads.
    required("packed", LargeBinary),
    # Which metrics `packed` holds: a key of `farm.measure.positions.METRICS`.
    required("version", Integer),
    UniqueConstraint("matrix_id", "reference_matrix_id", "prompt_id"),
)

positions = Table(
    "positions",
    metadata,
    link("measurement_id", "measurements", primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("kl", Number),
    Column("rms_error", Number),
    Column("max_abs_diff", Number),
    Column("scale_error", Number),
    Column("next_logprob", Number),
    Column("reference_next_logprob", Number),
    required("top_token", Integer),
    required("reference_top_token", Integer),
    required("top1_near_tie", Boolean),
    required("topk_shared", Integer),
    required("topk_near_ties", Integer),
    required("nonfinite", Integer),
    sqlite_with_rowid=False,
)

# References.

pins = Table(
    "pins",
    metadata,
    row_id(),
    link("weights_id", "weights"),
    # The hash of the job's `reference`, or "default". Jobs that ask for the same share a pin.
    required("request", Text),
    # Counts up with each re-pinning; the highest is in force.
    required("generation", Integer),
    required("model", Words),
    required("recipe", JSON),
    required("pinned_at", Moment),
    Column("pinned_by", Words),
    Column("reason", Words),
    UniqueConstraint("weights_id", "request", "generation"),
)

pinned_logits = Table(
    "pinned_logits",
    metadata,
    link("reference_id", "pins", primary_key=True),
    # One of the roles that `farm.store.pins` describes.
    Column("role", Text, primary_key=True),
    link("prompt_id", "prompts", primary_key=True),
    link("matrix_id", "matrices"),
    link("measurement_id", "measurements", nullable=True),
    link("software_id", "fact_sets"),
    required("hardware", Words),
)

#: Architectures that the default reference does not know, with their canaries and the software that does.
adoptions = Table(
    "adoptions",
    metadata,
    Column("architecture", Words, primary_key=True),
    required("recipes", JSON),
    required("reference", JSON),
    required("adopted_at", Moment),
    required("adopted_by", Words),
    required("reason", Words),
)

#: How a reference's logits move under known faults, as `farm_workers.signatures.arrays` packs it.
signature_data = Table(
    "signature_data",
    metadata,
    link("reference_id", "pins", primary_key=True),
    Column("role", Text, primary_key=True),
    # signatures, hypotheses, margins, or flips with a hash of the record.
    Column("kind", Text, primary_key=True),
    link("prompt_id", "prompts", primary_key=True),
    required("data", LargeBinary),
)

#: A run's error, projected onto signatures. The hash names its bits, so repeating them adds no row.
projections = Table("projections", metadata, row_id(), unique_hash(), required("data", JSON))
