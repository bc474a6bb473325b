"""Tells a bad node from a bad hardware class from bad software."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from farm.findings.doubt import Doubt, software
from farm.store.findings import Reproducibility, Scope
from farm.store.stored_runs import Run
from farm.store.sweep_history import History
from farm.verdict.decide import Decision
from farm_workers.hardware import ARCHITECTURE, BUILD_FEATURES

_MOST_FACTS = 3


@dataclass(frozen=True)
class Blame:
    scope: Scope
    culprit: str
    #: Known only if the run was repeated on its node.
    reproducibility: Reproducibility | None
    #: What to add to the run's reason.
    remarks: tuple[str, ...]


class _Suspect(NamedTuple):
    scope: Scope
    culprit: str
    #: Where the fault shows, in words. It may be empty.
    extent: str


def blame(history: History, run: Run, decisions: Mapping[int, Decision], doubt: Doubt | None) -> Blame:
    """A node or a hardware class is blamed only if the same software, or its nearest build, passes."""
    kin = [o for o in history.kin(run) if o.id in decisions and o.engine_version == run.engine_version]
    failed = [other for other in kin if decisions[other.id].symptoms] + [run]
    passed = [other for other in kin if not decisions[other.id].symptoms]
    if not decisions[run.id].is_faulty:
        # The run is only over its target's budget, and other targets are not held to that budget.
        passed = [other for other in passed if other.target == run.target]
    reproducibility = _reproducibility(run, kin, passed)
    same_build = [
        o for o in passed if o.hardware == run.hardware or _build(history, o) == _build(history, run)
    ]
    scope, culprit, extent = (
        _machine_at_fault(run, failed, passed)
        or (None if same_build else _back_end_at_fault(history, run, decisions))
        or _software_at_fault(history, run, failed, passed)
    )
    remarks = [extent]
    if reproducibility == Reproducibility.FLAKY:
        remarks.append("it did not happen again on a rerun")
    elif doubt and scope == Scope.SOFTWARE:
        remarks.append(doubt.remark)
        if doubt.other_software:
            culprit += " or the reference"
    return Blame(scope, culprit, reproducibility, tuple(filter(None, remarks)))


def _reproducibility(run: Run, kin: Sequence[Run], passed: Sequence[Run]) -> Reproducibility | None:
    rerun = next((other for other in kin if other.rerun_of == run.id and other.node == run.node), None)
    if rerun is None:
        return None
    return Reproducibility.FLAKY if rerun in passed else Reproducibility.REPRODUCIBLE


def _machine_at_fault(run: Run, failed: Sequence[Run], passed: Sequence[Run]) -> _Suspect | None:
    same = [other for other in passed if other.software_id == run.software_id]
    bad_nodes = {other.node for other in failed if other.hardware == run.hardware}
    if {other.node for other in same if other.hardware == run.hardware} - bad_nodes:
        return _Suspect(Scope.NODE, str(run.node), f"only on node {run.node}, not on its peers")
    if {other.hardware for other in same} - _hardware_of(failed):
        classes = " and ".join(sorted(_hardware_of(failed)))
        return _Suspect(Scope.HARDWARE, classes, f"only on {classes}")
    return None


def _back_end_at_fault(history: History, run: Run, decisions: Mapping[int, Decision]) -> _Suspect | None:
    """Other hardware may need a build of its own. The same release then stands for the same software."""

    def setup(each: Run) -> tuple[object, ...]:
        options = {name: value for name, value in (each.settings or {}).items() if "options." in name}
        return each.model, each.engine, each.engine_version, each.way, options

    alike = [o for o in history.like(run) if o.id in decisions and setup(o) == setup(run)]
    failed = [run, *(other for other in alike if decisions[other.id].symptoms)]
    spared = {_build(history, other) for other in alike} - {_build(history, other) for other in failed}
    if not (spared and decisions[run.id].is_faulty):
        return None
    classes = " and ".join(sorted(_hardware_of(failed)))
    return _Suspect(Scope.HARDWARE, classes, f"only on {classes}, or in the build for it")


def _build(history: History, run: Run) -> tuple[str | None, ...]:
    return run.device, *map(history.facts(run.software_id).get, (ARCHITECTURE, BUILD_FEATURES))


def _software_at_fault(history: History, run: Run, failed: Sequence[Run], passed: Sequence[Run]) -> _Suspect:
    """If the same version of the engine passed with other libraries, names those that differ."""
    other = next((other for other in passed if other.software_id != run.software_id), None)
    if other is None:
        extent = "every hardware class" if len(_hardware_of(failed)) > 1 else ""
        return _Suspect(Scope.SOFTWARE, software(run), extent)
    mine, theirs = history.facts(run.software_id), history.facts(other.software_id)
    keys = [key for key in sorted(mine | theirs) if mine.get(key) != theirs.get(key)][:_MOST_FACTS]
    bad, good = (
        ", ".join(f"{k} {facts[k]}" if k in facts else f"no {k}" for k in keys) for facts in (mine, theirs)
    )
    return _Suspect(Scope.SOFTWARE, f"{software(run)} with {bad}", f"with {bad}, but not with {good}")


def _hardware_of(runs: Sequence[Run]) -> set[str]:
    return {str(run.hardware) for run in runs}
