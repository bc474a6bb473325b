"""Builds ARM, Vulkan and older x86 back ends, runs the canaries on them, and prints a table."""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path

from farm.errors import Exit, FarmError
from farm.places import cache_dir
from farm.store.migrate import open_database
from scorecard.hardware.backends import BACK_ENDS, BUILT
from scorecard.hardware.jobs import jobs
from scorecard.hardware.table import report
from scorecard.submitting import database_url, submit


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scorecard.hardware", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=BACK_ENDS, default=BACK_ENDS, metavar="NAME", help=", ".join(BACK_ENDS)
    )
    parser.add_argument(
        "--canaries", nargs="+", default=[], metavar="NAME", help="default: the whole catalogue"
    )
    parser.add_argument(
        "--folder",
        type=Path,
        default=cache_dir() / "hardware",
        help="keeps the jobs and their database; delete it to run the engines again (default: %(default)s)",
    )
    args = parser.parse_args()
    root, back_ends = args.folder.resolve(), [BACK_ENDS[name] for name in args.only]
    parts = dict.fromkeys(part for each in back_ends for part in each.parts)
    if subprocess.run([BUILT.parent / ".ci" / "backends", *parts], stdout=sys.stderr, check=False).returncode:
        return Exit.NO_ANSWER
    try:
        submit(root, jobs(root, back_ends, args.canaries))
    except FarmError as error:
        print(error, file=sys.stderr)
        return Exit.NO_ANSWER
    found = open_database(database_url(root)).read(partial(report, back_ends=back_ends))
    print(found.text)
    return found.status


if __name__ == "__main__":
    sys.exit(main())
