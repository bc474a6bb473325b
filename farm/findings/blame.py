"""Tells a bad node from a bad hardware class from bad software."""

from collections.abc import Mapping
from dataclasses import dataclass

from farm.findings.doubt import Doubt, software
from farm.store.findings import Reproducibility, Scope
from farm.store.stored_runs import Run
from farm.store.sweep_history import History
from farm.verdict.decide import Decision

_MOST_FACTS = 3


@dataclass(frozen=True)
class Blame:
    scope: Scope
    culprit: str
    #: Known only if the run was repeated on its node.
    reproducibility: Reproducibility | None
    #: What to add to the run's reason.
    remarks: tuple[str, ...]


def blame(history: History, run: Run, decisions: Mapping[int, Decision], doubt: Doubt | None) -> Blame:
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
        remarks = [extent, "it did not happen again on a rerun" if flaky else ""]
        if doubt and scope == Scope.SOFTWARE and not flaky:
            remarks.append(doubt.remark)
            culprit += " or the reference" * doubt.other_software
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
        return found(Scope.SOFTWARE, f"{software(run)} with {bad}", f"with {bad}, but not with {good}")
    return found(Scope.SOFTWARE, software(run), "every hardware class" if len(bad_classes) > 1 else "")
