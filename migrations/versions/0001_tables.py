"""The tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit_records",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit_records"),
        sa.UniqueConstraint("hash", name="uq_audit_records_hash"),
    )
    op.create_table(
        "blocks",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("dtype", sa.Text(), nullable=False),
        sa.Column("row_count", sa.Integer(), nullable=False),
        sa.Column("vocabulary", sa.Integer(), nullable=False),
        sa.Column("base_id", ID, nullable=True),
        sa.Column("stored_bytes", sa.Integer(), nullable=False),
        sa.Column("used_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["base_id"], ["blocks.id"], name="fk_blocks_base_id"),
        sa.PrimaryKeyConstraint("id", name="pk_blocks"),
        sa.UniqueConstraint("hash", name="uq_blocks_hash"),
    )
    op.create_index("ix_blocks_base_id", "blocks", ["base_id"], unique=False)
    op.create_table(
        "deliveries",
        sa.Column("id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("payload", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("next_attempt_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("delivered_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        sa.UniqueConstraint("key", name="uq_deliveries_key"),
    )
    op.create_table(
        "fact_sets",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_fact_sets"),
        sa.UniqueConstraint("hash", name="uq_fact_sets_hash"),
    )
    op.create_table(
        "finding_records",
        sa.Column("id", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("cause_key", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("culprit", sa.Text(), nullable=False),
        sa.Column("reproducibility", sa.Text(), nullable=True),
        sa.Column("opened_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("fixed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("accepted_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("accepted_by", sa.Text(), nullable=True),
        sa.Column("accepted_reason", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_finding_records"),
    )
    op.create_index("ix_finding_records_cause_key", "finding_records", ["cause_key"], unique=False)
    op.create_index("ix_finding_records_state", "finding_records", ["state"], unique=False)
    op.create_table(
        "matrices",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("dtype", sa.Text(), nullable=False),
        sa.Column("row_count", sa.Integer(), nullable=False),
        sa.Column("vocabulary", sa.Integer(), nullable=False),
        sa.Column("available", sa.Boolean(), nullable=False),
        sa.Column("used_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_matrices"),
        sa.UniqueConstraint("hash", name="uq_matrices_hash"),
    )
    op.create_table(
        "plans",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_plans"),
        sa.UniqueConstraint("hash", name="uq_plans_hash"),
    )
    op.create_table(
        "weights",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("architecture", sa.Text(), nullable=False),
        sa.Column("routed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_weights"),
        sa.UniqueConstraint("hash", name="uq_weights_hash"),
    )
    op.create_table(
        "audit_counts",
        sa.Column("record_id", ID, nullable=False),
        sa.Column("sampler", sa.Integer(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("prompt_index", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("logit", sa.Double(), nullable=False),
        sa.Column("draws", sa.Integer(), nullable=False),
        sa.Column("expected", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["record_id"], ["audit_records.id"], name="fk_audit_counts_record_id"),
        sa.PrimaryKeyConstraint("record_id", "sampler", "token_id", name="pk_audit_counts"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "block_data",
        sa.Column("block_id", ID, nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["block_id"], ["blocks.id"], name="fk_block_data_block_id"),
        sa.PrimaryKeyConstraint("block_id", name="pk_block_data"),
    )
    op.create_table(
        "bundles",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("plan_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["plan_id"], ["plans.id"], name="fk_bundles_plan_id"),
        sa.PrimaryKeyConstraint("id", name="pk_bundles"),
        sa.UniqueConstraint("hash", name="uq_bundles_hash"),
    )
    op.create_table(
        "facts",
        sa.Column("set_id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["set_id"], ["fact_sets.id"], name="fk_facts_set_id"),
        sa.PrimaryKeyConstraint("set_id", "key", name="pk_facts"),
    )
    op.create_table(
        "matrix_blocks",
        sa.Column("matrix_id", ID, nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("block_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["block_id"], ["blocks.id"], name="fk_matrix_blocks_block_id"),
        sa.ForeignKeyConstraint(["matrix_id"], ["matrices.id"], name="fk_matrix_blocks_matrix_id"),
        sa.PrimaryKeyConstraint("matrix_id", "start", name="pk_matrix_blocks"),
    )
    op.create_index("ix_matrix_blocks_block_id", "matrix_blocks", ["block_id"], unique=False)
    op.create_table(
        "pins",
        sa.Column("id", ID, nullable=False),
        sa.Column("weights_id", ID, nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("recipe", sa.JSON(), nullable=False),
        sa.Column("pinned_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("pinned_by", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["weights_id"], ["weights.id"], name="fk_pins_weights_id"),
        sa.PrimaryKeyConstraint("id", name="pk_pins"),
        sa.UniqueConstraint("weights_id", "request", "generation", name="uq_pins_weights_id"),
    )
    op.create_table(
        "prompts",
        sa.Column("id", ID, nullable=False),
        sa.Column("weights_id", ID, nullable=False),
        sa.Column("ids_hash", sa.Text(), nullable=False),
        sa.Column("ids", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["weights_id"], ["weights.id"], name="fk_prompts_weights_id"),
        sa.PrimaryKeyConstraint("id", name="pk_prompts"),
        sa.UniqueConstraint("weights_id", "ids_hash", name="uq_prompts_weights_id"),
    )
    op.create_table(
        "series",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("family", sa.Text(), nullable=False),
        sa.Column("weights_id", ID, nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("hardware", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["weights_id"], ["weights.id"], name="fk_series_weights_id"),
        sa.PrimaryKeyConstraint("id", name="pk_series"),
        sa.UniqueConstraint("hash", name="uq_series_hash"),
    )
    op.create_index("ix_series_family", "series", ["family"], unique=False)
    op.create_index("ix_series_weights_id", "series", ["weights_id"], unique=False)
    op.create_table(
        "sweeps",
        sa.Column("id", ID, nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("plan_id", ID, nullable=False),
        sa.Column("tags_id", ID, nullable=False),
        sa.Column("trial", sa.Boolean(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("heartbeat_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("driver", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("judged_order", sa.BigInteger(), nullable=True),
        sa.Column("history_mark", sa.BigInteger(), nullable=False),
        sa.Column("locks", sa.JSON(), nullable=False),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["plan_id"], ["plans.id"], name="fk_sweeps_plan_id"),
        sa.ForeignKeyConstraint(["tags_id"], ["fact_sets.id"], name="fk_sweeps_tags_id"),
        sa.PrimaryKeyConstraint("id", name="pk_sweeps"),
        sa.UniqueConstraint("judged_order", name="uq_sweeps_judged_order"),
    )
    op.create_index("ix_sweeps_job", "sweeps", ["job"], unique=False)
    op.create_table(
        "baseline_records",
        sa.Column("id", ID, nullable=False),
        sa.Column("series_id", ID, nullable=False),
        sa.Column("reference_id", ID, nullable=False),
        sa.Column("software_id", ID, nullable=False),
        sa.Column("engine_version", sa.Text(), nullable=False),
        sa.Column("precision", sa.Text(), nullable=False),
        sa.Column("verified", sa.Boolean(), nullable=False),
        sa.Column("run_count", sa.Integer(), nullable=False),
        sa.Column("usual_error", sa.Double(), nullable=True),
        sa.Column("spread", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["reference_id"], ["pins.id"], name="fk_baseline_records_reference_id"),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name="fk_baseline_records_series_id"),
        sa.ForeignKeyConstraint(["software_id"], ["fact_sets.id"], name="fk_baseline_records_software_id"),
        sa.PrimaryKeyConstraint("id", name="pk_baseline_records"),
        sa.UniqueConstraint("series_id", "reference_id", "software_id", name="uq_baseline_records_series_id"),
    )
    op.create_table(
        "bundle_results",
        sa.Column("sweep_id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name="fk_bundle_results_sweep_id"),
        sa.PrimaryKeyConstraint("sweep_id", name="pk_bundle_results"),
    )
    op.create_table(
        "finding_events",
        sa.Column("id", ID, nullable=False),
        sa.Column("finding_id", ID, nullable=False),
        sa.Column("sweep_id", ID, nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("happened_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("who", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["finding_id"], ["finding_records.id"], name="fk_finding_events_finding_id"),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name="fk_finding_events_sweep_id"),
        sa.PrimaryKeyConstraint("id", name="pk_finding_events"),
    )
    op.create_index("ix_finding_events_finding_id", "finding_events", ["finding_id"], unique=False)
    op.create_table(
        "measurements",
        sa.Column("id", ID, nullable=False),
        sa.Column("matrix_id", ID, nullable=False),
        sa.Column("reference_matrix_id", ID, nullable=False),
        sa.Column("prompt_id", ID, nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["matrix_id"], ["matrices.id"], name="fk_measurements_matrix_id"),
        sa.ForeignKeyConstraint(["prompt_id"], ["prompts.id"], name="fk_measurements_prompt_id"),
        sa.ForeignKeyConstraint(
            ["reference_matrix_id"], ["matrices.id"], name="fk_measurements_reference_matrix_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_measurements"),
        sa.UniqueConstraint(
            "matrix_id", "reference_matrix_id", "prompt_id", name="uq_measurements_matrix_id"
        ),
    )
    op.create_table(
        "schedule_slots",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("heartbeat_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sweep_id", ID, nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name="fk_schedule_slots_sweep_id"),
        sa.PrimaryKeyConstraint("job", "due_at", name="pk_schedule_slots"),
    )
    op.create_table(
        "tokens",
        sa.Column("prompt_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["prompt_id"], ["prompts.id"], name="fk_tokens_prompt_id"),
        sa.PrimaryKeyConstraint("prompt_id", "position", name="pk_tokens"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "pinned_logits",
        sa.Column("reference_id", ID, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("prompt_id", ID, nullable=False),
        sa.Column("matrix_id", ID, nullable=False),
        sa.Column("measurement_id", ID, nullable=True),
        sa.Column("software_id", ID, nullable=False),
        sa.Column("hardware", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["matrix_id"], ["matrices.id"], name="fk_pinned_logits_matrix_id"),
        sa.ForeignKeyConstraint(
            ["measurement_id"], ["measurements.id"], name="fk_pinned_logits_measurement_id"
        ),
        sa.ForeignKeyConstraint(["prompt_id"], ["prompts.id"], name="fk_pinned_logits_prompt_id"),
        sa.ForeignKeyConstraint(["reference_id"], ["pins.id"], name="fk_pinned_logits_reference_id"),
        sa.ForeignKeyConstraint(["software_id"], ["fact_sets.id"], name="fk_pinned_logits_software_id"),
        sa.PrimaryKeyConstraint("reference_id", "role", "prompt_id", name="pk_pinned_logits"),
    )
    op.create_table(
        "positions",
        sa.Column("measurement_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("kl", sa.Double(), nullable=True),
        sa.Column("rms_error", sa.Double(), nullable=True),
        sa.Column("max_abs_diff", sa.Double(), nullable=True),
        sa.Column("scale_error", sa.Double(), nullable=True),
        sa.Column("next_logprob", sa.Double(), nullable=True),
        sa.Column("reference_next_logprob", sa.Double(), nullable=True),
        sa.Column("top_token", sa.Integer(), nullable=False),
        sa.Column("reference_top_token", sa.Integer(), nullable=False),
        sa.Column("top1_near_tie", sa.Boolean(), nullable=False),
        sa.Column("topk_shared", sa.Integer(), nullable=False),
        sa.Column("topk_near_ties", sa.Integer(), nullable=False),
        sa.Column("nonfinite", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["measurement_id"], ["measurements.id"], name="fk_positions_measurement_id"),
        sa.PrimaryKeyConstraint("measurement_id", "position", name="pk_positions"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("sweep_id", ID, nullable=False),
        sa.Column("rerun_of", ID, nullable=True),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("model_revision", sa.Text(), nullable=True),
        sa.Column("weights_id", ID, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("dtype", sa.Text(), nullable=True),
        sa.Column("quant", sa.Text(), nullable=True),
        sa.Column("node", sa.Text(), nullable=True),
        sa.Column("node_class", sa.Text(), nullable=True),
        sa.Column("hardware", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.Column("log", sa.Text(), nullable=True),
        sa.Column("retriable", sa.Boolean(), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("series_id", ID, nullable=True),
        sa.Column("reference_id", ID, nullable=True),
        sa.Column("software_id", ID, nullable=True),
        sa.Column("settings_id", ID, nullable=True),
        sa.Column("engine_version", sa.Text(), nullable=True),
        sa.Column("precision", sa.Text(), nullable=True),
        sa.Column("logits_hash", sa.Text(), nullable=True),
        sa.Column("position_count", sa.Integer(), nullable=True),
        sa.Column("mean_kl", sa.Double(), nullable=True),
        sa.Column("rms_error", sa.Double(), nullable=True),
        sa.Column("max_abs_diff", sa.Double(), nullable=True),
        sa.Column("top1_agreement", sa.Double(), nullable=True),
        sa.Column("top1_near_ties", sa.Integer(), nullable=True),
        sa.Column("topk_agreement", sa.Double(), nullable=True),
        sa.Column("topk_near_ties", sa.Integer(), nullable=True),
        sa.Column("mean_next_logprob", sa.Double(), nullable=True),
        sa.Column("nonfinite_count", sa.BigInteger(), nullable=True),
        sa.Column("judgement_id", ID, nullable=True),
        sa.Column("judged_order", sa.BigInteger(), nullable=True),
        sa.Column("baseline_id", ID, nullable=True),
        sa.ForeignKeyConstraint(["baseline_id"], ["baseline_records.id"], name="fk_runs_baseline_id"),
        sa.ForeignKeyConstraint(["reference_id"], ["pins.id"], name="fk_runs_reference_id"),
        sa.ForeignKeyConstraint(["rerun_of"], ["runs.id"], name="fk_runs_rerun_of"),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name="fk_runs_series_id"),
        sa.ForeignKeyConstraint(["settings_id"], ["fact_sets.id"], name="fk_runs_settings_id"),
        sa.ForeignKeyConstraint(["software_id"], ["fact_sets.id"], name="fk_runs_software_id"),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name="fk_runs_sweep_id"),
        sa.ForeignKeyConstraint(["weights_id"], ["weights.id"], name="fk_runs_weights_id"),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
    )
    op.create_index("ix_runs_baseline_id", "runs", ["baseline_id", "judged_order"], unique=False)
    op.create_index(
        "ix_runs_logits_hash", "runs", ["logits_hash", "baseline_id", "judged_order"], unique=False
    )
    op.create_index("ix_runs_series_id", "runs", ["series_id", "started_at"], unique=False)
    op.create_index("ix_runs_sweep_id", "runs", ["sweep_id"], unique=False)
    op.create_table(
        "audits",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("record_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["record_id"], ["audit_records.id"], name="fk_audits_record_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_audits_run_id"),
        sa.PrimaryKeyConstraint("run_id", name="pk_audits"),
    )
    op.create_table(
        "evidence",
        sa.Column("baseline_id", ID, nullable=False),
        sa.Column("prompt_id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("measurement_id", ID, nullable=False),
        sa.Column("judged_order", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["baseline_id"], ["baseline_records.id"], name="fk_evidence_baseline_id"),
        sa.ForeignKeyConstraint(["measurement_id"], ["measurements.id"], name="fk_evidence_measurement_id"),
        sa.ForeignKeyConstraint(["prompt_id"], ["prompts.id"], name="fk_evidence_prompt_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_evidence_run_id"),
        sa.PrimaryKeyConstraint("baseline_id", "prompt_id", "run_id", name="pk_evidence"),
    )
    op.create_index("ix_evidence_run_id", "evidence", ["run_id"], unique=False)
    op.create_table(
        "finding_series",
        sa.Column("finding_id", ID, nullable=False),
        sa.Column("series_id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("first_order", sa.BigInteger(), nullable=False),
        sa.Column("last_order", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["finding_id"], ["finding_records.id"], name="fk_finding_series_finding_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_finding_series_run_id"),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name="fk_finding_series_series_id"),
        sa.PrimaryKeyConstraint("finding_id", "series_id", name="pk_finding_series"),
    )
    op.create_index("ix_finding_series_series_id", "finding_series", ["series_id"], unique=False)
    op.create_table(
        "judgements",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("judged_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("farm_version", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("symptoms", sa.JSON(), nullable=False),
        sa.Column("reference_id", ID, nullable=True),
        sa.Column("finding_id", ID, nullable=True),
        sa.Column("compared_with", sa.Text(), nullable=True),
        sa.Column("error_ratio", sa.Double(), nullable=True),
        sa.Column("detectable_ratio", sa.Double(), nullable=True),
        sa.Column("detectable_scale", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["finding_id"], ["finding_records.id"], name="fk_judgements_finding_id"),
        sa.ForeignKeyConstraint(["reference_id"], ["pins.id"], name="fk_judgements_reference_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_judgements_run_id"),
        sa.PrimaryKeyConstraint("id", name="pk_judgements"),
    )
    op.create_index("ix_judgements_finding_id", "judgements", ["finding_id"], unique=False)
    op.create_index("ix_judgements_run_id", "judgements", ["run_id"], unique=False)
    op.create_table(
        "run_choices",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("prompt_index", sa.Integer(), nullable=False),
        sa.Column("choice_index", sa.Integer(), nullable=False),
        sa.Column("choice", sa.Text(), nullable=False),
        sa.Column("logprob", sa.Double(), nullable=True),
        sa.Column("reference_logprob", sa.Double(), nullable=True),
        sa.Column("probability", sa.Double(), nullable=True),
        sa.Column("share", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_run_choices_run_id"),
        sa.PrimaryKeyConstraint("run_id", "prompt_index", "choice_index", name="pk_run_choices"),
    )
    op.create_table(
        "run_prompts",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("prompt_index", sa.Integer(), nullable=False),
        sa.Column("choice_index", sa.Integer(), nullable=True),
        sa.Column("prompt_id", ID, nullable=False),
        sa.Column("matrix_id", ID, nullable=False),
        sa.Column("measurement_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["matrix_id"], ["matrices.id"], name="fk_run_prompts_matrix_id"),
        sa.ForeignKeyConstraint(
            ["measurement_id"], ["measurements.id"], name="fk_run_prompts_measurement_id"
        ),
        sa.ForeignKeyConstraint(["prompt_id"], ["prompts.id"], name="fk_run_prompts_prompt_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_run_prompts_run_id"),
        sa.PrimaryKeyConstraint("run_id", "slot", name="pk_run_prompts"),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        # Blocks are compressed already.
        op.execute("ALTER TABLE block_data ALTER COLUMN data SET STORAGE EXTERNAL")
