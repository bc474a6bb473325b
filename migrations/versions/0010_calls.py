"""Gives each call of a path a run of its own, and records which series each target has been in."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

#: The runs that a job asked for, without their calls and reruns.
ASKED = "r.rerun_of IS NULL AND r.call_of IS NULL"
CHANGED = {
    "drift": f"""
        SELECT r.id AS run_id, r.sweep_id, r.series_id, j.finding_id, r.reference_id, s.job, s.trial,
               r.started_at, r.model, r.model_revision, w.hash AS weights_hash, r.target, r.engine,
               r.engine_version, r.dtype, r.quant, r.hardware, r.node, r.path, j.verdict, j.reason,
               r.mean_kl, r.rms_error, r.max_abs_diff, r.top1_agreement, r.nonfinite_count,
               (r.logits_hash IS NOT NULL AND r.position_count IS NOT NULL AND NOT EXISTS (
                   SELECT 1 FROM run_prompts p JOIN matrices m ON m.id = p.matrix_id
                   WHERE p.run_id = r.id AND NOT m.available)) AS logits_available,
               r.precision, r.position_count, r.top1_near_ties, r.topk_agreement, r.topk_near_ties,
               r.mean_next_logprob, j.error_ratio, j.detectable_ratio, j.detectable_scale,
               (j.allowed_by IS NOT NULL) AS accepted, r.against, j.change, r.weights_bytes,
               r.dequantised_mean_kl, r.dequantised_rms_error, j.likely_cause, j.unverified
        FROM runs r
        JOIN sweeps s ON s.id = r.sweep_id
        JOIN weights w ON w.id = r.weights_id
        LEFT JOIN judgements j ON j.id = r.judgement_id
        WHERE {ASKED}
    """,
    "drift_positions": f"""
        SELECT p.run_id, p.prompt_index AS prompt, p.choice_index AS choice, x.position, t.token_id,
               t.text AS token, x.kl, x.rms_error, x.max_abs_diff, x.scale_error,
               x.top_token AS top_token_id, x.reference_top_token AS reference_top_token_id,
               (x.top_token = x.reference_top_token) AS top1_agrees, x.top1_near_tie, x.topk_shared,
               x.topk_near_ties, x.next_logprob, x.reference_next_logprob, x.nonfinite AS nonfinite_count
        FROM run_prompts p
        JOIN runs r ON r.id = p.run_id AND {ASKED}
        JOIN positions x ON x.measurement_id = p.measurement_id
        JOIN tokens t ON t.prompt_id = p.prompt_id AND t.position = x.position
    """,
    "run_facts": f"""
        SELECT r.id AS run_id, 'software.' || f.key AS key, f.value
        FROM runs r JOIN facts f ON f.set_id = r.software_id WHERE {ASKED}
        UNION ALL
        SELECT r.id, 'setting.' || f.key, f.value
        FROM runs r JOIN facts f ON f.set_id = r.settings_id WHERE {ASKED}
        UNION ALL
        SELECT r.id, 'tag.' || f.key, f.value
        FROM runs r JOIN sweeps s ON s.id = r.sweep_id JOIN facts f ON f.set_id = s.tags_id
        WHERE {ASKED}
    """,
    "verdicts": f"""
        SELECT j.id AS judgement_id, j.run_id, r.sweep_id, j.judged_at, j.farm_version, j.verdict, j.reason,
               j.reference_id, j.finding_id, j.compared_with, j.error_ratio, j.detectable_ratio,
               j.detectable_scale, (j.id = r.judgement_id) AS latest
        FROM judgements j JOIN runs r ON r.id = j.run_id AND {ASKED}
    """,
    "reruns": """
        SELECT r.id AS rerun_id, r.rerun_of AS run_id, r.sweep_id, r.node, r.hardware, j.verdict, j.reason,
               r.rms_error
        FROM runs r LEFT JOIN judgements j ON j.id = r.judgement_id
        WHERE r.rerun_of IS NOT NULL AND r.call_of IS NULL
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
        WHERE b.run_count > 0 AND s.call IS NULL
    """,
    "findings": """
        SELECT f.id AS finding_id, f.state, f.title, f.engine, f.scope, f.culprit, f.reproducibility,
               f.opened_at, f.last_seen_at, f.fixed_at, f.accepted_at, f.accepted_by, f.accepted_reason,
               (SELECT count(*) FROM finding_series m WHERE m.finding_id = f.id) AS series_count,
               (SELECT max(coalesce(r.call_of, r.id)) FROM finding_series m JOIN runs r ON r.id = m.run_id
                WHERE m.finding_id = f.id) AS run_id,
               f.closed_at, f.closed_by, f.closed_reason
        FROM finding_records f
    """,
}
DRIFT_CALLS = """
    SELECT r.call_of AS run_id, r.id AS call_id, r.call AS name, j.verdict,
           (j.allowed_by IS NOT NULL) AS accepted, j.reason, j.finding_id, j.change, r.series_id,
           r.position_count, r.mean_kl, r.rms_error, r.max_abs_diff, j.error_ratio
    FROM runs r LEFT JOIN judgements j ON j.id = r.judgement_id
    WHERE r.rerun_of IS NULL AND r.call_of IS NOT NULL
"""


def upgrade() -> None:
    for name in CHANGED:
        op.execute(f"DROP VIEW {name}")
    op.add_column("series", sa.Column("call", sa.Text()))
    op.add_column("runs", sa.Column("call", sa.Text()))
    op.add_column("runs", sa.Column("call_of", ID))
    op.create_index("ix_runs_call_of", "runs", ["call_of"])
    op.add_column(
        "judgements", sa.Column("unverified", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute("""
        UPDATE judgements SET unverified = true WHERE verdict <> 'new' AND id IN (
            SELECT r.judgement_id FROM runs r JOIN baseline_records b ON b.id = r.baseline_id
            WHERE NOT b.verified)
    """)
    _add_target_series()
    for name, query in (CHANGED | {"drift_calls": DRIFT_CALLS}).items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def _link(name: str, to: str) -> sa.Column[int]:
    return sa.Column(name, ID, sa.ForeignKey(f"{to}.id", name=f"fk_target_series_{name}"), nullable=False)


def _add_target_series() -> None:
    op.create_table(
        "target_series",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        _link("series_id", "series"),
        _link("reference_id", "pins"),
        _link("run_id", "runs"),
        sa.Column("first_order", sa.BigInteger(), nullable=False),
        sa.Column("passed_order", sa.BigInteger()),
        sa.PrimaryKeyConstraint(
            "job", "model", "target", "series_id", "reference_id", name="pk_target_series"
        ),
    )
    op.execute("""
        INSERT INTO target_series
               (job, model, target, series_id, reference_id, run_id, first_order, passed_order)
        SELECT s.job, r.model, r.target, r.series_id, r.reference_id, min(r.id), min(r.judged_order),
               min(CASE WHEN r.baseline_id IS NOT NULL THEN r.judged_order END)
        FROM runs r JOIN sweeps s ON s.id = r.sweep_id
        WHERE r.state = 'scored' AND r.rerun_of IS NULL AND NOT s.trial AND r.judged_order IS NOT NULL
          AND r.series_id IS NOT NULL AND r.reference_id IS NOT NULL
        GROUP BY s.job, r.model, r.target, r.series_id, r.reference_id
    """)
