"""`farm findings`."""

from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import typer

from farm.cli import options
from farm.cli.output import print_json, print_table, say, verdict_cell
from farm.findings.triage import FindingSummary, list_findings
from farm.store.database import Connection, Database
from farm.store.findings import FindingState, Member, Scope, load_finding, members_of
from farm.store.migrate import open_database
from farm.store.stored_runs import load_run

#: The verdict whose colour each state takes.
_LOOKS = {"open": "regression", "accepted": "accepted", "fixed": "noise", "closed": "skipped"}


def run(
    finding_id: Annotated[
        int | None, typer.Argument(parser=options.number, metavar="FINDING", help="Show this one in full.")
    ] = None,
    ended_too: Annotated[bool, typer.Option("--all", help="List fixed and closed findings too.")] = False,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    if finding_id is not None:
        _show(finding_id, open_database(db), as_json=as_json)
        return
    found = open_database(db).read(partial(list_findings, ended_too=ended_too))
    if as_json:
        print_json(found)
        return
    if not found:
        say("There are no findings." if ended_too else "No finding is open or accepted.")
        return
    print_table(
        ["finding", "state", "blames", "rerun", "series", "last seen", "run", "what"], map(_row, found)
    )
    for finding_id in (finding.finding_id for finding in found if finding.abandoned):
        _say_abandoned(finding_id)


def _show(finding_id: int, database: Database, *, as_json: bool) -> None:
    def read(connection: Connection) -> tuple[FindingSummary, list[dict[str, Any]]]:
        load_finding(connection, finding_id)
        [finding] = [f for f in list_findings(connection, ended_too=True) if f.finding_id == finding_id]
        return finding, [_series(connection, member) for member in members_of(connection, finding_id)]

    finding, series = database.read(read)
    if as_json:
        print_json(asdict(finding) | {"series": series})
        return
    say(f"Finding {finding_id}: {finding.title}", "bold")
    facts = {
        "state": verdict_cell(_LOOKS[finding.state], finding.state),
        "blames": _blamed(finding),
        "when run again": finding.reproducibility,
        "opened": finding.opened_at,
        "last seen": finding.last_seen_at,
        "fixed": finding.fixed_at,
        "accepted": finding.accepted_by and f"by {finding.accepted_by}: {finding.accepted_reason}",
        "closed": finding.closed_by and f"by {finding.closed_by}: {finding.closed_reason}",
    }
    print_table(None, ((name, value) for name, value in facts.items() if value))
    say("\nWhere it has shown", "bold")
    print_table(
        ["model", "target", "path", "call", "hardware", "version", "now", "first run", "latest run"],
        (each.values() for each in series),
    )
    if finding.state == FindingState.OPEN:
        say(f"\nTo find the release: farm bisect {finding_id}")
        say(f"To find the module: farm explain {finding.run_id}")
        say(f"To allow it: farm accept {finding_id} --reason TEXT")
    if finding.abandoned:
        _say_abandoned(finding_id)


def _series(connection: Connection, member: Member) -> dict[str, Any]:
    latest = load_run(connection, member.run_id)
    keys = ("model", "target", "path", "call", "hardware", "engine_version")
    where = {key: getattr(latest, key) for key in keys}
    return where | {"state": member.state, "first_run_id": member.first_run_id, "run_id": member.run_id}


def _say_abandoned(finding_id: int) -> None:
    say(
        f"\nFinding {finding_id}: no job still runs all the settings and prompts that failed, so no "
        f"sweep can show it to be fixed. Run them again, or retire it: "
        f"farm close {finding_id} --reason TEXT"
    )


def _blamed(finding: FindingSummary) -> str:
    return finding.culprit if finding.scope == Scope.SOFTWARE else f"{finding.scope} {finding.culprit}"


def _row(finding: FindingSummary) -> list[object]:
    signatures: dict[str, str] = {
        FindingState.ACCEPTED: f" [{finding.accepted_by}: {finding.accepted_reason}]",
        FindingState.CLOSED: f" [{finding.closed_by}: {finding.closed_reason}]",
    }
    return [
        finding.finding_id,
        verdict_cell(_LOOKS[finding.state], finding.state),
        _blamed(finding),
        finding.reproducibility,
        finding.series_count,
        finding.last_seen_at,
        finding.run_id,
        finding.title + signatures.get(finding.state, ""),
    ]
