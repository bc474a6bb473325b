"""`farm accept`."""

import argparse
from pathlib import Path

from farm.cli import options
from farm.cli.output import counted, say
from farm.errors import BadInput
from farm.findings import known
from farm.findings.triage import accept
from farm.job.known_file import add_to_file, read_file
from farm.plan import KnownFault
from farm.store.database import Connection
from farm.store.findings import FindingState, load_finding
from farm.store.migrate import open_database


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("findings", nargs="*", type=options.identifier, metavar="FINDING")
    options.add_signature(parser, required=False)
    export = "also add them to this file of known faults; with no FINDING or RUN, add every accepted finding"
    parser.add_argument("--export", type=Path, metavar="FILE", help=export)
    parser.add_argument("--upstream", metavar="URL", help="the fault's report, for the file")
    runs = "add these runs to the file, for a fault that has no finding: an engine's error, or a trial's"
    parser.add_argument("--run", nargs="+", default=[], type=options.identifier, metavar="RUN", help=runs)


def run(args: argparse.Namespace) -> None:
    if not args.export and (args.run or args.upstream or not args.findings):
        raise BadInput(
            "name the findings to accept, or give `--export FILE`, which --run and --upstream need"
        )
    if args.export:
        options.check_writable(args.export)
        if args.export.exists():
            read_file(args.export)

    def work(connection: Connection) -> tuple[dict[int, int], list[KnownFault]]:
        new = [
            finding_id
            for finding_id in args.findings
            if not args.export or load_finding(connection, finding_id).state != FindingState.ACCEPTED
        ]
        if (new or args.run) and not args.reason:
            raise BadInput("say why with --reason TEXT")
        counts = accept(connection, new, args.by or options.user_name(), args.reason)
        faults = known.of_runs(connection, args.run, args.reason, args.upstream)
        if args.export and (args.findings or not args.run):
            faults += known.of_findings(connection, args.findings, args.upstream)
        if args.export and not faults:
            raise BadInput(
                "no finding is accepted, so there is nothing to export; `farm findings` lists them"
            )
        return counts, faults

    counts, faults = open_database(args.db).write(work)
    for finding_id, count in counts.items():
        say(f"Accepted finding {finding_id}. The {count} series that failed with it may now show this fault.")
    if args.export:
        added = counted(add_to_file(args.export, faults), "known fault")
        say(f"Added {added} to {args.export}. A job beside it excuses them with `known: {args.export.name}`.")
