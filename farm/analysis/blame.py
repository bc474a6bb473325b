"""Tells a bad node from a bad hardware class from bad software, and either from a bad reference."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from farm.analysis.assessment import Assessment
from farm.analysis.history import History
from farm.store.records import Run
from farm.verdict.rules.patterns import agree
from farm.verdict.words import SOUND


@dataclass(frozen=True)
class Blame:
    #: node, hardware or software.
    scope: str
    culprit: str
    #: Ends the run's reason; empty when there was nowhere else to compare.
    extent: str
    #: reproducible or flaky, if the run was repeated on its node.
    reproducibility: str | None


def blame(history: History, run: Run, assessments: Mapping[int, Assessment]) -> Blame:
    kin = [other for other in history.kin(run) if other.id in assessments]
    failed = [other for other in kin if assessments[other.id].symptom] + [run]
    passed = [other for other in kin if not assessments[other.id].symptom]

    again = [other for other in kin if other.rerun_of == run.id and other.node == run.node]
    reproducibility = ("reproducible" if again[0] in failed else "flaky") if again else None
    bad_nodes = {other.node for other in failed if other.hardware == run.hardware}
    good_nodes = {other.node for other in passed if other.hardware == run.hardware} - bad_nodes
    bad_classes = {str(other.hardware) for other in failed}
    good_classes = {str(other.hardware) for other in passed} - bad_classes
    if good_nodes:
        return Blame("node", str(run.node), f"only on node {run.node}, not on its peers", reproducibility)
    if good_classes:
        classes = " and ".join(sorted(bad_classes))
        return Blame("hardware", classes, f"only on {classes}", reproducibility)
    extent = "every hardware class" if len(bad_classes) > 1 else ""
    return Blame("software", f"{run.engine} {run.engine_version}", extent, reproducibility)


def doubted_references(history: History, assessments: Mapping[int, Assessment]) -> dict[int, str]:
    """By run: a remark, where independent software agrees and only the reference's own says otherwise."""
    by_reference: dict[int | None, list[Run]] = defaultdict(list)
    for run in history.runs:
        if (
            run.state == "scored"
            and run.rerun_of is None
            and run.rms_error is not None
            and run.id in assessments
        ):
            by_reference[run.reference_id].append(run)
    remarks: dict[int, str] = {}
    for reference_id, runs in by_reference.items():
        failed = [run for run in runs if assessments[run.id].verdict == "regression"]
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
            if assessments[run.id].verdict in SOUND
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
