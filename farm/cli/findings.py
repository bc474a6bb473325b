"""`farm findings`."""

from functools import partial
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.output import print_json, print_table, say, verdict_cell
from farm.findings.triage import FindingSummary, list_findings
from farm.store.findings import FindingState, Scope
from farm.store.migrate import open_database

#: The verdict whose colour each state takes.
_LOOKS = {"open": "regression", "accepted": "accepted", "fixed": "noise", "closed": "skipped"}


def run(
    ended_too: Annotated[bool, typer.Option("--all", help="List fixed and closed findings too.")] = False,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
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
        say(
            f"\nFinding {finding_id}: no job still runs all the settings and prompts that failed, so no "
            f"sweep can show it to be fixed. Run them again, or retire it: "
            f"farm close {finding_id} --reason TEXT"
        )


def _row(finding: FindingSummary) -> list[object]:
    signatures: dict[str, str] = {
        FindingState.ACCEPTED: f" [{finding.accepted_by}: {finding.accepted_reason}]",
        FindingState.CLOSED: f" [{finding.closed_by}: {finding.closed_reason}]",
    }
    return [
        finding.finding_id,
        verdict_cell(_LOOKS[finding.state], finding.state),
        finding.culprit if finding.scope == Scope.SOFTWARE else f"{finding.scope} {finding.culprit}",
        finding.reproducibility,
        finding.series_count,
        finding.last_seen_at,
        finding.run_id,
        finding.title + signatures.get(finding.state, ""),
    ]
