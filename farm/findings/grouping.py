"""Which finding a regression belongs to. A finding is one fault, so another pattern of error is another."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from farm.findings.blame import Blame
from farm.store import findings as store
from farm.store.findings import Member, MemberState, Scope
from farm.store.stored_runs import Run, RunState, sweep_runs
from farm.store.sweep_history import History
from farm.verdict.decide import Decision
from farm.verdict.faults import same_fault, similar
from farm.verdict.gaps import Fault
from farm.verdict.rules.symptoms import Kind
from farm_workers.paths import PATH_TABLE

#: How many of a finding's runs on other models a regression is compared with.
_EXAMPLES = 8


class Grouping:
    """Looks for a regression's fault among the findings, including those opened earlier in the same sweep."""

    def __init__(self, history: History, decisions: Mapping[int, Decision]) -> None:
        self._history, self._decisions = history, decisions
        self._sweep_runs = lru_cache(16)(lambda sweep_id: sweep_runs(history.connection, sweep_id))
        self.fault = lru_cache(256)(self._fault)
        #: By finding and series, the run of this sweep that shows it.
        self.tonight: dict[tuple[int, int | None], Run] = {}

    def in_series(self, run: Run, states: Collection[MemberState], skip: int | None = None) -> int | None:
        """A finding that the run's own series has shown in this same way, other than `skip`."""
        history = self._history
        members = store.members_in(history.connection, run.series_id)
        asked = [member for member in members if member.state in states and member.finding_id != skip]
        # The same bits are the same fault, even if another yardstick describes it in other words.
        for member in asked:
            if run.logits_hash and run.logits_hash == history.run(member.run_id).logits_hash:
                return member.finding_id
        for member in asked:
            if self._fails(history.run(member.first_run_id)):
                shown = history.on_prompts_of(run, self._as_shown(member))
                if same_fault(shown, self.fault(run.id), history.rate):
                    return member.finding_id
        return None

    def _as_shown(self, member: Member) -> Fault:
        """As it first showed, and on any other prompts as it last did."""
        first, last = self.fault(member.first_run_id), self._history.run(member.run_id)
        if not self._fails(last):
            return first
        latest = self.fault(last.id)
        later = latest.prompts - first.errors.keys()
        return replace(first, errors={**latest.errors, **first.errors}, prompts=first.prompts | later)

    def elsewhere(self, run: Run, blame: Blame, skip: int | None) -> int | None:
        history, fault = self._history, self.fault(run.id)
        on_model = store.members_on(history.connection, run.weights_id)
        # The run was already compared with its own series' findings, and matched none of them.
        ruled_out = {skip, *(m.finding_id for m in on_model if m.series_id == run.series_id and _stands(m))}

        others = sorted((m for m in on_model if m.series_id != run.series_id), key=lambda m: not _stands(m))
        for member, other in self._examples(others, ruled_out):
            if other.engine == run.engine and self._same_on_one_model(run, other):
                return member.finding_id

        # A missed budget joins only a finding about the budget of the same model and target.
        if fault.symptom.kind == Kind.BUDGET:
            costs = (e for e in self._examples(on_model, ruled_out) if e[1].target == run.target)
            return next(
                (m.finding_id for m, o in costs if self.fault(o.id).symptom.kind == Kind.BUDGET), None
            )

        # One fault gives one pattern of errors on one model. So rule out a finding if it has a comparable run
        # on this model, since that run did not match above.
        for member, other in self._examples(on_model, ruled_out):
            if (
                blame.scope != Scope.NODE
                and _stands(member)
                and history.grade(other.id) == history.grade(run.id)
            ):
                ruled_out.add(member.finding_id)

        tried: dict[int, int] = {}
        for member, other in self._examples(store.standing_members(history.connection), ruled_out):
            if tried.get(member.finding_id, 0) < _EXAMPLES and self._same_culprit(run, blame, other, member):
                tried[member.finding_id] = tried.get(member.finding_id, 0) + 1
                if similar(self.fault(other.id), fault, history.rate):
                    return member.finding_id
        return None

    def _examples(
        self, members: Iterable[Member], ruled_out: set[int | None]
    ) -> Iterator[tuple[Member, Run]]:
        for member in members:
            run = self.tonight.get((member.finding_id, member.series_id)) or self._history.run(member.run_id)
            if member.finding_id not in ruled_out and self._fails(run):
                yield member, run

    def _same_on_one_model(self, run: Run, other: Run) -> bool:
        if run.state != RunState.SCORED:
            return other.state == run.state and other.software_id == run.software_id
        return same_fault(self.fault(other.id), self.fault(run.id), self._history.rate)

    def _same_culprit(self, run: Run, blame: Blame, other: Run, member: Member) -> bool:
        if blame.scope == Scope.NODE or other.engine == run.engine:
            finding = store.load_finding(self._history.connection, member.finding_id)
        else:
            return False
        if blame.scope != finding.scope or (
            blame.scope != Scope.SOFTWARE and blame.culprit != finding.culprit
        ):
            return False
        if blame.scope == Scope.NODE:
            return True
        return (
            (blame.scope == Scope.HARDWARE or other.software_id == run.software_id)
            and _options(other) == _options(run)
            and self._same_paths(run, other)
        )

    def _same_paths(self, run: Run, other: Run) -> bool:
        """A fault that spares a path on one model is not the fault that breaks that path on another."""
        if run.state != RunState.SCORED:
            return run.path == other.path
        if run.path == other.path and run.call != other.call:
            return False
        mine, theirs = self._paths(run), self._paths(other)
        # Leave out paths that score half of each prompt, since they may end before the fault begins.
        shared = [path for path in mine.keys() & theirs.keys() if not PATH_TABLE[path].first_half_of]
        # Runs on different paths match only if the other model did not fail on this run's path, and some path
        # fails on both models.
        if run.path != other.path and (theirs.get(run.path) or not any(mine[path] for path in shared)):
            return False
        return all(mine[path] == theirs[path] for path in shared)

    def _paths(self, run: Run) -> dict[str, bool]:
        """Whether each path with logits failed, for the run's model, target and node in its sweep."""
        place = (run.model, run.target, run.node)
        return {
            other.path: self._fails(other)
            for other in self._sweep_runs(run.sweep_id)
            if (other.model, other.target, other.node) == place and other.rms_error is not None
            if run.rms_error is not None
        }

    def _fails(self, run: Run) -> bool:
        return bool(self._decisions.get(run.id, run).symptoms)

    def _fault(self, run_id: int) -> Fault:
        return self._history.fault(self._history.run(run_id), self._decisions.get(run_id))


def _stands(member: Member) -> bool:
    return member.state != MemberState.CLEARED


def _options(run: Run) -> dict[str, object]:
    """A fault in the maths is the same fault at any precision and thread count, so those are left out."""
    return {key: value for key, value in (run.settings or {}).items() if "." in key}
