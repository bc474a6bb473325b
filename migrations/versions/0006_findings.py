"""Records which prompts failed, which bits are wrong, which runs are accepted, and which set a new level."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

DRIFT = """
    SELECT r.id AS run_id, r.sweep_id, r.series_id, j.finding_id, r.reference_id, s.job, s.trial,
           r.started_at, r.model, r.model_revision, w.hash AS weights_hash, r.target, r.engine,
           r.engine_version, r.dtype, r.quant, r.hardware, r.node, r.path, j.verdict, j.reason,
           r.mean_kl, r.rms_error, r.max_abs_diff, r.top1_agreement, r.nonfinite_count,
           (r.logits_hash IS NOT NULL AND r.position_count IS NOT NULL AND NOT EXISTS (
               SELECT 1 FROM run_prompts p JOIN matrices m ON m.id = p.matrix_id
               WHERE p.run_id = r.id AND NOT m.available)) AS logits_available,
           r.precision, r.position_count, r.top1_near_ties, r.topk_agreement, r.topk_near_ties,
           r.mean_next_logprob, j.error_ratio, j.detectable_ratio, j.detectable_scale,
           (j.allowed_by IS NOT NULL) AS accepted
    FROM runs r
    JOIN sweeps s ON s.id = r.sweep_id
    JOIN weights w ON w.id = r.weights_id
    LEFT JOIN judgements j ON j.id = r.judgement_id
    WHERE r.rerun_of IS NULL
"""
FINDINGS = """
    SELECT f.id AS finding_id, f.state, f.title, f.engine, f.scope, f.culprit, f.reproducibility,
           f.opened_at, f.last_seen_at, f.fixed_at, f.accepted_at, f.accepted_by, f.accepted_reason,
           (SELECT count(*) FROM finding_series m WHERE m.finding_id = f.id) AS series_count,
           (SELECT max(m.run_id) FROM finding_series m WHERE m.finding_id = f.id) AS run_id,
           f.closed_at, f.closed_by, f.closed_reason
    FROM finding_records f
"""


def upgrade() -> None:
    op.execute("DROP VIEW drift")
    op.execute("DROP VIEW findings")
    op.drop_column("sweeps", "history_mark")
    op.drop_index("ix_finding_records_cause_key")
    op.drop_column("finding_records", "cause_key")
    op.add_column("finding_records", sa.Column("closed_at", sa.DateTime(timezone=True)))
    op.add_column("finding_records", sa.Column("closed_by", sa.Text()))
    op.add_column("finding_records", sa.Column("closed_reason", sa.Text()))
    _mark_accepted_runs()
    _rebuild_members()
    _add_improvements()
    _add_failed_prompts()
    op.execute(f"CREATE VIEW drift AS {DRIFT}")
    op.execute(f"CREATE VIEW findings AS {FINDINGS}")


def _link(table: str, name: str, to: str, *, nullable: bool = False) -> sa.Column[int]:
    return sa.Column(name, ID, sa.ForeignKey(f"{to}.id", name=f"fk_{table}_{name}"), nullable=nullable)


def _mark_accepted_runs() -> None:
    """A trial joins no finding, so only its reason says which one allowed it."""
    op.add_column("judgements", sa.Column("allowed_by", ID))
    connection = op.get_bind()
    query = (
        "SELECT id, reason FROM judgements WHERE verdict = 'noise' AND reason LIKE 'accepted as finding %'"
    )
    for judgement_id, reason in connection.execute(sa.text(query)).all():
        values = {"id": judgement_id, "finding": int(re.findall(r"\d+", reason)[0])}
        connection.execute(sa.text("UPDATE judgements SET allowed_by = :finding WHERE id = :id"), values)


def _rebuild_members() -> None:
    query = """
        SELECT m.finding_id, m.series_id, m.state, m.first_order, m.run_id,
               coalesce((SELECT min(r.id) FROM runs r JOIN judgements j ON j.id = r.judgement_id
                         WHERE j.finding_id = m.finding_id AND r.series_id = m.series_id
                           AND r.judged_order >= m.first_order), m.run_id) AS first_run_id,
               coalesce((SELECT s.id FROM sweeps s WHERE s.judged_order = m.last_order), 0) AS last_sweep_id
        FROM finding_series m
    """
    rows = [dict(row) for row in op.get_bind().execute(sa.text(query)).mappings()]
    op.drop_table("finding_series")
    table = op.create_table(
        "finding_series",
        _link("finding_series", "finding_id", "finding_records"),
        _link("finding_series", "series_id", "series"),
        sa.Column("state", sa.Text(), nullable=False),
        _link("finding_series", "first_run_id", "runs"),
        sa.Column("first_order", sa.BigInteger(), nullable=False),
        _link("finding_series", "run_id", "runs"),
        sa.Column("last_sweep_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("finding_id", "series_id", name="pk_finding_series"),
    )
    op.create_index("ix_finding_series_series_id", "finding_series", ["series_id"])
    op.bulk_insert(table, rows)


def _add_improvements() -> None:
    op.create_table(
        "improvements",
        _link("improvements", "run_id", "runs"),
        _link("improvements", "baseline_id", "baseline_records"),
        sa.Column("judged_order", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_improvements"),
    )
    op.create_index("ix_improvements_baseline_id", "improvements", ["baseline_id"])
    op.execute("""
        INSERT INTO improvements (run_id, baseline_id, judged_order)
        SELECT r.id, r.baseline_id, r.judged_order FROM runs r JOIN judgements j ON j.id = r.judgement_id
        WHERE j.verdict = 'improved' AND j.compared_with <> 'against' AND r.baseline_id IS NOT NULL
    """)


def _add_failed_prompts() -> None:
    """Which of a run's prompts failed was not recorded, so all of them count, and only jointly."""
    op.create_table(
        "failed_prompts",
        _link("failed_prompts", "run_id", "runs"),
        _link("failed_prompts", "prompt_id", "prompts"),
        _link("failed_prompts", "matrix_id", "matrices", nullable=True),
        sa.Column("jointly", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "prompt_id", name="pk_failed_prompts"),
    )
    op.create_index("ix_failed_prompts_matrix_id", "failed_prompts", ["matrix_id"])
    # Bits can be honest although their precision changed, or they lost to a finer `against` target.
    op.execute("""
        INSERT INTO failed_prompts (run_id, prompt_id, matrix_id, jointly)
        SELECT r.id, p.prompt_id,
               min(CASE WHEN coalesce(j.compared_with, '') <> 'against'
                         AND CAST(j.symptoms AS TEXT) NOT LIKE '%"precision"%' THEN p.matrix_id END),
               true
        FROM runs r JOIN judgements j ON j.id = r.judgement_id JOIN run_prompts p ON p.run_id = r.id
        WHERE j.finding_id IS NOT NULL
          AND r.id IN (SELECT first_run_id FROM finding_series UNION SELECT run_id FROM finding_series)
        GROUP BY r.id, p.prompt_id
    """)
