"""Tells a bad node from a bad hardware class from bad software, and either from a bad reference."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from farm.store.findings import Reproducibility, Scope
from farm.store.records import Run, RunState
from farm.store.sweep_history import History
from farm.verdict.decide import Decision
from farm.verdict.faults import agree
from farm.verdict.rules.sanity import BROKEN
from farm.verdict.words import Verdict

_MOST_FACTS = 3


@dataclass(frozen=True)
class Blame:
    scope: Scope
    culprit: str
    #: Known only if the run was repeated on its node.
    reproducibility: Reproducibility | None
    #: What to add to the run's reason.
    remarks: tuple[str, ...]


def blame(history: History, run: Run, decisions: Mapping[int, Decision]) -> Blame:
    """A node or a hardware class is blamed only if the very same software passes elsewhere."""
    kin = [o for o in history.kin(run) if o.id in decisions and o.engine_version == run.engine_version]
    failed = [other for other in kin if decisions[other.id].symptoms] + [run]
    # Only its own target is held to a budget.
    passed = [
        o
        for o in kin
        if not decisions[o.id].symptoms and (decisions[run.id].is_faulty or o.target == run.target)
    ]
    again = [other for other in kin if other.rerun_of == run.id and other.node == run.node]
    flaky = bool(again) and again[0] in passed
    reproducibility = (Reproducibility.FLAKY if flaky else Reproducibility.REPRODUCIBLE) if again else None

    def found(scope: Scope, culprit: str, extent: str) -> Blame:
        remarks = (extent, "it did not happen again on a rerun" if flaky else "")
        return Blame(scope, culprit, reproducibility, tuple(filter(None, remarks)))

    same = [other for other in passed if other.software_id == run.software_id]
    bad_nodes = {other.node for other in failed if other.hardware == run.hardware}
    bad_classes = {str(other.hardware) for other in failed}
    if {other.node for other in same if other.hardware == run.hardware} - bad_nodes:
        return found(Scope.NODE, str(run.node), f"only on node {run.node}, not on its peers")
    if {other.hardware for other in same} - bad_classes:
        classes = " and ".join(sorted(bad_classes))
        return found(Scope.HARDWARE, classes, f"only on {classes}")
    if other := next((other for other in passed if other.software_id != run.software_id), None):
        mine, theirs = history.facts(run.software_id), history.facts(other.software_id)
        keys = [key for key in sorted(mine | theirs) if mine.get(key) != theirs.get(key)][:_MOST_FACTS]
        bad, good = (
            ", ".join(f"{k} {facts[k]}" if k in facts else f"no {k}" for k in keys)
            for facts in (mine, theirs)
        )
        return found(Scope.SOFTWARE, f"{_name(run)} with {bad}", f"with {bad}, but not with {good}")
    return found(Scope.SOFTWARE, _name(run), "every hardware class" if len(bad_classes) > 1 else "")


def doubted_references(history: History, decisions: Mapping[int, Decision]) -> dict[int, str]:
    """By run: a remark, where independent software agrees and only the reference's own says otherwise."""
    by_reference: dict[int | None, list[Run]] = defaultdict(list)
    for run in history.runs:
        if (
            run.state == RunState.SCORED
            and run.rerun_of is None
            and run.rms_error is not None
            and run.id in decisions
        ):
            by_reference[run.reference_id].append(run)
    remarks: dict[int, str] = {}
    for reference_id, runs in by_reference.items():
        failed = [run for run in runs if decisions[run.id].verdict == Verdict.REGRESSION]
        # No reference has NaN or constant rows, so runs that have are wrong whatever it says.
        failed = [run for run in failed if decisions[run.id].symptoms[0].kind not in BROKEN]
        if not failed:
            continue
        own = f"{history.pin(reference_id).recipe.target.engine} {history.reference_version(reference_id)}"
        finest = min(failed, key=lambda run: run.rms_error or 0.0)
        alike = [
            run
            for run in failed
            if _name(run) != own and agree(history.errors(run.id), history.errors(finest.id))
        ]
        # A run whose own rounding is larger than the disagreement cannot take the reference's side.
        backers = [
            run
            for run in runs
            if not decisions[run.id].symptoms
            and _name(run) != own
            and (run.rms_error or 0.0) < (finest.rms_error or 0.0) / 2
        ]
        names = sorted({_name(run) for run in alike})
        if len(names) > 1 and not backers:
            remark = (
                f"{' and '.join(names)} agree with each other, "
                f"so the reference ({own}) may be the odd one out; "
                "`farm reference pin` replaces it"
            )
            remarks |= dict.fromkeys((run.id for run in alike), remark)
    return remarks


def _name(run: Run) -> str:
    return f"{run.engine} {run.engine_version}"
