"""Gives a verdict its context: what changed since the last good run, where to look, and what is unknown."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from farm.findings.known import listed
from farm.store.baselines import Baseline, last_good, version_key
from farm.store.catalogue import prompt_tokens
from farm.store.series import ROWS, WEIGHTS_FILE
from farm.store.stored_runs import Run, RunState, prompts_of, sweep_runs
from farm.store.sweep_history import History
from farm.store.sweeps import previous_night
from farm.sweep.excusing import was_fixed
from farm.sweep.yardsticks import is_its_own_reference
from farm.verdict.decide import Decision
from farm.verdict.rules.symptoms import Symptom
from farm.verdict.words import SOUND, Verdict
from farm_workers.arithmetic import SETTING
from farm_workers.interface import AUDIT_PATHS

_MOST_CHANGES = 3
#: As many characters of a commit's hash as git itself shows in a large repository.
_COMMIT = 10
#: What a server says of itself, in words.
_SERVED = {
    "served_file": "file",
    "served_root": "model path",
    "served_bytes": "size of weights",
    "served_template": "chat template",
    "served_context": "context",
}
_LATER_FACTS = ("type_k", "type_v", "quantization")


def with_context(
    history: History, run: Run, baselines: list[Baseline], against: Run | None, decision: Decision
) -> Decision:
    if decision.verdict == Verdict.REGRESSION:
        baseline = last_good(run, baselines)
        good = history.run(baseline.first_run_id) if baseline else against
        if against and history.grade(against.id) == history.grade(run.id):
            good = against
        where = _where(history, run, decision.symptoms[0])
        reason = f"{_what_changed(history, run, good)}; {decision.reason}{where}"
        return replace(decision, reason="; ".join([reason, *_unexcused(history, run, decision)]))
    if decision.verdict not in SOUND or decision.symptoms or run.path in AUDIT_PATHS:
        return decision
    if decision.verdict == Verdict.NEW and is_its_own_reference(run):
        reason = (
            f"the reference is this same software in {run.precision}, and has the very same bits, so nothing "
            "could check them"
        )
        return replace(decision, reason=reason)
    caveat = _caveat(history, run, baselines, decision)
    return replace(decision, reason=f"{decision.reason}; {caveat}") if caveat else decision


def with_extent(run: Run, decision: Decision) -> Decision:
    """Says so if a server gave only part of each row, or nothing said at what precision."""
    rows = (run.settings or {}).get(ROWS, "whole")
    remarks = [] if rows == "whole" else [f"only the {rows} tokens of each row were seen"]
    if decision.verdict == Verdict.NEW and ROWS in (run.settings or {}) and not (run.quant or run.dtype):
        remarks.append("give the target a `dtype` to have its first night judged")
    return replace(decision, reason="; ".join([decision.reason, *remarks]))


def changes(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """Each key that differs, as "key old → new"."""
    return [
        f"{key} {before.get(key, 'unset')} → {after.get(key, 'unset')}"
        for key in sorted(before.keys() | after.keys())
        if before.get(key, "unset") != after.get(key, "unset")
    ]


def _caveat(history: History, run: Run, baselines: list[Baseline], decision: Decision) -> str | None:
    if decision.verdict == Verdict.NEW:
        return None
    if not decision.teaches:
        return "that run is accepted or less precise, so this one does not become a baseline"
    if not decision.verified:
        return "the baseline is unverified: it began with a run that had nothing to be compared with"
    software = {
        (history.pin(run.reference_id).recipe.target.engine, history.reference_version(run.reference_id)),
        *((run.engine, baseline.engine_version) for baseline in baselines),
        *((o.engine, o.engine_version) for o in (run, *history.like(run), *history.against(run))),
    }
    if len(software) == 1:
        name = f"{run.engine} {run.engine_version}"
        return f"only compared {name} with itself, as the reference is that release too"
    return None


def _unexcused(history: History, run: Run, decision: Decision) -> Iterator[str]:
    """Why a known fault that is listed for the run does not excuse it."""
    for fault, _ in islice(listed(history.plan, run), 1):
        if fixed := was_fixed(history, run, decision, fault):
            yield f"the known fault listed here was gone with {fixed.engine_version} (run {fixed.id})"
        else:
            yield "a known fault is listed here, but its entry does not cover this"


def _what_changed(history: History, run: Run, good: Run | None) -> str:
    facts = dict(history.facts(run.software_id))
    name = _release(facts)
    if good is None:
        return f"{run.engine} {name}"
    before = dict(history.facts(good.software_id))
    if good.engine != run.engine:
        return f"{good.engine} {_release(before)} → {run.engine} {name}"
    # An arrow from a later version to an earlier one would read as a downgrade that nobody made.
    (mine, unreadable), (theirs, _) = version_key(run.engine_version), version_key(good.engine_version)
    if mine < theirs and not unreadable:
        return f"{run.engine} {name}, unlike the later {_release(before)}"
    if _release(before) != name:
        return f"{run.engine} {_release(before)} → {name}"
    edited = before.pop("engine_source", None) != facts.pop("engine_source", None)
    found = ["its source files changed"] * edited + changes(before, facts)
    then, now = (dict(history.facts(each.settings_id)) for each in (good, run))
    if SETTING not in then:
        # That run was stored before engines were probed.
        then.pop("float32_products", None)
        now.pop(SETTING, None)
    # Nor did an older run record all that a server says.
    now = {name: value for name, value in now.items() if name in then or name not in _LATER_FACTS}
    found = [
        *_served_changes(then, now),
        *found,
        *changes(*({k: v for k, v in each.items() if k not in _SERVED} for each in (then, now))),
    ]
    return f"{run.engine} {name}, {', '.join(found[:_MOST_CHANGES]) or 'no software change seen'}"


def _served_changes(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    changed = (name for name in _SERVED if then.get(name, now.get(name)) != now.get(name, then.get(name)))
    return [f"the server's {_SERVED[name]} changed ({then[name]} → {now[name]})" for name in changed]


def _release(software: Mapping[str, str]) -> str:
    version, commit = software.get("engine_version", "unknown"), software.get("engine_commit")
    return f"{version} at commit {commit[:_COMMIT]}" if commit else version


def _where(history: History, run: Run, symptom: Symptom) -> str:
    labels = {prompt.prompt_id: prompt.label for prompt in reversed(prompts_of(history.connection, run.id))}
    if symptom.prompt_id is None or symptom.prompt_id not in labels or symptom.position is None:
        return ""
    token_id, text = prompt_tokens(history.connection, symptom.prompt_id)[symptom.position]
    token = token_id if text is None else repr(text)
    return f" (see prompt {labels[symptom.prompt_id]}, position {symptom.position}, token {token})"


def series_notes(history: History) -> Iterator[str]:
    """Says so when a job's runs have left their series, since their history then no longer protects them."""
    previous = previous_night(history.connection, history.sweep)
    if previous is None:
        return
    before = _scored(sweep_runs(history.connection, previous.id))
    for key, run in _scored(history.runs).items():
        old = before.get(key)
        facts = (history.facts(each.settings_id) for each in (old or run, run))
        yield from (f"{run.target}: {change}" for change in _served_changes(*facts))
        if old is None or old.series_id == run.series_id:
            continue
        old_settings, settings = dict(old.settings or {}), dict(run.settings or {})
        same_file = old_settings.pop(WEIGHTS_FILE, None) == settings.pop(WEIGHTS_FILE, None)
        if old.weights_id != run.weights_id:
            yield f"{run.model}: the weights or config changed, so its runs start new series"
        elif found := changes(old_settings | {"engine": old.engine}, settings | {"engine": run.engine}):
            yield f"{run.target}: a changed setting starts new series ({', '.join(found)})"
        elif not same_file:
            yield f"{run.target}: the GGUF of {run.model} changed, so its runs start new series"
        else:
            yield f"{run.target}: other hardware starts new series ({old.hardware} → {run.hardware})"
    placed = {(run.target, run.node_class) for run in history.runs}
    targets = {target.name for target in history.plan.targets}
    # A bundle's runs were not placed by class, so they have a node and no class.
    targets -= {run.target for run in (*history.runs, *before.values()) if run.node and not run.node_class}
    for run in before.values():
        if (run.target, run.node_class) not in placed and run.target in targets:
            yield f"{run.target}: ran on {run.node_class} last time, but no node of that class took it now"


def _scored(runs: list[Run]) -> dict[tuple[str, str, str, str | None], Run]:
    return {
        (r.model, r.target, r.path, r.node_class): r
        for r in runs
        if r.state == RunState.SCORED and not r.call
    }
