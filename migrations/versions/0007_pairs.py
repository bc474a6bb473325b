"""Records what a target changed beside its `against` target, and the distances between like runs."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

VIEWS = {
    "drift": """
        SELECT r.id AS run_id, r.sweep_id, r.series_id, j.finding_id, r.reference_id, s.job, s.trial,
               r.started_at, r.model, r.model_revision, w.hash AS weights_hash, r.target, r.engine,
               r.engine_version, r.dtype, r.quant, r.hardware, r.node, r.path, j.verdict, j.reason,
               r.mean_kl, r.rms_error, r.max_abs_diff, r.top1_agreement, r.nonfinite_count,
               (r.logits_hash IS NOT NULL AND r.position_count IS NOT NULL AND NOT EXISTS (
                   SELECT 1 FROM run_prompts p JOIN matrices m ON m.id = p.matrix_id
                   WHERE p.run_id = r.id AND NOT m.available)) AS logits_available,
               r.precision, r.position_count, r.top1_near_ties, r.topk_agreement, r.topk_near_ties,
               r.mean_next_logprob, j.error_ratio, j.detectable_ratio, j.detectable_scale,
               (j.allowed_by IS NOT NULL) AS accepted, r.against, j.change, r.weights_bytes
        FROM runs r
        JOIN sweeps s ON s.id = r.sweep_id
        JOIN weights w ON w.id = r.weights_id
        LEFT JOIN judgements j ON j.id = r.judgement_id
        WHERE r.rerun_of IS NULL
    """,
    "baselines": """
        SELECT b.id AS baseline_id, b.series_id, b.reference_id, p.model, w.hash AS weights_hash, s.engine,
               b.engine_version, s.hardware, s.path, b.precision, b.usual_error, b.spread, b.run_count,
               b.verified, r.quant, r.dtype, r.target
        FROM baseline_records b
        JOIN series s ON s.id = b.series_id
        JOIN weights w ON w.id = s.weights_id
        JOIN pins p ON p.id = b.reference_id
        LEFT JOIN runs r ON r.id = (
            SELECT t.id FROM runs t WHERE t.baseline_id = b.id
            ORDER BY t.judged_order DESC, t.id DESC LIMIT 1)
        WHERE b.run_count > 0
    """,
    "drift_pairs": """
        SELECT p.id AS pair_id, b.model, w.hash AS weights_hash, b.path, b.precision,
               a.id AS a_run_id, a.sweep_id AS a_sweep_id, a.series_id AS a_series_id, a.target AS a_target,
               a.engine AS a_engine, a.engine_version AS a_engine_version, a.hardware AS a_hardware,
               b.id AS b_run_id, b.sweep_id AS b_sweep_id, b.series_id AS b_series_id, b.target AS b_target,
               b.engine AS b_engine, b.engine_version AS b_engine_version, b.hardware AS b_hardware,
               p.position_count, p.identical, p.mean_kl, p.rms_error, p.max_abs_diff, p.top1_flips,
               p.predicted_kl, p.predicted_error
        FROM pairs p
        JOIN runs a ON a.id = p.a_run_id
        JOIN runs b ON b.id = p.b_run_id
        JOIN weights w ON w.id = b.weights_id
    """,
}


def upgrade() -> None:
    op.execute("DROP VIEW drift")
    op.execute("DROP VIEW baselines")
    op.add_column("runs", sa.Column("against", sa.Text()))
    op.add_column("runs", sa.Column("weights_bytes", sa.BigInteger()))
    op.add_column("judgements", sa.Column("change", sa.Text()))
    _copy_against_from_plans()
    op.create_table(
        "pairs",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("a_run_id", ID, sa.ForeignKey("runs.id", name="fk_pairs_a_run_id"), nullable=False),
        sa.Column("b_run_id", ID, sa.ForeignKey("runs.id", name="fk_pairs_b_run_id"), nullable=False),
        sa.Column("position_count", sa.Integer(), nullable=False),
        sa.Column("identical", sa.Boolean(), nullable=False),
        sa.Column("mean_kl", sa.Double()),
        sa.Column("rms_error", sa.Double()),
        sa.Column("max_abs_diff", sa.Double()),
        sa.Column("top1_flips", sa.Integer(), nullable=False),
        sa.Column("predicted_kl", sa.Double()),
        sa.Column("predicted_error", sa.Double()),
        sa.PrimaryKeyConstraint("id", name="pk_pairs"),
        sa.UniqueConstraint("hash", name="uq_pairs_hash"),
    )
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def _copy_against_from_plans() -> None:
    connection = op.get_bind()
    plans = sa.table("plans", sa.column("id"), sa.column("body", sa.JSON()))
    update = sa.text("""
        UPDATE runs SET against = :against
        WHERE target = :name AND sweep_id IN (SELECT id FROM sweeps WHERE plan_id = :plan)
    """)
    for plan_id in connection.scalars(sa.select(plans.c.id)).all():
        body = connection.execute(sa.select(plans.c.body).where(plans.c.id == plan_id)).scalar_one()
        for target in body["targets"]:
            if target["against"]:
                values = {"against": target["against"], "name": target["name"], "plan": plan_id}
                connection.execute(update, values)
