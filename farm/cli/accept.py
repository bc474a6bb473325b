"""`farm accept`."""

import argparse

from farm.cli import options
from farm.cli.output import say
from farm.store.findings import accept
from farm.store.migrate import open_database


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("finding", type=options.identifier, metavar="FINDING")
    options.add_signature(parser)


def run(args: argparse.Namespace) -> None:
    who = args.by or options.user_name()
    count = open_database(args.db).write(
        lambda connection: accept(connection, args.finding, who, args.reason)
    )
    say(f"Accepted finding {args.finding}. Its error is allowed in {count} series until it is fixed.")
