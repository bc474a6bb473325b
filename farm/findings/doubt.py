"""The reference is software too. Says when nothing shows that it is right and a failing run wrong."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from farm.store.stored_runs import Run, RunState, load_runs
from farm.store.sweep_history import History
from farm.verdict.decide import Decision
from farm.verdict.faults import agree
from farm.verdict.rules.sanity import BROKEN
from farm.verdict.rules.symptoms import REMARKS, Kind
from farm.verdict.words import Verdict

#: A wrong reference cannot explain these: NaN, constant rows, too low a precision, or a missed budget.
_BEYOND_DOUBT = (*BROKEN, *REMARKS)


@dataclass(frozen=True)
class Doubt:
    #: What is known, for the run's reason; and how to settle it, which a sweep says once.
    remark: str
    advice: str
    #: Whether the reference is other software than the run's, and so a suspect beside it.
    other_software: bool


def doubts(history: History, decisions: Mapping[int, Decision]) -> dict[int, Doubt]:
    """By run, for the regressions that only the reference's own software contradicts."""
    found = {}
    for reference_id, runs in _by_reference(history, decisions).items():
        failed = [run for run in runs if _could_be_right(decisions[run.id])]
        if not failed:
            continue
        own = f"{history.pin(reference_id).recipe.target.engine} {history.reference_version(reference_id)}"
        passed = [run for run in runs if not decisions[run.id].symptoms]
        firsts = [each.first_run_id for each in history.baselines(failed[0], "weights")]
        earlier = load_runs(history.connection, firsts).values()
        for run in failed:
            backed = _backs_reference(run, own, [*passed, *earlier])
            if not backed and decisions[run.id].verdict == Verdict.REGRESSION:
                alike = [o for o in failed if agree(history.errors(o.id), history.errors(run.id))]
                found[run.id] = Doubt(
                    _remark(run, own, alike, failed), _advice(run, own), software(run) != own
                )
    return found


def _by_reference(history: History, decisions: Mapping[int, Decision]) -> dict[int, list[Run]]:
    """The sweep's measured runs, without reruns, and with each call in place of a run of several."""
    by_reference: dict[int, list[Run]] = defaultdict(list)
    for run in history.runs:
        measured = run.state == RunState.SCORED and run.rms_error is not None and run.id in decisions
        if measured and run.reference_id and run.rerun_of is None and run.id not in history.calls:
            by_reference[run.reference_id].append(run)
    return by_reference


def _backs_reference(run: Run, reference_software: str, passed: Sequence[Run]) -> bool:
    """Whether one of the runs that `passed` shows that the reference is right and `run` wrong."""
    # A run whose own rounding is larger than the disagreement cannot take the reference's side.
    finer = [other for other in passed if _own_error(other) < _own_error(run) / 2]
    # If the same release once passed with the same settings, it is the run that changed, not the reference.
    changed = any(software(other) == software(run) and other.family == run.family for other in finer)
    return changed or any(software(other) != reference_software for other in finer)


def unfit_as_reference(run: Run) -> str | None:
    """Why a run cannot show that its software and settings are right, even if the reference is wrong."""
    if run.precision == "quantised":
        return "is quantised, and that error could hide any fault of its own"
    beyond = (each for each in run.symptoms if each.kind in _BEYOND_DOUBT and each.kind != Kind.BUDGET)
    return next((f"is wrong whatever the reference says: {symptom.text}" for symptom in beyond), None)


def software(run: Run) -> str:
    return f"{run.engine} {run.engine_version}"


def _own_error(run: Run) -> float:
    """Without what its quantised weights cost, where that is known."""
    return run.dequantised_rms_error or run.rms_error or 0.0


def _could_be_right(decision: Decision) -> bool:
    return bool(decision.symptoms) and decision.symptoms[0].kind not in _BEYOND_DOUBT


def _remark(run: Run, own: str, alike: Sequence[Run], failed: Sequence[Run]) -> str:
    if software(run) == own:
        return "this release is the reference too, so it contradicts itself; either may be the wrong one"
    if len(others := sorted({software(other) for other in (run, *alike)} - {own})) > 1:
        return (
            f"{' and '.join(others)} agree with each other, so the reference ({own}) may be the odd one out"
        )
    if paths := _paths(own, alike):
        return (
            f"the reference's own release ({own}) agrees with this run on {paths}, so it may be the wrong one"
        )
    if paths := _paths(own, failed):
        return f"the reference ({own}) contradicts itself on {paths}, so either may be the wrong one"
    return f"nothing else backs the reference ({own}), so either may be the wrong one"


def _advice(run: Run, own: str) -> str:
    explain = f"`farm explain {run.id}` shows where that run and its reference part."
    if software(run) == own:
        return f"{explain} Another engine in the job would show which of them is right."
    pin = f"farm reference pin {run.reference_id} --like {run.id} --reason TEXT"
    return (
        explain
        if unfit_as_reference(run)
        else f"{explain} If the run is right, `{pin}` replaces the reference."
    )


def _paths(name: str, runs: Sequence[Run]) -> str:
    return ", ".join(dict.fromkeys(run.path for run in runs if software(run) == name))
