"""The evidence for a run's likely cause: how well each known fault accounts for its error."""

from dataclasses import replace

from farm.diagnose.explain.explanation import Explanation, HypothesisTrial, SignatureFit
from farm.store.database import Connection
from farm.store.stored_runs import Run
from farm.store.sweep_history import History
from farm.verdict.rules.signatures import as_if, fits, matching, may_have_cause


def with_causes(connection: Connection, run: Run, found: Explanation) -> Explanation:
    history = History(connection, run.sweep_id)
    projection = history.projection(run)
    if projection is None:
        if history.plan.model(run.model).signatures is False or not any(map(may_have_cause, run.symptoms)):
            return found
        missing = (
            "missing: the fits of known faults. The sweep's notes say so if the reference failed at them. "
            f"If the run is older than its model's signatures, `farm analyze {run.sweep_id}` adds them"
        )
        return replace(found, notes=(*found.notes, missing))
    matches = set(matching(projection))
    trials = sorted((projection.trials or {}).items(), key=lambda item: item[1].left)
    return replace(
        found,
        likely_cause=next((symptom.cause for symptom in run.symptoms if symptom.cause), None),
        signatures=tuple(
            SignatureFit(f.signature, as_if(f, projection), f.z, f.left) for f in fits(projection)
        ),
        hypotheses=tuple(HypothesisTrial(name, trial.left, name in matches) for name, trial in trials),
    )
