"""What a sweep does to the findings: its regressions are filed, and its passes close what is fixed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from farm.findings.blame import Blame
from farm.findings.grouping import Grouping
from farm.findings.triage import sign_acceptance
from farm.store import findings as store
from farm.store.baselines import version_key
from farm.store.columns import now
from farm.store.findings import EventKind, FindingState, Member, MemberState, Reproducibility, Scope
from farm.store.judgements import failed_in
from farm.store.stored_runs import Run, RunState
from farm.store.sweep_history import History
from farm.verdict.decide import Decision
from farm.verdict.rules.symptoms import Kind
from farm.verdict.rules.yardstick import Basis

#: When a run is judged again, an error that has changed by more than this factor is another finding.
_SAME_SIZE = 3.0


class Ledger:
    """Works inside the transaction that records the sweep."""

    def __init__(self, history: History, decisions: dict[int, Decision]) -> None:
        self._history, self._connection, self._decisions = history, history.connection, decisions
        self._grouping = Grouping(history, decisions)
        self._touched: set[int] = set()

    def file(self, runs: Sequence[Run], blames: Mapping[int, Blame]) -> dict[int, int]:
        """By run, the finding that it shows. Those that have one go first, so that others can join them."""
        filed: dict[int, int] = {}
        failing = [run for run in runs if self._decisions[run.id].symptoms]
        for run in [run for run in failing if self._decisions[run.id].known]:
            failing.remove(run)
            self._excuse(run)
        for known_only in (True, False):
            for run in (run for run in failing if run.id not in filed):
                blame = blames[run.id]
                if finding_id := self._known(run, blame) or (None if known_only else self._other(run, blame)):
                    filed[run.id] = finding_id
                    self._grouping.tonight[finding_id, run.series_id] = run
        return filed

    def close(self, runs: Sequence[Run], filed: Mapping[int, int]) -> None:
        """Call it once the sweep's judgements are stored, since a member follows from those."""
        standing = defaultdict(list)
        for member in store.standing_members(self._connection):
            standing[member.series_id].append(member)
        passes = defaultdict(list)
        for run in runs:
            if self._decisions[run.id].closes:
                passes[run.series_id].append(run)
        moved = {(run.finding_id, run.series_id) for run in runs if run.finding_id != filed.get(run.id)}
        for member in (member for members in standing.values() for member in members):
            if member.series_id in passes or (member.finding_id, member.series_id) in moved:
                self._review(member, passes[member.series_id])
        for finding_id in sorted(self._touched):
            self._settle(finding_id)

    def _excuse(self, run: Run) -> None:
        """A known fault opens no finding. One that was open before the job listed it is accepted."""
        finding_id = self._grouping.in_series(run, [MemberState.FAILING])
        member = self._member(run, finding_id) if finding_id and not run.verdict else None
        if member and (fault := self._decisions[run.id].known):
            last = max(member.last_sweep_id, run.sweep_id)
            store.save_member(self._connection, replace(member, state=MemberState.LISTED, last_sweep_id=last))
            members = store.members_of(self._connection, member.finding_id)
            if all(other.state != MemberState.FAILING for other in members):
                sign_acceptance(self._connection, member.finding_id, f"the job {run.job}", fault.reason)

    def _known(self, run: Run, blame: Blame) -> int | None:
        decision = self._decisions[run.id]
        if decision.allowed_by:
            self._seen(run, decision.allowed_by)
            return decision.allowed_by
        if run.finding_id and self._unchanged(run, decision):
            return run.finding_id
        # Accepted members are left out: the verdict already found that none of them covers this run.
        states = (MemberState.FAILING, MemberState.LISTED, MemberState.CLEARED)
        finding_id = self._grouping.in_series(run, states, skip=run.finding_id)
        return finding_id and self._join(run, finding_id, blame)

    def _unchanged(self, run: Run, decision: Decision) -> bool:
        """Whether a run that is judged again still shows what it was filed for."""
        members = store.members_in(self._connection, run.series_id)
        if any(m.finding_id == run.finding_id and m.state == MemberState.ALLOWED for m in members):
            return True
        before, after = run.symptoms[0], decision.symptoms[0]
        change = (after.ratio or 1) / (before.ratio or 1)
        return before.kind.general == after.kind.general and 1 / _SAME_SIZE < change < _SAME_SIZE

    def _other(self, run: Run, blame: Blame) -> int:
        if finding_id := self._grouping.elsewhere(run, blame, skip=run.finding_id):
            return self._join(run, finding_id, blame)
        decision = self._decisions[run.id]
        # A second fault may be described in the same words as the first, so say that this one differs.
        members = store.members_in(self._connection, run.series_id)
        standing = (m for m in members if m.state != MemberState.CLEARED and m.finding_id != run.finding_id)
        if (other := next(standing, None)) and run.state == RunState.SCORED:
            remark = f"unlike finding {other.finding_id}, so that fault has changed or there is a second one"
            if accepted := self._grouping.in_series(run, [MemberState.ALLOWED], skip=run.finding_id):
                remark = f"this looks like finding {accepted}, but accepting that did not cover this run"
            decision = self._decisions[run.id] = replace(decision, reason=f"{decision.reason}; {remark}")
        title = f"{run.model}, {run.way}: {decision.reason}"
        return self._join(
            run, store.open_finding(self._connection, run, title, blame.scope, blame.culprit), blame
        )

    def _join(self, run: Run, finding_id: int, blame: Blame) -> int:
        member = self._member(run, finding_id)
        # An older sweep that is resumed or judged again must not change the member's present state.
        if member and member.last_sweep_id > run.sweep_id:
            return finding_id
        if member is None or member.state in (MemberState.LISTED, MemberState.CLEARED):
            assert run.series_id is not None, "a run that shows a fault has a series"
            first = (run.id, self._history.order(run))
            member = Member(finding_id, run.series_id, MemberState.FAILING, *first, run.id, run.sweep_id)
        store.save_member(self._connection, replace(member, run_id=run.id, last_sweep_id=run.sweep_id))
        finding = store.load_finding(self._connection, finding_id)
        keep = finding.reproducibility == Reproducibility.FLAKY or blame.reproducibility is None
        store.update_finding(
            self._connection,
            finding_id,
            last_seen_at=max(run.started_at, finding.last_seen_at),
            reproducibility=finding.reproducibility if keep else blame.reproducibility,
        )
        self._touched.add(finding_id)
        return finding_id

    def _seen(self, run: Run, finding_id: int) -> None:
        member = self._member(run, finding_id) or self._member(
            self._history.run(run.call_of or run.id), finding_id
        )
        if member and member.state == MemberState.ALLOWED and member.last_sweep_id < run.sweep_id:
            store.save_member(self._connection, replace(member, last_sweep_id=run.sweep_id))
            store.update_finding(self._connection, finding_id, last_seen_at=run.started_at)

    def _member(self, run: Run, finding_id: int) -> Member | None:
        members = store.members_in(self._connection, run.series_id)
        return next((member for member in members if member.finding_id == finding_id), None)

    def _review(self, member: Member, passes: Sequence[Run]) -> None:
        seen = store.sightings(self._connection, member)
        if not seen or any(self._clears(run, member, seen) for run in passes):
            last = max(member.last_sweep_id, self._history.sweep.id) if seen else 0
            store.save_member(
                self._connection, replace(member, state=MemberState.CLEARED, last_sweep_id=last)
            )
            self._touched.add(member.finding_id)
            return
        # Judging again may have cleared the runs that the member names.
        ids = [run.id for run in seen]
        first_run_id = member.first_run_id if member.first_run_id in ids else ids[0]
        run_id = member.run_id if member.run_id in ids else ids[-1]
        store.save_member(self._connection, replace(member, first_run_id=first_run_id, run_id=run_id))

    def _clears(self, run: Run, member: Member, seen: Sequence[Run]) -> bool:
        """Whether a pass shows a fix. It must follow every failure, and cover every prompt that failed."""
        history, latest = self._history, seen[-1]
        if any(o.sweep_id >= run.sweep_id or history.order(o) >= history.order(run) for o in seen):
            return False
        if (
            store.load_finding(self._connection, member.finding_id).scope == Scope.NODE
            and run.node != latest.node
        ):
            return False
        if not failed_in(self._connection, [other.id for other in seen]) <= history.prompt_ids(run):
            return False
        if any((other.job, other.target) == (run.job, run.target) for other in seen):
            return True
        return self._clears_for_another_target(run, member, seen)

    def _clears_for_another_target(self, run: Run, member: Member, seen: Sequence[Run]) -> bool:
        """Whether a pass shows a fix although its job or target is not one that failed."""
        # Another target has its own budget or none, so its pass cannot clear a missed budget.
        if any(other.symptoms[0].kind == Kind.BUDGET for other in seen):
            return False
        # An unverified baseline may have the very fault that only `against` could show.
        if not self._decisions[run.id].verified and any(o.compared_with == Basis.AGAINST for o in seen):
            return False
        if any(other.software_id == run.software_id for other in seen):
            return True
        # A target that is pinned to an older release, or that passed all along, does not show a fix.
        own = (b for b in self._history.baselines(run) if b.software_id == run.software_id)
        newer = version_key(run.engine_version) >= version_key(seen[-1].engine_version)
        return newer and all(baseline.first_order > member.first_order for baseline in own)

    def _settle(self, finding_id: int) -> None:
        """A finding's state follows from those of its series."""
        connection, sweep_id = self._connection, self._history.sweep.id
        states = {member.state for member in store.members_of(connection, finding_id)}
        before = store.load_finding(connection, finding_id).state
        if MemberState.FAILING in states:
            if before != FindingState.OPEN:
                ended = dict.fromkeys(("fixed_at", "closed_at", "closed_by", "closed_reason"))
                store.update_finding(connection, finding_id, state=FindingState.OPEN, **ended)
                store.add_event(connection, finding_id, EventKind.REOPENED, sweep_id=sweep_id)
        elif states - {MemberState.CLEARED}:
            store.update_finding(connection, finding_id, state=FindingState.ACCEPTED)
        elif before in store.STANDING:
            store.update_finding(connection, finding_id, state=FindingState.FIXED, fixed_at=now())
            store.add_event(connection, finding_id, EventKind.FIXED, sweep_id=sweep_id)
