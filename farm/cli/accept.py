"""`farm accept`."""

from pathlib import Path
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.output import print_json, say
from farm.errors import BadInput
from farm.findings import known
from farm.findings.triage import accept
from farm.job.known_file import add_to_file, read_file
from farm.plan import KnownFault
from farm.store.database import Connection
from farm.store.findings import FindingState, load_finding
from farm.store.migrate import open_database
from farm.text import counted


def run(
    findings: Annotated[
        list[int] | None,
        typer.Argument(parser=options.number, metavar="FINDING", help="As `farm findings` lists them."),
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is stored with the decision.")] = "",
    by: options.By = None,
    export: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also add them to this file of known faults. By itself, it adds every accepted finding.",
        ),
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The fault's report, for the file.")
    ] = None,
    runs: Annotated[
        list[int] | None,
        typer.Option(
            "--run",
            parser=options.number,
            metavar="RUN...",
            help="Add these runs to the file, for a fault with no finding, such as an engine's error.",
        ),
    ] = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    findings, runs = findings or [], runs or []
    if not export and (runs or upstream or not findings):
        raise BadInput(
            "name the findings to accept, or give `--export FILE`, which --run and --upstream need"
        )
    if export:
        options.check_writable(export)
        if export.exists():
            read_file(export)

    def work(connection: Connection) -> tuple[dict[int, int], list[KnownFault]]:
        new = [
            finding_id
            for finding_id in findings
            if not export or load_finding(connection, finding_id).state != FindingState.ACCEPTED
        ]
        if (new or runs) and not reason.strip():
            raise BadInput("say why with --reason TEXT")
        counts = accept(connection, new, by or options.user_name(), reason)
        faults = known.of_runs(connection, runs, reason, upstream)
        if export and (findings or not runs):
            faults += known.of_findings(connection, findings, upstream)
        if export and not faults:
            raise BadInput(
                "no finding is accepted, so there is nothing to export; `farm findings` lists them"
            )
        return counts, faults

    counts, faults = open_database(db).write(work)
    added = add_to_file(export, faults) if export else 0
    if as_json:
        accepted = [{"finding_id": finding_id, "series_count": count} for finding_id, count in counts.items()]
        print_json({"accepted": accepted, "file": export, "added": added})
        return
    for finding_id, count in counts.items():
        say(f"Accepted finding {finding_id}. The {count} series that failed with it may now show this fault.")
    if export:
        use = f"A job beside it excuses them with `known: {export.name}`."
        say(f"Added {counted(added, 'known fault')} to {export}. {use}")
