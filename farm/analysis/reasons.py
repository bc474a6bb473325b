"""Reasons in plain words: what is wrong, where, and what changed since the last good run."""

from collections.abc import Mapping

from farm.analysis.assessment import Assessment
from farm.analysis.history import History
from farm.store.baselines import Baseline
from farm.store.catalogue import prompt_tokens
from farm.store.records import Run, load_run, prompts_of
from farm.verdict.rules.symptoms import Symptom

_MOST_CHANGES = 3


def regression_reason(history: History, run: Run, good: Baseline | Run | None, assessment: Assessment) -> str:
    where = _where(history, run, assessment.symptom)
    return f"{_what_changed(history, run, good)}; {assessment.reason}{where}"


def passing_reason(history: History, run: Run, baselines: list[Baseline], assessment: Assessment) -> str:
    if assessment.verdict == "new":
        return assessment.reason
    if not assessment.verified:
        return f"{assessment.reason}; the baseline is unverified"
    versions = {
        run.engine_version,
        history.reference_version(run.reference_id),
        *(b.engine_version for b in baselines),
    }
    if len(versions) == 1 and history.pin(run.reference_id).recipe.target.engine == run.engine:
        return f"{assessment.reason}; only compared {run.engine} {run.engine_version} with itself"
    return assessment.reason


def changes(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """Each key that differs, as "key old → new"."""
    return [
        f"{key} {before.get(key, 'unset')} → {after.get(key, 'unset')}"
        for key in sorted(before.keys() | after.keys())
        if before.get(key, "unset") != after.get(key, "unset")
    ]


def _what_changed(history: History, run: Run, good: Baseline | Run | None) -> str:
    if good is None:
        return f"{run.engine} {run.engine_version}"
    before = good if isinstance(good, Run) else load_run(history.connection, good.first_run_id)
    if before.engine_version != run.engine_version:
        prefix = "" if before.engine == run.engine else f"{run.engine} "
        return f"{before.engine} {before.engine_version} → {prefix}{run.engine_version}"
    found = changes(history.facts(before.software_id), history.facts(run.software_id))
    found += changes(history.facts(before.settings_id), history.facts(run.settings_id))
    listed = ", ".join(found[:_MOST_CHANGES]) if found else "no software change seen"
    return f"{run.engine} {run.engine_version}, {listed}"


def _where(history: History, run: Run, symptom: Symptom | None) -> str:
    if symptom is None or symptom.prompt_id is None or symptom.position is None:
        return ""
    label = next(p.label for p in prompts_of(history.connection, run.id) if p.prompt_id == symptom.prompt_id)
    token_id, text = prompt_tokens(history.connection, symptom.prompt_id)[symptom.position]
    token = token_id if text is None else repr(text)
    return f" (see prompt {label}, position {symptom.position}, token {token})"
