"""Sweeps and their runs, and the schedules and bundles that they come from."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from farm.store.columns import (
    DataclassJson,
    Id,
    Moment,
    Number,
    Words,
    link,
    metadata,
    required,
    row_id,
    unique_hash,
)
from farm.store.drivers import Driver

# Sweeps and runs.

plans = Table("plans", metadata, row_id(), unique_hash(), required("body", JSON))

sweeps = Table(
    "sweeps",
    metadata,
    row_id(),
    required("job", Words, index=True),
    link("plan_id", "plans"),
    link("tags_id", "fact_sets"),
    required("trial", Boolean),
    # running, finished, interrupted or cancelled.
    required("state", Text),
    required("started_at", Moment),
    # By the database's clock. A running sweep that has gone quiet has lost its driver.
    required("heartbeat_at", Moment),
    # The host and process that has it in hand, until that lets go.
    Column("driver", DataclassJson(Driver)),
    Column("finished_at", Moment),
    # Sweeps are numbered again as they are judged. A run's history is what has a lower number.
    Column("judged_order", BigInteger, unique=True),
    # Each list of packages with the versions that it resolved to for this sweep.
    required("locks", JSON),
    required("notes", JSON),
)

series = Table(
    "series",
    metadata,
    row_id(),
    unique_hash(),
    # The same hash without the hardware: what a series shares with its peers.
    required("family", Text, index=True),
    link("weights_id", "weights", index=True),
    required("engine", Words),
    required("hardware", Words),
    required("path", Text),
    required("settings", JSON),
    Column("call", Text),
)

baseline_records = Table(
    "baseline_records",
    metadata,
    row_id(),
    link("series_id", "series"),
    link("reference_id", "pins"),
    link("software_id", "fact_sets"),
    required("engine_version", Words),
    required("precision", Text),
    required("verified", Boolean),
    required("run_count", Integer),
    Column("usual_error", Number),
    Column("spread", Number),
    UniqueConstraint("series_id", "reference_id", "software_id"),
)

runs = Table(
    "runs",
    metadata,
    row_id(),
    link("sweep_id", "sweeps", index=True),
    link("rerun_of", "runs", nullable=True),
    required("model", Words),
    Column("model_revision", Words),
    link("weights_id", "weights"),
    required("target", Words),
    # The name of the target that this run's own is judged against.
    Column("against", Words),
    required("engine", Words),
    required("path", Text),
    Column("dtype", Words),
    Column("quant", Words),
    Column("node", Words),
    # The node's class, by which it was placed. `hardware` is what the engine made of it.
    Column("node_class", Words),
    Column("hardware", Words),
    # pending, scored, skipped or error.
    required("state", Text),
    # For a run that is skipped or in error: a `Failure`, which decisions go by, and the cause in words.
    Column("failure", Text),
    Column("cause", Words),
    Column("log", Words),
    # True for an error that lay with the infrastructure, so that resuming the sweep redoes the run.
    Column("retriable", Boolean),
    required("started_at", Moment),
    Column("finished_at", Moment),
    link("series_id", "series", nullable=True),
    link("reference_id", "pins", nullable=True),
    link("software_id", "fact_sets", nullable=True),
    link("settings_id", "fact_sets", nullable=True),
    Column("engine_version", Words),
    Column("precision", Text),
    Column("weights_bytes", BigInteger),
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
    # For quantised weights: against the reference on those very weights.
    Column("dequantised_mean_kl", Number),
    Column("dequantised_rms_error", Number),
    # The latest judgement. It has no foreign key, because that would be a cycle.
    Column("judgement_id", Id),
    Column("judged_order", BigInteger),
    # Set while the run counts towards a baseline.
    link("baseline_id", "baseline_records", nullable=True),
    # On a path of several calls, each call is a run of its own, and `call_of` is the run that it is part of.
    Column("call", Text),
    Column("call_of", Id, index=True),
    Index(None, "series_id", "started_at"),
    Index(None, "baseline_id", "judged_order"),
    Index(None, "logits_hash", "baseline_id", "judged_order"),
)

run_prompts = Table(
    "run_prompts",
    metadata,
    link("run_id", "runs", primary_key=True),
    Column("slot", Integer, primary_key=True),
    required("prompt_index", Integer),
    Column("choice_index", Integer),
    link("prompt_id", "prompts"),
    link("matrix_id", "matrices"),
    link("measurement_id", "measurements"),
    sqlite_with_rowid=False,
)

run_choices = Table(
    "run_choices",
    metadata,
    link("run_id", "runs", primary_key=True),
    Column("prompt_index", Integer, primary_key=True),
    Column("choice_index", Integer, primary_key=True),
    required("choice", Words),
    Column("logprob", Number),
    Column("reference_logprob", Number),
    Column("probability", Number),
    Column("share", Number),
)

#: What a sampler, tokenizer or traffic run found, in place of logits.
audits = Table(
    "audits", metadata, link("run_id", "runs", primary_key=True), link("record_id", "audit_records")
)

#: JSON, kept as text: it is hashed as it stands, and a token can hold a NUL.
audit_records = Table("audit_records", metadata, row_id(), unique_hash(), required("data", Text))

audit_counts = Table(
    "audit_counts",
    metadata,
    link("record_id", "audit_records", primary_key=True),
    Column("sampler", Integer, primary_key=True),
    Column("token_id", Integer, primary_key=True),
    required("settings", Text),
    required("prompt_index", Integer),
    required("position", Integer),
    required("logit", Number),
    required("draws", Integer),
    required("expected", Number),
    sqlite_with_rowid=False,
)

reply_choices = Table(
    "reply_choices",
    metadata,
    link("record_id", "audit_records", primary_key=True),
    Column("request", Integer, primary_key=True),
    Column("choice", Integer, primary_key=True),
    required("options", Text),
    required("prompt_tokens", Integer),
    required("in_flight", Integer),
    Column("token_ids", Text),
    Column("text", Words),
    Column("finish", Words),
    Column("logprob", Number),
    Column("error", Words),
)

#: What a reference or a twin makes of a record's replies, as `farm_workers.traffic.readings` lays it out.
reply_readings = Table(
    "reply_readings",
    metadata,
    link("record_id", "audit_records", primary_key=True),
    link("reference_id", "pins", primary_key=True),
    Column("role", Text, primary_key=True),
    required("data", LargeBinary),
)

# Operations.

#: A time at which a scheduled job was due. Inserting the row claims it.
schedule_slots = Table(
    "schedule_slots",
    metadata,
    Column("job", Words, primary_key=True),
    Column("due_at", Moment, primary_key=True),
    # registered (when the job was first seen), running, released, retrying, finished or failed.
    required("state", Text),
    required("heartbeat_at", Moment),
    link("sweep_id", "sweeps", nullable=True),
    Column("note", Words),
)

#: Webhook messages, kept until they are delivered. The key names the event, so each is queued once.
deliveries = Table(
    "deliveries",
    metadata,
    row_id(),
    required("key", Text, unique=True),
    required("payload", JSON),
    required("attempts", Integer),
    required("next_attempt_at", Moment),
    Column("delivered_at", Moment),
)

#: Bundles that were packed here, by the hash of their manifest.
bundles = Table("bundles", metadata, row_id(), unique_hash(), link("plan_id", "plans"))

#: The checksum of the result that a sweep was imported from, so that a second import changes nothing.
bundle_results = Table(
    "bundle_results", metadata, link("sweep_id", "sweeps", primary_key=True), required("hash", Text)
)
