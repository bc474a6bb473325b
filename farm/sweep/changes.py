"""What a run changed, beside the run that it is `against`: broken, fixed, both or same."""

from collections.abc import Callable, Sequence

from farm.store.stored_runs import Run, RunState
from farm.store.sweep_history import History
from farm.verdict.decide import Decision
from farm.verdict.faults import allows, is_no_better, same_fault
from farm.verdict.gaps import Fault
from farm.verdict.rules.symptoms import Kind, has_further_symptoms
from farm.verdict.rules.yardstick import Basis
from farm.verdict.words import Change


def change_of(
    history: History, run: Run, mine: Decision, runs: Sequence[Run], decided: Callable[[Run], Decision]
) -> Change | None:
    """`runs` are the sweep's runs of this model. None if the two could not be compared."""
    if not run.against or run.rerun_of or (run.state != RunState.SCORED and not mine.symptoms):
        return None
    other = next(iter(history.against(run)), None)
    if other is None:
        place = (run.model, run.against, run.path, run.node_class)
        states = {o.state for o in runs if (o.model, o.target, o.path, o.node_class) == place}
        # If the other target skipped this run, a fault here counts as new. If it had an error, that is
        # unknown.
        is_new = mine.symptoms and run.state == RunState.SCORED and RunState.ERROR not in states
        return Change.BROKEN if is_new else None

    theirs = decided(other)
    # If the other run only missed its budget, and this target has none, treat the other run as passing.
    if not (theirs.is_faulty or (theirs.symptoms and history.plan.target(run.target).budget)):
        return Change.BROKEN if mine.symptoms else Change.SAME
    fault = history.fault(other, theirs)
    if not mine.symptoms:
        return _after_a_fault(history, run, other, fault, verified=mine.verified)
    # The same logits can still be wrong in a further way, as by a precision that was not asked for.
    if has_further_symptoms(mine.symptoms, theirs.symptoms):
        return Change.BROKEN
    if mine.basis == Basis.AGAINST and run.precision == other.precision and mine.error_ratio:
        return Change.BROKEN
    own = history.fault(run, mine)
    if run.logits_hash == other.logits_hash or _is_inherited(own, fault, history):
        return Change.BOTH
    # Without both sides' rounding, a like error at another precision may or may not be the same fault.
    unsure = run.precision != other.precision and own.errors and not (own.honest and fault.honest)
    return None if unsure and same_fault(fault, own, history.rate) else Change.BROKEN


def _after_a_fault(history: History, run: Run, other: Run, fault: Fault, *, verified: bool) -> Change | None:
    """For a run that passes where the other fails, which is not always a fix."""
    if not fault.errors:
        return Change.FIXED
    if run.precision != other.precision and (run.rms_error or 0) >= (other.rms_error or 0):
        # At its own precision this run has at least as much error, so the fault could be hidden in it.
        return None
    return Change.BOTH if not verified and is_no_better(history.errors(run.id), fault) else Change.FIXED


def _is_inherited(mine: Fault, theirs: Fault, history: History) -> bool:
    """Whether it is their fault and no more. A further fault, or more of the same one, is not."""
    if mine.precision != theirs.precision:
        return same_fault(theirs, mine, history.rate, excuses=True)
    return mine.symptom.kind == Kind.PRECISION or allows(theirs, mine, None, history.rate)
