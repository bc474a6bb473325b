"""Whether a release's run is bad: worse than the good end's.

A trial's own verdict cannot settle that. An accepted finding makes a bad run pass, and with no history
a changed default dtype looks like any other series.
"""

from collections.abc import Set
from dataclasses import replace

from farm.analysis import yardsticks
from farm.analysis.history import History
from farm.store.database import Connection
from farm.store.records import Run, errors_of
from farm.verdict.rules import sanity
from farm.verdict.rules.compare import compare
from farm.verdict.rules.patterns import resembles

#: A prompt may stand for a whole run only if it fails this much more surely than a run must.
_CAUTION = 1.5


def fails_alone(run: Run) -> bool:
    """By its own judgement, whether or not a finding was accepted."""
    return run.verdict == "regression" or bool(run.symptoms)


def fault(connection: Connection, run: Run, good: Run, bad: Run, prompts: Set[int]) -> str | None:
    """What is wrong with `run` on these prompts, in plain words. `good` and `bad` are the ends' runs."""
    history = History(connection, run.sweep_id)
    if found := _worse(history, run, good, prompts, history.z):
        # The good end may have gained in accuracy, or changed its dtype, quite apart from the fault.
        spared = not fails_alone(run) and run.id != bad.id and _worse(history, bad, run, prompts, history.z)
        return None if spared else found
    # Audits have no logits to compare, and an error that creeps passes each single comparison.
    if fails_alone(run) and not fails_alone(good) and history.errors(run.id).keys() <= prompts:
        return run.symptoms[0]["text"] if run.symptoms else run.reason
    return None


def failing_prompts(connection: Connection, run: Run, good: Run) -> set[int]:
    """Those that are clearly bad even on their own."""
    history = History(connection, run.sweep_id)
    return {p for p in history.errors(run.id) if _worse(history, run, good, {p}, history.z * _CAUTION)}


def same_fault(connection: Connection, run: Run, other: Run) -> bool:
    errors = errors_of(connection, run.id)
    return not errors or resembles(errors, errors_of(connection, other.id), routed=run.routed)


def _worse(history: History, run: Run, good: Run, prompts: Set[int], z: float) -> str | None:
    errors, theirs = (
        {prompt: rows for prompt, rows in history.errors(one.id).items() if prompt in prompts}
        for one in (run, good)
    )
    if not errors:
        return None
    if (broken := sanity.broken_rows(errors)) and not sanity.broken_rows(theirs):
        return broken.text
    if run.precision != good.precision:
        return f"the precision is {run.precision}, and the good end's is {good.precision}"
    yardstick = replace(yardsticks.against(history, run, good), usual_name="the good end's error")
    comparison = compare(errors, yardstick, z, routed=run.routed)
    return comparison.symptom.text if comparison and comparison.symptom else None
