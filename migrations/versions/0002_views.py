"""The public views."""

from alembic import op

revision = "0002"
down_revision = "0001"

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
               r.mean_next_logprob, j.error_ratio, j.detectable_ratio, j.detectable_scale
        FROM runs r
        JOIN sweeps s ON s.id = r.sweep_id
        JOIN weights w ON w.id = r.weights_id
        LEFT JOIN judgements j ON j.id = r.judgement_id
        WHERE r.rerun_of IS NULL
    """,
    "drift_positions": """
        SELECT p.run_id, p.prompt_index AS prompt, p.choice_index AS choice, x.position, t.token_id,
               t.text AS token, x.kl, x.rms_error, x.max_abs_diff, x.scale_error,
               x.top_token AS top_token_id, x.reference_top_token AS reference_top_token_id,
               (x.top_token = x.reference_top_token) AS top1_agrees, x.top1_near_tie, x.topk_shared,
               x.topk_near_ties, x.next_logprob, x.reference_next_logprob, x.nonfinite AS nonfinite_count
        FROM run_prompts p
        JOIN runs r ON r.id = p.run_id AND r.rerun_of IS NULL
        JOIN positions x ON x.measurement_id = p.measurement_id
        JOIN tokens t ON t.prompt_id = p.prompt_id AND t.position = x.position
    """,
    "run_facts": """
        SELECT r.id AS run_id, 'software.' || f.key AS key, f.value
        FROM runs r JOIN facts f ON f.set_id = r.software_id WHERE r.rerun_of IS NULL
        UNION ALL
        SELECT r.id, 'setting.' || f.key, f.value
        FROM runs r JOIN facts f ON f.set_id = r.settings_id WHERE r.rerun_of IS NULL
        UNION ALL
        SELECT r.id, 'tag.' || f.key, f.value
        FROM runs r JOIN sweeps s ON s.id = r.sweep_id JOIN facts f ON f.set_id = s.tags_id
        WHERE r.rerun_of IS NULL
    """,
    "choice_scores": """
        SELECT c.run_id, c.prompt_index AS prompt, c.choice_index AS choice, c.choice AS text, c.logprob,
               c.reference_logprob, c.probability, c.share
        FROM run_choices c JOIN runs r ON r.id = c.run_id AND r.rerun_of IS NULL
    """,
    "sampler_counts": """
        SELECT a.run_id, c.sampler, c.settings, c.prompt_index AS prompt, c.position, c.token_id, c.logit,
               c.draws, c.expected
        FROM audits a
        JOIN runs r ON r.id = a.run_id AND r.rerun_of IS NULL
        JOIN audit_counts c ON c.record_id = a.record_id
    """,
    "verdicts": """
        SELECT j.id AS judgement_id, j.run_id, r.sweep_id, j.judged_at, j.farm_version, j.verdict, j.reason,
               j.reference_id, j.finding_id, j.compared_with, j.error_ratio, j.detectable_ratio,
               j.detectable_scale, (j.id = r.judgement_id) AS latest
        FROM judgements j JOIN runs r ON r.id = j.run_id AND r.rerun_of IS NULL
    """,
    "reruns": """
        SELECT r.id AS rerun_id, r.rerun_of AS run_id, r.sweep_id, r.node, r.hardware, j.verdict, j.reason,
               r.rms_error
        FROM runs r LEFT JOIN judgements j ON j.id = r.judgement_id
        WHERE r.rerun_of IS NOT NULL
    """,
    "baselines": """
        SELECT b.id AS baseline_id, b.series_id, b.reference_id, p.model, w.hash AS weights_hash, s.engine,
               b.engine_version, s.hardware, s.path, b.precision, b.usual_error, b.spread, b.run_count,
               b.verified
        FROM baseline_records b
        JOIN series s ON s.id = b.series_id
        JOIN weights w ON w.id = s.weights_id
        JOIN pins p ON p.id = b.reference_id
        WHERE b.run_count > 0
    """,
    "findings": """
        SELECT f.id AS finding_id, f.state, f.title, f.engine, f.scope, f.culprit, f.reproducibility,
               f.opened_at, f.last_seen_at, f.fixed_at, f.accepted_at, f.accepted_by, f.accepted_reason,
               (SELECT count(*) FROM finding_series m WHERE m.finding_id = f.id) AS series_count,
               (SELECT max(m.run_id) FROM finding_series m WHERE m.finding_id = f.id) AS run_id
        FROM finding_records f
    """,
}


def upgrade() -> None:
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
