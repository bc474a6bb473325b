"""Judgements, and what is learned from them: baselines' evidence, findings, and distances between runs."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Integer,
    Table,
    Text,
    false,
)

from farm.store.columns import (
    Id,
    Moment,
    Number,
    Symptoms,
    Words,
    link,
    metadata,
    required,
    row_id,
    unique_hash,
)

#: The first passing runs of a baseline, prompt by prompt. Later ones are not added, so it cannot creep.
evidence = Table(
    "evidence",
    metadata,
    link("baseline_id", "baseline_records", primary_key=True),
    link("prompt_id", "prompts", primary_key=True),
    link("run_id", "runs", primary_key=True, index=True),
    link("measurement_id", "measurements"),
    required("judged_order", BigInteger),
)

#: Runs that were clearly better than their series had been. Other software is held to them.
improvements = Table(
    "improvements",
    metadata,
    link("run_id", "runs", primary_key=True),
    link("baseline_id", "baseline_records", index=True),
    required("judged_order", BigInteger),
)

#: The prompts that each failing run failed on.
failed_prompts = Table(
    "failed_prompts",
    metadata,
    link("run_id", "runs", primary_key=True),
    link("prompt_id", "prompts", primary_key=True),
    # Set if these logits are wrong wherever they turn up: each by itself, or else only all of them jointly.
    link("matrix_id", "matrices", nullable=True, index=True),
    required("jointly", Boolean),
)

finding_records = Table(
    "finding_records",
    metadata,
    row_id(),
    required("state", Text, index=True),
    required("title", Words),
    required("engine", Words),
    # software, hardware or node, and which.
    required("scope", Text),
    required("culprit", Words),
    Column("reproducibility", Text),
    required("opened_at", Moment),
    required("last_seen_at", Moment),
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
    link("finding_id", "finding_records", primary_key=True),
    link("series_id", "series", primary_key=True, index=True),
    required("state", Text),
    link("first_run_id", "runs"),
    required("first_order", BigInteger),
    link("run_id", "runs"),
    required("last_sweep_id", BigInteger),
)

finding_events = Table(
    "finding_events",
    metadata,
    row_id(),
    link("finding_id", "finding_records", index=True),
    link("sweep_id", "sweeps", nullable=True),
    required("kind", Text),
    required("happened_at", Moment),
    Column("who", Words),
    Column("note", Words),
)

#: Only ever appended to.
judgements = Table(
    "judgements",
    metadata,
    row_id(),
    link("run_id", "runs", index=True),
    required("judged_at", Moment),
    required("farm_version", Text),
    required("verdict", Text),
    required("reason", Words),
    required("symptoms", Symptoms),
    link("reference_id", "pins", nullable=True),
    link("finding_id", "finding_records", nullable=True, index=True),
    Column("compared_with", Words),
    Column("error_ratio", Number),
    Column("detectable_ratio", Number),
    Column("detectable_scale", Number),
    # The accepted finding that allows the run's fault. A trial has this, though it joins no finding.
    # `farm.verdict.excuses.KNOWN` stands for an entry of the job's `known`.
    Column("allowed_by", Id),
    # A `Change`: what the run changed beside its `against` run.
    Column("change", Text),
    Column("likely_cause", Words),
    # A pass that rests only on a run which nothing could check.
    required("unverified", Boolean, server_default=false()),
)

#: Each series and reference that a job's target has had for a model, so that its history can follow it.
target_series = Table(
    "target_series",
    metadata,
    Column("job", Words, primary_key=True),
    Column("model", Words, primary_key=True),
    Column("target", Words, primary_key=True),
    link("series_id", "series", primary_key=True),
    link("reference_id", "pins", primary_key=True),
    # The target's first run there, when that was judged, and when the target first trained a baseline there.
    link("run_id", "runs"),
    required("first_order", BigInteger),
    Column("passed_order", BigInteger),
)

#: The distance between two like runs. The hash names the series, software and bits of both, so a night that
#: repeats them adds no row.
pairs = Table(
    "pairs",
    metadata,
    row_id(),
    unique_hash(),
    link("a_run_id", "runs"),
    link("b_run_id", "runs"),
    required("position_count", Integer),
    required("identical", Boolean),
    Column("mean_kl", Number),
    Column("rms_error", Number),
    Column("max_abs_diff", Number),
    required("top1_flips", Integer),
    Column("predicted_kl", Number),
    Column("predicted_error", Number),
)
