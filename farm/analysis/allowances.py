"""An accepted finding allows one pattern of error, in the series that showed it."""

from dataclasses import replace

from farm.analysis.assessment import Assessment
from farm.analysis.audits import same_audit
from farm.analysis.history import History
from farm.store.findings import load_finding, members_in
from farm.store.records import Run, load_run
from farm.verdict.rules.patterns import differs_by_rounding, resembles
from farm_workers.interface import AUDIT_PATHS


def allowance(history: History, run: Run, assessment: Assessment) -> Assessment | None:
    for member in members_in(history.connection, run.series_id):
        if member.state == "allowed" and _allows(
            history, load_run(history.connection, member.run_id), run, assessment
        ):
            finding = load_finding(history.connection, member.finding_id)
            reason = f"accepted as finding {finding.id} ({finding.accepted_reason}): {assessment.reason}"
            return replace(assessment, verdict="noise", reason=reason, allowed_by=finding.id)
    return None


def same_pattern(history: History, run: Run, other: Run) -> bool:
    if run.logits_hash == other.logits_hash:
        return True
    if run.path in AUDIT_PATHS or other.path in AUDIT_PATHS:
        return same_audit(history, run, other)
    comparable = run.reference_id == other.reference_id
    return comparable and resembles(history.errors(run.id), history.errors(other.id), routed=run.routed)


def _allows(history: History, accepted: Run, run: Run, assessment: Assessment) -> bool:
    if run.logits_hash == accepted.logits_hash:
        return True
    if run.path in AUDIT_PATHS:
        return same_audit(history, run, accepted)
    if run.precision != accepted.precision or not same_pattern(history, run, accepted):
        return False
    # What was accepted on a GPU may be noise itself, which is never the same twice.
    if run.device == "cuda":
        return True
    honest = history.twin(run.reference_id, str(run.precision))
    return differs_by_rounding(history.errors(run.id), history.errors(accepted.id), honest)
