"""From a run and its history to a verdict."""

from dataclasses import replace

from farm.analysis import yardsticks
from farm.analysis.allowances import allowance
from farm.analysis.assessment import Assessment
from farm.analysis.audits import assess_audit
from farm.analysis.history import History, last_good, version_key
from farm.analysis.reasons import passing_reason, regression_reason
from farm.store.baselines import Baseline, same_bits
from farm.store.records import Run
from farm.verdict.rules import sanity
from farm.verdict.rules.compare import Comparison, compare
from farm.verdict.rules.symptoms import Symptom
from farm.verdict.words import SOUND
from farm_workers.interface import AUDIT_PATHS


def assess_sweep(history: History) -> dict[int, Assessment]:
    """Every ended run's assessment, reruns too. Nothing is written."""
    done: dict[int, Assessment] = {}

    def assess(run: Run) -> Assessment:
        if run.id not in done:
            name = history.plan.target(run.target).against
            others = [other for other in history.beside(run, name) if other.path == run.path] if name else []
            # A target that is itself wrong can vouch for nothing.
            sound = [other for other in others if assess(other).verdict in SOUND]
            done[run.id] = _assess(history, run, sound[0] if sound else None)
        return done[run.id]

    for run in sorted(history.runs, key=lambda run: (run.weights_id, run.id)):
        if run.state != "pending":
            assess(run)
    return done


def _assess(history: History, run: Run, against: Run | None) -> Assessment:
    baselines = history.baselines(run) if run.series_id and run.reference_id else []
    if run.state != "scored":
        return _unscored(run, baselines)
    audited = run.path in AUDIT_PATHS
    assessment = (assess_audit if audited else _assess_logits)(history, run, baselines, against)
    if assessment.verdict != "regression":
        reason = assessment.reason if audited else passing_reason(history, run, baselines, assessment)
        return replace(assessment, reason=reason)
    if allowed := allowance(history, run, assessment):
        return allowed
    return replace(
        assessment, reason=regression_reason(history, run, against or last_good(run, baselines), assessment)
    )


def _unscored(run: Run, baselines: list[Baseline]) -> Assessment:
    # An older release that never knew the model has lost nothing.
    able = [b for b in baselines if version_key(b.engine_version) <= version_key(run.engine_version)]
    if run.state == "skipped" and (before := last_good(run, able)):
        return Assessment(
            "error", f"this worked with {run.engine} {before.engine_version}, but now: {run.cause}"
        )
    return Assessment(run.state, str(run.cause))


def _assess_logits(history: History, run: Run, baselines: list[Baseline], against: Run | None) -> Assessment:
    if against is None and (same := same_bits(history.connection, run, baselines, history.mark)):
        verified = any(b.verified for b in baselines if b.id == same.baseline_id)
        # A run that was `new` had nothing to be compared with, so it cannot say what would be detected.
        known = (same.detectable_ratio is None and _with_history(history, run, baselines)) or same
        sensitivity = (known.detectable_ratio, known.detectable_scale)
        return Assessment(
            "identical", f"the same bits as run {same.id}", None, "baseline", 1.0, *sensitivity, verified
        )
    errors = history.errors(run.id)
    if symptom := sanity.broken_rows(errors) or _precision_change(
        run, None if against else last_good(run, baselines)
    ):
        return Assessment("regression", symptom.text, symptom)

    chosen = (
        [yardsticks.against(history, run, against)]
        if against
        else yardsticks.yardsticks(history, run, baselines)
    )
    comparisons = [
        c for yardstick in chosen if (c := compare(errors, yardstick, history.z, routed=run.routed))
    ]
    for comparison in comparisons:
        if comparison.symptom:
            return Assessment.after(comparison, "regression", comparison.symptom.text)
    vouching = [c for c in comparisons if c.yardstick.kind in yardsticks.VOUCHING]
    if symptom := sanity.unrelated(errors) or (None if vouching else sanity.step(errors, history.z)):
        return Assessment("regression", symptom.text, symptom)
    if not vouching:
        return Assessment("new", "no baseline or twin yet, and nothing wrong that needs none", verified=False)
    if against and against.logits_hash == run.logits_hash:
        return Assessment.after(
            vouching[0], "identical", f"the same bits as {against.target} (run {against.id})"
        )
    return _passed(vouching, baselines)


def _with_history(history: History, run: Run, baselines: list[Baseline]) -> Comparison | None:
    nearest = next(yardsticks.yardsticks(history, run, baselines))
    return compare(history.errors(run.id), nearest, history.z, routed=run.routed)


def _passed(vouching: list[Comparison], baselines: list[Baseline]) -> Assessment:
    main = max(vouching, key=lambda comparison: len(comparison.yardstick.usual))
    kinds = {comparison.yardstick.kind for comparison in vouching}
    verified = bool(kinds & {"twin", "against"}) or any(baseline.verified for baseline in baselines)
    improved = main.improved and main.yardstick.kind in ("baseline", "last good", "against")
    reason = f"{main.ratio:.2f} times {main.yardstick.usual_name}"
    return Assessment.after(main, "improved" if improved else "noise", reason, verified=verified)


def _precision_change(run: Run, before: Baseline | None) -> Symptom | None:
    asked = (run.settings or {}).get("dtype")
    if asked and not run.quant and run.dtype != asked:
        return Symptom("precision", f"the target asks for {asked}, but the engine used {run.dtype}")
    if before and before.precision != run.precision:
        return Symptom(
            "precision", f"the precision changed by itself, from {before.precision} to {run.precision}"
        )
    return None
