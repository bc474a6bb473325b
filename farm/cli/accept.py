"""`farm accept`."""

import argparse

from farm.cli import options
from farm.cli.output import say
from farm.findings.triage import accept
from farm.store.migrate import open_database


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("findings", nargs="+", type=options.identifier, metavar="FINDING")
    options.add_signature(parser)


def run(args: argparse.Namespace) -> None:
    who = args.by or options.user_name()
    counts = open_database(args.db).write(lambda c: accept(c, args.findings, who, args.reason))
    for finding_id, count in counts.items():
        say(f"Accepted finding {finding_id}. The {count} series that failed with it may now show this fault.")
