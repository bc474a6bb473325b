"""`farm findings`."""

import argparse

from sqlalchemy import column, select, table

from farm.cli import options
from farm.cli.output import print_json, print_table, say, verdict_cell
from farm.store.columns import Moment
from farm.store.migrate import open_database

_NAMES = (
    "finding_id state title engine scope culprit reproducibility series_count run_id "
    "accepted_by accepted_reason"
)
_TIMES = "opened_at last_seen_at fixed_at accepted_at"
_FINDINGS = table(
    "findings", *map(column, _NAMES.split()), *(column(name, Moment) for name in _TIMES.split())
)
_LOOKS = {"open": "regression", "accepted": "new", "fixed": "noise"}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="list fixed findings too")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    query = select(_FINDINGS).order_by(_FINDINGS.c.state != "open", _FINDINGS.c.finding_id.desc())
    if not args.all:
        query = query.where(_FINDINGS.c.state != "fixed")
    found = open_database(args.db).read(lambda connection: connection.execute(query).all())
    if args.json:
        print_json([row._asdict() for row in found])
    elif not found:
        say("There are no findings." if args.all else "No finding is open or accepted.")
    else:
        print_table(
            ["finding", "state", "blames", "rerun", "series", "last seen", "run", "what"],
            (
                [
                    row.finding_id,
                    verdict_cell(_LOOKS[row.state], row.state),
                    row.culprit if row.scope == "software" else f"{row.scope} {row.culprit}",
                    row.reproducibility,
                    row.series_count,
                    row.last_seen_at,
                    row.run_id,
                    row.title
                    + (f" [{row.accepted_by}: {row.accepted_reason}]" if row.state == "accepted" else ""),
                ]
                for row in found
            ),
        )
