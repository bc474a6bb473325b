"""The tables. They are private: the views, defined in the migrations, are the public interface."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

from farm.store.columns import Id, Moment, Number, Record, Symptoms, Words
from farm.store.drivers import Driver

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _id() -> Column[int]:
    return Column("id", Id, primary_key=True)


def _hash() -> Column[str]:
    return Column("hash", Text, nullable=False, unique=True)


def _link(name: str, table: str, *, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, Id, ForeignKey(f"{table}.id"), nullable=nullable, **options)


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


# What was scored.

weights = Table(
    "weights", metadata, _id(), _hash(), _required("architecture", Words), _required("routed", Boolean)
)

prompts = Table(
    "prompts",
    metadata,
    _id(),
    _link("weights_id", "weights"),
    _required("ids_hash", Text),
    _required("ids", JSON),
    UniqueConstraint("weights_id", "ids_hash"),
)

tokens = Table(
    "tokens",
    metadata,
    _link("prompt_id", "prompts", primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("token_id", Integer),
    Column("text", Words),
    sqlite_with_rowid=False,
)

#: Software, resolved settings and tags. A set is stored once, however many runs share it.
fact_sets = Table("fact_sets", metadata, _id(), _hash())

facts = Table(
    "facts",
    metadata,
    _link("set_id", "fact_sets", primary_key=True),
    Column("key", Words, primary_key=True),
    _required("value", Words),
)

# The logits.

blocks = Table(
    "blocks",
    metadata,
    _id(),
    _hash(),
    _required("dtype", Text),
    _required("row_count", Integer),
    _required("vocabulary", Integer),
    _link("base_id", "blocks", nullable=True, index=True),
    _required("stored_bytes", Integer),
    # When a writer last relied on it, so that pruning can spare what a running sweep needs.
    _required("used_at", Moment),
)

#: Apart from `blocks`, since SQLite rewrites a whole row to change any of it.
block_data = Table(
    "block_data", metadata, _link("block_id", "blocks", primary_key=True), _required("data", LargeBinary)
)

#: One prompt's logits. It outlives its blocks, so that pruned logits are still known by their hash.
matrices = Table(
    "matrices",
    metadata,
    _id(),
    _hash(),
    _required("dtype", Text),
    _required("row_count", Integer),
    _required("vocabulary", Integer),
    _required("available", Boolean),
    _required("used_at", Moment),
    # The position in the prompt of each row. NULL if they count from 0 with no gaps.
    Column("positions", JSON(none_as_null=True)),
    # How many of the likeliest tokens each row has. NULL if the rows are whole.
    Column("top_k", Integer),
)

matrix_blocks = Table(
    "matrix_blocks",
    metadata,
    _link("matrix_id", "matrices", primary_key=True),
    Column("start", Integer, primary_key=True),
    _link("block_id", "blocks", index=True),
)

#: A matrix against a reference's. Unchanged logits share one, so they add no per-position rows.
measurements = Table(
    "measurements",
    metadata,
    _id(),
    _link("matrix_id", "matrices"),
    _link("reference_matrix_id", "matrices"),
    _link("prompt_id", "prompts"),
    # The same numbers as `positions`, in the one piece that judging reads.
    _required("packed", LargeBinary),
    # Which metrics `packed` holds: a key of `farm.measure.positions.METRICS`.
    _required("version", Integer),
    UniqueConstraint("matrix_id", "reference_matrix_id", "prompt_id"),
)

positions = Table(
    "positions",
    metadata,
    _link("measurement_id", "measurements", primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("kl", Number),
    Column("rms_error", Number),
    Column("max_abs_diff", Number),
    Column("scale_error", Number),
    Column("next_logprob", Number),
    Column("reference_next_logprob", Number),
    _required("top_token", Integer),
    _required("reference_top_token", Integer),
    _required("top1_near_tie", Boolean),
    _required("topk_shared", Integer),
    _required("topk_near_ties", Integer),
    _required("nonfinite", Integer),
    sqlite_with_rowid=False,
)

# References.

pins = Table(
    "pins",
    metadata,
    _id(),
    _link("weights_id", "weights"),
    # The hash of the job's `reference`, or "default". Jobs that ask for the same share a pin.
    _required("request", Text),
    # Counts up with each re-pinning; the highest is in force.
    _required("generation", Integer),
    _required("model", Words),
    _required("recipe", JSON),
    _required("pinned_at", Moment),
    Column("pinned_by", Words),
    Column("reason", Words),
    UniqueConstraint("weights_id", "request", "generation"),
)

pinned_logits = Table(
    "pinned_logits",
    metadata,
    _link("reference_id", "pins", primary_key=True),
    # "reference", or a twin's dtype.
    Column("role", Text, primary_key=True),
    _link("prompt_id", "prompts", primary_key=True),
    _link("matrix_id", "matrices"),
    _link("measurement_id", "measurements", nullable=True),
    _link("software_id", "fact_sets"),
    _required("hardware", Words),
)

# Sweeps and runs.

plans = Table("plans", metadata, _id(), _hash(), _required("body", JSON))

sweeps = Table(
    "sweeps",
    metadata,
    _id(),
    _required("job", Words, index=True),
    _link("plan_id", "plans"),
    _link("tags_id", "fact_sets"),
    _required("trial", Boolean),
    # running, finished, interrupted or cancelled.
    _required("state", Text),
    _required("started_at", Moment),
    # By the database's clock. A running sweep that has gone quiet has lost its driver.
    _required("heartbeat_at", Moment),
    # The host and process that has it in hand, until that lets go.
    Column("driver", Record(Driver)),
    Column("finished_at", Moment),
    # Sweeps are numbered again as they are judged. A run's history is what has a lower number.
    Column("judged_order", BigInteger, unique=True),
    # Each list of packages with the versions that it resolved to for this sweep.
    _required("locks", JSON),
    _required("notes", JSON),
)

series = Table(
    "series",
    metadata,
    _id(),
    _hash(),
    # The same hash without the hardware: what a series shares with its peers.
    _required("family", Text, index=True),
    _link("weights_id", "weights", index=True),
    _required("engine", Words),
    _required("hardware", Words),
    _required("path", Text),
    _required("settings", JSON),
)

baseline_records = Table(
    "baseline_records",
    metadata,
    _id(),
    _link("series_id", "series"),
    _link("reference_id", "pins"),
    _link("software_id", "fact_sets"),
    _required("engine_version", Words),
    _required("precision", Text),
    _required("verified", Boolean),
    _required("run_count", Integer),
    Column("usual_error", Number),
    Column("spread", Number),
    UniqueConstraint("series_id", "reference_id", "software_id"),
)

runs = Table(
    "runs",
    metadata,
    _id(),
    _link("sweep_id", "sweeps", index=True),
    _link("rerun_of", "runs", nullable=True),
    _required("model", Words),
    Column("model_revision", Words),
    _link("weights_id", "weights"),
    _required("target", Words),
    _required("engine", Words),
    _required("path", Text),
    Column("dtype", Words),
    Column("quant", Words),
    Column("node", Words),
    # The node's class, by which it was placed. `hardware` is what the engine made of it.
    Column("node_class", Words),
    Column("hardware", Words),
    # pending, scored, skipped or error.
    _required("state", Text),
    # For a run that is skipped or in error: a `Failure`, which decisions go by, and the cause in words.
    Column("failure", Text),
    Column("cause", Words),
    Column("log", Words),
    # True for an error that lay with the infrastructure, so that resuming the sweep redoes the run.
    Column("retriable", Boolean),
    _required("started_at", Moment),
    Column("finished_at", Moment),
    _link("series_id", "series", nullable=True),
    _link("reference_id", "pins", nullable=True),
    _link("software_id", "fact_sets", nullable=True),
    _link("settings_id", "fact_sets", nullable=True),
    Column("engine_version", Words),
    Column("precision", Text),
    Column("logits_hash", Text),
    Column("position_count", Integer),
    Column("mean_kl", Number),
    Column("rms_error", Number),
    Column("max_abs_diff", Number),
    Column("top1_agreement", Number),
    Column("top1_near_ties", Integer),
    Column("topk_agreement", Number),
    Column("topk_near_ties", Integer),
    Column("mean_next_logprob", Number),
    Column("nonfinite_count", BigInteger),
    # The latest judgement. It has no foreign key, because that would be a cycle.
    Column("judgement_id", Id),
    Column("judged_order", BigInteger),
    # Set while the run counts towards a baseline.
    _link("baseline_id", "baseline_records", nullable=True),
    Index(None, "series_id", "started_at"),
    Index(None, "baseline_id", "judged_order"),
    Index(None, "logits_hash", "baseline_id", "judged_order"),
)

run_prompts = Table(
    "run_prompts",
    metadata,
    _link("run_id", "runs", primary_key=True),
    Column("slot", Integer, primary_key=True),
    _required("prompt_index", Integer),
    Column("choice_index", Integer),
    _link("prompt_id", "prompts"),
    _link("matrix_id", "matrices"),
    _link("measurement_id", "measurements"),
    sqlite_with_rowid=False,
)

run_choices = Table(
    "run_choices",
    metadata,
    _link("run_id", "runs", primary_key=True),
    Column("prompt_index", Integer, primary_key=True),
    Column("choice_index", Integer, primary_key=True),
    _required("choice", Words),
    Column("logprob", Number),
    Column("reference_logprob", Number),
    Column("probability", Number),
    Column("share", Number),
)

#: What a sampler or tokenizer run found, in place of logits.
audits = Table(
    "audits", metadata, _link("run_id", "runs", primary_key=True), _link("record_id", "audit_records")
)

#: JSON, kept as text: it is hashed as it stands, and a token can hold a NUL.
audit_records = Table("audit_records", metadata, _id(), _hash(), _required("data", Text))

audit_counts = Table(
    "audit_counts",
    metadata,
    _link("record_id", "audit_records", primary_key=True),
    Column("sampler", Integer, primary_key=True),
    Column("token_id", Integer, primary_key=True),
    _required("settings", Text),
    _required("prompt_index", Integer),
    _required("position", Integer),
    _required("logit", Number),
    _required("draws", Integer),
    _required("expected", Number),
    sqlite_with_rowid=False,
)

# Judgements, and what is learned from them.

#: The first passing runs of a baseline, prompt by prompt. Later ones are not added, so it cannot creep.
evidence = Table(
    "evidence",
    metadata,
    _link("baseline_id", "baseline_records", primary_key=True),
    _link("prompt_id", "prompts", primary_key=True),
    _link("run_id", "runs", primary_key=True, index=True),
    _link("measurement_id", "measurements"),
    _required("judged_order", BigInteger),
)

#: Runs that were clearly better than their series had been. Other software is held to them.
improvements = Table(
    "improvements",
    metadata,
    _link("run_id", "runs", primary_key=True),
    _link("baseline_id", "baseline_records", index=True),
    _required("judged_order", BigInteger),
)

#: The prompts that each failing run failed on.
failed_prompts = Table(
    "failed_prompts",
    metadata,
    _link("run_id", "runs", primary_key=True),
    _link("prompt_id", "prompts", primary_key=True),
    # Set if these logits are wrong wherever they turn up: each by itself, or else only all of them jointly.
    _link("matrix_id", "matrices", nullable=True, index=True),
    _required("jointly", Boolean),
)

finding_records = Table(
    "finding_records",
    metadata,
    _id(),
    _required("state", Text, index=True),
    _required("title", Words),
    _required("engine", Words),
    # software, hardware or node, and which.
    _required("scope", Text),
    _required("culprit", Words),
    Column("reproducibility", Text),
    _required("opened_at", Moment),
    _required("last_seen_at", Moment),
    Column("fixed_at", Moment),
    Column("accepted_at", Moment),
    Column("accepted_by", Words),
    Column("accepted_reason", Words),
    Column("closed_at", Moment),
    Column("closed_by", Words),
    Column("closed_reason", Words),
)

finding_series = Table(
    "finding_series",
    metadata,
    _link("finding_id", "finding_records", primary_key=True),
    _link("series_id", "series", primary_key=True, index=True),
    _required("state", Text),
    _link("first_run_id", "runs"),
    _required("first_order", BigInteger),
    _link("run_id", "runs"),
    _required("last_sweep_id", BigInteger),
)

finding_events = Table(
    "finding_events",
    metadata,
    _id(),
    _link("finding_id", "finding_records", index=True),
    _link("sweep_id", "sweeps", nullable=True),
    _required("kind", Text),
    _required("happened_at", Moment),
    Column("who", Words),
    Column("note", Words),
)

#: Only ever appended to.
judgements = Table(
    "judgements",
    metadata,
    _id(),
    _link("run_id", "runs", index=True),
    _required("judged_at", Moment),
    _required("farm_version", Text),
    _required("verdict", Text),
    _required("reason", Words),
    _required("symptoms", Symptoms),
    _link("reference_id", "pins", nullable=True),
    _link("finding_id", "finding_records", nullable=True, index=True),
    Column("compared_with", Words),
    Column("error_ratio", Number),
    Column("detectable_ratio", Number),
    Column("detectable_scale", Number),
    # The accepted finding that allows the run's fault. A trial has this, though it joins no finding.
    Column("allowed_by", Id),
)

# Operations.

#: A time at which a scheduled job was due. Inserting the row claims it.
schedule_slots = Table(
    "schedule_slots",
    metadata,
    Column("job", Words, primary_key=True),
    Column("due_at", Moment, primary_key=True),
    # registered (when the job was first seen), running, released, retrying, finished or failed.
    _required("state", Text),
    _required("heartbeat_at", Moment),
    _link("sweep_id", "sweeps", nullable=True),
    Column("note", Words),
)

#: Webhook messages, kept until they are delivered. The key names the event, so each is queued once.
deliveries = Table(
    "deliveries",
    metadata,
    _id(),
    _required("key", Text, unique=True),
    _required("payload", JSON),
    _required("attempts", Integer),
    _required("next_attempt_at", Moment),
    Column("delivered_at", Moment),
)

#: Bundles that were packed here, by the hash of their manifest.
bundles = Table("bundles", metadata, _id(), _hash(), _link("plan_id", "plans"))

#: The checksum of the result that a sweep was imported from, so that a second import changes nothing.
bundle_results = Table(
    "bundle_results", metadata, _link("sweep_id", "sweeps", primary_key=True), _required("hash", Text)
)
