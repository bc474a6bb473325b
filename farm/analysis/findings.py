"""Gathers regressions into findings, one for each cause, and closes those that are fixed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import select

from farm.analysis.allowances import same_pattern
from farm.analysis.assessment import Assessment
from farm.analysis.blame import Blame
from farm.analysis.history import History
from farm.hashing import content_hash
from farm.store import findings as store
from farm.store.columns import now
from farm.store.findings import Member
from farm.store.records import Run, load_run
from farm.store.rows import insert_missing, insert_one
from farm.store.schema import finding_records, finding_series, series
from farm.verdict.words import SOUND
from farm_workers.interface import AUDIT_PATHS

#: On different architectures, symptoms of one kind and within this factor in size are taken as one fault.
_SIMILAR_RATIO = 10.0
#: How many of a finding's runs a newcomer is compared with.
_EXAMPLES = 8


@dataclass(frozen=True)
class Ledger:
    """Keeps the findings for one sweep, inside the transaction that records it."""

    history: History
    order: int
    assessments: Mapping[int, Assessment]

    def file(self, run: Run, blame: Blame) -> int:
        """The finding that a regression belongs to, opened or reopened if need be."""
        connection = self.history.connection
        finding_id = self._known(run) or self._related(run, blame) or self._open(run, blame)
        finding = store.load_finding(connection, finding_id)
        key = {"finding_id": finding_id, "series_id": run.series_id}
        shown = {"run_id": run.id, "last_order": self.order, "state": "failing"}
        insert_missing(connection, finding_series, [key | shown | {"first_order": self.order}])
        member = next(m for m in store.members_in(connection, run.series_id) if m.finding_id == finding_id)
        if member.last_order > self.order:
            # An old sweep judged again says nothing about today.
            return finding_id
        relapse = {"first_order": self.order} if member.state == "cleared" else {}
        store.update_member(connection, member, **shown, **relapse)
        reproducibility = "flaky" if finding.reproducibility == "flaky" else blame.reproducibility
        values = {
            "last_seen_at": run.started_at,
            "reproducibility": reproducibility or finding.reproducibility,
        }
        if finding.state != "open":
            values |= {"state": "open", "fixed_at": None}
            store.add_event(connection, finding_id, "reopened", sweep_id=run.sweep_id)
        store.update_finding(connection, finding_id, **values)
        return finding_id

    def still_allowed(self, run: Run, finding_id: int) -> None:
        for member in store.members_in(self.history.connection, run.series_id):
            if member.finding_id == finding_id and member.last_order <= self.order:
                store.update_member(self.history.connection, member, last_order=self.order)
                store.update_finding(self.history.connection, finding_id, last_seen_at=run.started_at)

    def close_fixed(self, runs: Iterable[Run], shown: set[tuple[int, int | None]]) -> None:
        """`shown` has each finding and series that this sweep saw again."""
        connection = self.history.connection
        live: dict[int | None, list[Member]] = {}
        for member in store.members(
            connection, finding_records.c.state != "fixed", finding_series.c.state != "cleared"
        ):
            if (member.finding_id, member.series_id) not in shown and member.last_order <= self.order:
                live.setdefault(member.series_id, []).append(member)
        touched = set()
        for run in runs:
            assessment = self.assessments[run.id]
            if assessment.verdict in SOUND and assessment.allowed_by is None:
                for member in live.get(run.series_id, ()):
                    if self._clears(run, member):
                        store.update_member(connection, member, state="cleared", last_order=self.order)
                        touched.add(member.finding_id)
        for finding_id in sorted(touched):
            states = {m.state for m in store.members(connection, finding_series.c.finding_id == finding_id)}
            if states == {"cleared"}:
                store.update_finding(connection, finding_id, state="fixed", fixed_at=now())
                store.add_event(connection, finding_id, "fixed", sweep_id=self.history.sweep.id)

    def _clears(self, run: Run, member: Member) -> bool:
        failing = load_run(self.history.connection, member.run_id)
        finding = store.load_finding(self.history.connection, member.finding_id)
        if finding.scope == "node" and run.node != failing.node:
            return False
        if (
            not self.history.errors(failing.id).keys() & self.history.errors(run.id).keys()
            and run.job != failing.job
        ):
            return False
        if run.job == failing.job or run.software_id == failing.software_id:
            return True
        # Another job that has always passed on its own pinned version is no news of a fix.
        own = (b for b in self.history.baselines(run) if b.software_id == run.software_id)
        return all(baseline.first_order > member.first_order for baseline in own)

    def _known(self, run: Run) -> int | None:
        """A finding that this series has shown before."""
        earlier = [
            (member, load_run(self.history.connection, member.run_id))
            for member in store.members_in(self.history.connection, run.series_id)
            # An allowance has been tried already, and did not cover this run.
            if member.state != "allowed"
        ]
        for member, example in earlier:
            if same_pattern(self.history, run, example):
                return member.finding_id
        for member, example in earlier:
            same_place = (example.software_id, example.target) == (run.software_id, run.target)
            if member.state == "failing" and same_place:
                return member.finding_id
        return None

    def _related(self, run: Run, blame: Blame) -> int | None:
        """An open finding from another path, node, version or model."""
        connection = self.history.connection
        is_open = finding_records.c.state == "open"
        same_weights = finding_series.c.series_id.in_(
            select(series.c.id).filter_by(weights_id=run.weights_id)
        )
        same_key = finding_records.c.cause_key == _cause_key(run, blame)
        for member in store.members(connection, is_open, same_key, same_weights):
            # Two targets that differ only in their search paths share a series, but not their faults.
            if blame.scope == "node" or load_run(connection, member.run_id).target == run.target:
                return member.finding_id
        for member in store.members(
            connection, is_open, same_weights, finding_records.c.engine == run.engine
        )[:_EXAMPLES]:
            if same_pattern(self.history, run, load_run(connection, member.run_id)):
                return member.finding_id
        for member in store.members(connection, is_open, same_key, ~same_weights):
            if blame.scope != "software" or self._same_fault(run, load_run(connection, member.run_id)):
                return member.finding_id
        return None

    def _same_fault(self, run: Run, other: Run) -> bool:
        if run.architecture == other.architecture:
            return True
        mine = self.assessments[run.id].symptom
        theirs = self.assessments[other.id].symptom if other.id in self.assessments else None
        kind, ratio = (theirs.kind, theirs.ratio) if theirs else (None, None)
        if theirs is None and other.symptoms:
            kind, ratio = other.symptoms[0]["kind"], other.symptoms[0]["ratio"]
        if mine is None or mine.kind != kind or run.path != other.path:
            return False
        return not (mine.ratio and ratio) or 1 / _SIMILAR_RATIO < mine.ratio / ratio < _SIMILAR_RATIO

    def _open(self, run: Run, blame: Blame) -> int:
        finding_id = insert_one(
            self.history.connection,
            finding_records,
            state="open",
            cause_key=_cause_key(run, blame),
            title=f"{run.model}, {run.path}: {self.assessments[run.id].reason}",
            engine=run.engine,
            scope=blame.scope,
            culprit=blame.culprit,
            opened_at=now(),
            last_seen_at=run.started_at,
        )
        store.add_event(self.history.connection, finding_id, "opened", sweep_id=run.sweep_id)
        return finding_id


def _cause_key(run: Run, blame: Blame) -> str:
    if blame.scope == "node":
        return content_hash(["node", blame.culprit])
    # A fault in the maths is the same fault at any precision and thread count.
    settings = {key: value for key, value in (run.settings or {}).items() if "." in key}
    # A sampler and a tokenizer are other code than the maths, and than each other.
    audit = [run.path] if run.path in AUDIT_PATHS else []
    return content_hash([blame.scope, blame.culprit, run.engine, settings, *audit])
