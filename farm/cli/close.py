"""`farm close`."""

import argparse

from farm.cli import options
from farm.cli.output import say
from farm.findings.triage import close
from farm.store.migrate import open_database


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("finding", type=options.identifier, metavar="FINDING")
    options.add_signature(parser)


def run(args: argparse.Namespace) -> None:
    who = args.by or options.user_name()
    open_database(args.db).write(lambda connection: close(connection, args.finding, who, args.reason))
    say(f"Closed finding {args.finding}. If its fault shows again, that is a regression, and it reopens.")
