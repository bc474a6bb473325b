"""`farm report`."""

import argparse
import sys
from pathlib import Path

from farm.cli import options
from farm.cli.output import size
from farm.errors import BadInput
from farm.store.migrate import open_database
from farm.text import printable


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sweep",
        nargs="?",
        type=options.identifier,
        metavar="SWEEP",
        help="report on this sweep and the history of its runs (default: every job)",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as report.html")


def run(args: argparse.Namespace) -> None:
    from farm.report import render
    from farm.report.files import write_page

    options.check_writable(args.out)
    database = open_database(args.db)
    if database.file and args.out.exists() and args.out.samefile(database.file):
        raise BadInput(f"{args.out} is the database itself; name another file, such as report.html")
    page = render(database, args.sweep).encode()
    write_page(args.out, page)
    print(f"Wrote {printable(str(args.out))} ({size(len(page))}).", file=sys.stderr)
