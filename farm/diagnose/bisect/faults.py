"""Whether a release's run is bad: worse than the good end's.

A trial's own verdict cannot settle that. An accepted finding makes a bad run pass, and with no history
a changed default dtype looks like any other series.
"""

from collections.abc import Set
from dataclasses import replace

from farm.store.database import Connection
from farm.store.stored_runs import Run
from farm.store.sweep_history import History
from farm.sweep import yardsticks
from farm.verdict import faults
from farm.verdict.decide import Case, Decision, decide
from farm.verdict.rules import yardstick
from farm.verdict.rules.pairing import only
from farm.verdict.rules.sanity import broken_rows
from farm.verdict.rules.symptoms import Kind, Symptom
from farm.verdict.words import Verdict


def fails_alone(run: Run) -> bool:
    """By its own judgement, whether or not a finding was accepted."""
    return bool(run.symptoms)


def fault(connection: Connection, run: Run, good: Run, bad: Run, prompts: Set[int]) -> str | None:
    """What is wrong with `run` on these prompts, in plain words. `good` and `bad` are the ends' runs."""
    history = History(connection, run.sweep_id)
    if found := _worse(history, run, good, prompts):
        # The good end may have gained in accuracy, or changed its dtype, quite apart from the fault.
        spared = not fails_alone(run) and run.id != bad.id and _worse(history, bad, run, prompts)
        return None if spared else found.reason
    # Audits have no logits to compare, and an error that creeps passes each single comparison.
    if fails_alone(run) and not fails_alone(good) and history.errors(run.id).keys() <= prompts:
        return run.symptoms[0].text
    return None


def failing_prompts(connection: Connection, run: Run, good: Run) -> set[int]:
    """Those that are clearly bad even on their own."""
    history = History(connection, run.sweep_id)
    case = _case(history, run, good, history.errors(run.id).keys())
    if case.changes:
        return set(case.errors)
    broken = {prompt_id for prompt_id, rows in case.errors.items() if broken_rows({prompt_id: rows})}
    return broken.union(
        *(yardstick.failing_prompts(case.errors, y, case.z, case.routing) for y in case.yardsticks)
    )


def same_fault(connection: Connection, run: Run, other: Run, good: Run) -> bool:
    history = History(connection, run.sweep_id)
    found = [(one, _worse(history, one, good, history.errors(one.id).keys())) for one in (run, other)]
    shown = [history.fault(one, decision) for one, decision in found if decision]
    return len(shown) < 2 or faults.same_fault(shown[0], shown[1], history.rate)


def _worse(history: History, run: Run, good: Run, prompts: Set[int]) -> Decision | None:
    case = _case(history, run, good, prompts)
    decision = decide(case) if case.errors else None
    return decision if decision and decision.verdict == Verdict.REGRESSION else None


def _case(history: History, run: Run, good: Run, prompts: Set[int]) -> Case:
    """The run with the good end as its only yardstick. A prompt that is broken there too says nothing."""
    theirs = history.errors(good.id)
    errors = only(history.errors(run.id), (p for p in prompts if not broken_rows(only(theirs, [p]))))
    case = Case(errors, z=history.z, routing=history.routing(run), from_reference=False)
    if run.precision != good.precision:
        text = f"the precision is {run.precision}, and the good end's is {good.precision}"
        return replace(case, changes=(Symptom(Kind.PRECISION, text),))
    if not errors:
        return case
    return replace(
        case, yardsticks=[replace(yardsticks.against(history, run, good), usual_name="the good end's error")]
    )
