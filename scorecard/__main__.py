"""`python -m scorecard`: runs whatever has not been run yet, then prints the scorecard as Markdown."""

import argparse
import sys
from pathlib import Path

from farm.errors import Exit, FarmError
from farm.places import cache_dir
from farm.store.migrate import open_database
from scorecard import audits, histories
from scorecard.jobs import SUITES
from scorecard.outcomes import results
from scorecard.submitting import database_url, submit
from scorecard.tables import scorecard


def main() -> int:
    parts = [*SUITES, "histories", "audits"]
    parser = argparse.ArgumentParser(prog="python -m scorecard", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=parts, default=parts, metavar="PART", help=", ".join(parts)
    )
    parser.add_argument(
        "--folder",
        type=Path,
        default=cache_dir() / "scorecard",
        help="keeps the jobs and their database; delete it to run the engines again (default: %(default)s)",
    )
    args = parser.parse_args()
    root = args.folder.resolve()
    if suites := [part for part in SUITES if part in args.only]:
        try:
            submit(root, (job for suite in suites for job in SUITES[suite](root)))
        except FarmError as error:
            print(error, file=sys.stderr)
            return Exit.NO_ANSWER
        print(scorecard(results(open_database(database_url(root)), root)), flush=True)
    if "histories" in args.only:
        print(f"\n{histories.section()}", flush=True)
    if "audits" in args.only:
        print(f"\n{audits.section()}")
    return Exit.OK


if __name__ == "__main__":
    sys.exit(main())
