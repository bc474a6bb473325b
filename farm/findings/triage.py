"""What a person does with findings: lists them, accepts them, and closes them by hand."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime

from farm.errors import BadInput
from farm.store import findings as store
from farm.store.columns import now
from farm.store.database import Connection, exclusive
from farm.store.findings import STANDING, EventKind, Finding, FindingState, Member, MemberState
from farm.store.judgements import failed_in
from farm.store.stored_runs import Run, RunState, load_run, load_runs, prompts_of, sweep_runs


@dataclass(frozen=True)
class FindingSummary:
    """A line of `farm findings`."""

    finding_id: int
    state: str
    title: str
    engine: str
    scope: str
    culprit: str
    reproducibility: str | None
    series_count: int
    run_id: int
    accepted_by: str | None
    accepted_reason: str | None
    opened_at: datetime
    last_seen_at: datetime
    fixed_at: datetime | None
    accepted_at: datetime | None
    closed_at: datetime | None
    closed_by: str | None
    closed_reason: str | None
    #: No job runs the settings and prompts that failed, so no sweep can show it to be fixed.
    abandoned: bool
    #: The calls that show it, on paths of several.
    calls: tuple[str, ...]


def list_findings(connection: Connection, *, ended_too: bool) -> list[FindingSummary]:
    """Open ones first, then the newest first."""
    found = store.findings_in(connection, *(FindingState if ended_too else STANDING))
    latest: dict[tuple[int, str], list[Run]] = defaultdict(list)
    for sweep_id in store.last_night_of_each_job(connection) if found else ():
        for run in sweep_runs(connection, sweep_id, calls=True):
            latest[run.weights_id, run.path].append(run)

    def summary(finding: Finding) -> FindingSummary:
        members = store.members_of(connection, finding.id)
        live = [member for member in members if member.state != MemberState.CLEARED]
        names = {field.name for field in fields(FindingSummary)}
        shown = load_runs(connection, [member.run_id for member in members]).values()
        return FindingSummary(
            finding_id=finding.id,
            series_count=len(members),
            run_id=max(run.call_of or run.id for run in shown),
            calls=tuple(dict.fromkeys(run.call for run in shown if run.call)),
            abandoned=bool(live) and not any(_is_still_run(connection, member, latest) for member in live),
            **{name: value for name, value in vars(finding).items() if name in names},
        )

    return [summary(f) for f in sorted(found, key=lambda f: (f.state != FindingState.OPEN, -f.id))]


def _is_still_run(
    connection: Connection, member: Member, latest: Mapping[tuple[int, str], list[Run]]
) -> bool:
    """`latest` has the runs of each job's last night, by weights and path."""
    failed = load_run(connection, member.run_id)
    prompts = failed_in(connection, [run.id for run in store.sightings(connection, member)])
    for run in latest.get((failed.weights_id, failed.path), ()):
        # A run that ended in an error may not have got as far as its series.
        if run.state == RunState.ERROR and (run.job, run.target) == (failed.job, failed.target):
            return True
        scored = {prompt.prompt_id for prompt in prompts_of(connection, run.id)}
        if run.series_id == member.series_id and (
            not scored or prompts <= scored or run.finding_id == member.finding_id
        ):
            return True
    return False


def accept(connection: Connection, finding_ids: Sequence[int], who: str, reason: str) -> dict[int, int]:
    """Allow what each finding's series now show. Returns how many series that is, by finding.

    If one of the findings cannot be accepted, none is.
    """
    exclusive(connection)
    counts = {}
    for finding_id in dict.fromkeys(finding_ids):
        state = store.load_finding(connection, finding_id).state
        if state != FindingState.OPEN:
            raise BadInput(f"finding {finding_id} is {state} already; only an open one can be accepted")
        failing = [m for m in store.members_of(connection, finding_id) if m.state == MemberState.FAILING]
        for member in failing:
            store.save_member(connection, replace(member, state=MemberState.ALLOWED))
        sign_acceptance(connection, finding_id, who, reason)
        counts[finding_id] = len(failing)
    return counts


def sign_acceptance(connection: Connection, finding_id: int, who: str, reason: str) -> None:
    signed = {"accepted_at": now(), "accepted_by": who, "accepted_reason": reason}
    store.update_finding(connection, finding_id, state=FindingState.ACCEPTED, **signed)
    store.add_event(connection, finding_id, EventKind.ACCEPTED, who=who, note=reason)


def close(connection: Connection, finding_id: int, who: str, reason: str) -> None:
    """Retire a finding. That allows nothing: if its fault shows again, it is reopened."""
    exclusive(connection)
    state = store.load_finding(connection, finding_id).state
    if state not in STANDING:
        raise BadInput(f"finding {finding_id} is {state} already; only an open or accepted one can be closed")
    for member in store.members_of(connection, finding_id):
        store.save_member(connection, replace(member, state=MemberState.CLEARED))
    signed = {"closed_at": now(), "closed_by": who, "closed_reason": reason}
    store.update_finding(connection, finding_id, state=FindingState.CLOSED, **signed)
    store.add_event(connection, finding_id, EventKind.CLOSED, who=who, note=reason)
