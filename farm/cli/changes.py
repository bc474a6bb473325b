"""What each target with `against` broke and fixed, gathered for the terminal and for Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from farm.results import RunResult, SweepResult
from farm.text import counted, names
from farm.verdict.words import PASSES, SOUND, Change

#: For runs that have no `change`.
UNCOMPARED = "not compared"


@dataclass(frozen=True)
class Entry:
    """One fault, or a group of runs that have none."""

    change: str
    runs: Sequence[RunResult]
    #: For a fault, the runs that show it. Those of a fixed one are the other target's.
    shown_by: Sequence[RunResult] = ()

    @property
    def is_accepted(self) -> bool:
        return all(run.accepted for run in self.runs)

    @property
    def where(self) -> str:
        return "; ".join(names([getattr(run, field) for run in self.runs]) for field in ("model", "path"))

    @property
    def what(self) -> str:
        if self.shown_by:
            return str(self.shown_by[0].reason)
        if self.change == UNCOMPARED:
            run = self.runs[0]
            beside = f", and {run.against} has no result to compare" if run.verdict in SOUND else ""
            return f"{run.shown or 'pending'}{beside}"
        return "identical bits" if self.runs[0].verdict == "identical" else "no fault on either side"


@dataclass(frozen=True)
class Contest:
    """One target beside the one that it is `against`."""

    target: str
    against: str
    entries: Sequence[Entry]

    @property
    def answer(self) -> str:
        broken, fixed, both = (
            sum(entry.change == change for entry in self.entries)
            for change in (Change.BROKEN, Change.FIXED, Change.BOTH)
        )
        if all(entry.change == UNCOMPARED for entry in self.entries):
            return "nothing could be compared"
        accepted = sum(each.change == Change.BROKEN and each.is_accepted for each in self.entries)
        new = counted(broken - accepted, "new fault") + (f" ({accepted} more accepted)" if accepted else "")
        return f"{new}, {fixed} fixed, {both} on both sides"


def told_apart(runs: Iterable[RunResult]) -> list[RunResult]:
    """The runs, with each whose calls went different ways replaced by those calls that are news."""

    def split(run: RunResult) -> list[RunResult]:
        made = [part for part in run.parts if part.shown != "skipped"]
        news = [part for part in made if part.shown not in PASSES or part.change == Change.FIXED]
        alike = (
            len(news) == len(made) and len({(part.shown, part.finding_id, part.change) for part in made}) == 1
        )
        return [run] if alike or not news else news

    return [part for run in runs for part in split(run)]


def contests(sweep: SweepResult) -> Iterator[Contest]:
    by_target: dict[str, list[RunResult]] = defaultdict(list)
    for run in sweep.runs:
        by_target[run.target].append(run)
    for name, runs in by_target.items():
        if (against := runs[0].against) and any(run.verdict for run in runs):
            others = by_target.get(against, [])
            yield Contest(_label(name, runs), _label(against, others), _entries(told_apart(runs), others))


def _label(name: str, runs: Iterable[RunResult]) -> str:
    software = names([f"{run.engine} {run.engine_version}" for run in runs if run.engine_version])
    return f"{name} ({software})" if software else name


def _entries(runs: Sequence[RunResult], others: Sequence[RunResult]) -> list[Entry]:
    beside: dict[tuple[str, str], list[RunResult]] = defaultdict(list)
    for other in (*others, *(part for whole in others if whole.calls for part in whole.parts)):
        beside[other.model, other.path].append(other)
    groups: dict[tuple[str, object], list[tuple[RunResult, RunResult | None]]] = defaultdict(list)
    for run in runs:
        if run.change in (None, Change.SAME):
            key = run.shown if run.change is None else run.verdict == "identical"
            groups[run.change or UNCOMPARED, key].append((run, None))
            continue
        failing = run
        if run.shown not in ("regression", "error", "accepted"):
            nearest = sorted(beside[run.model, run.path], key=lambda other: other.node != run.node)
            failing = next(iter(nearest), run)
        # A trial has no findings, so there each model's failures count as one fault.
        groups[str(run.change), (failing.finding_id or failing.model, run.accepted)].append((run, failing))
    order = [*Change, UNCOMPARED]
    return [
        Entry(change, [run for run, _ in group], [failing for _, failing in group if failing])
        for (change, _), group in sorted(groups.items(), key=lambda item: order.index(item[0][0]))
    ]
