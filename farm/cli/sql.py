"""`farm sql`."""

import argparse
import codecs
import csv
import sys
from typing import Any

from farm.cli.output import plain, print_json, print_table
from farm.errors import BadInput
from farm.store.migrate import open_database
from farm.store.query import query
from farm.text import printable


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "query", metavar="QUERY", help="one SQL statement, or - to read it from standard input"
    )
    parser.add_argument("--format", choices=("table", "csv", "json"), default="table", help="default: table")
    parser.add_argument(
        "--json", dest="format", action="store_const", const="json", help="the same as --format json"
    )


def run(args: argparse.Namespace) -> None:
    sql = sys.stdin.read() if args.query == "-" else args.query
    with query(open_database(args.db), sql) as (columns, rows):
        if args.format == "json":
            if repeated := [name for name in columns if columns.count(name) > 1]:
                raise BadInput(
                    f"two columns are named {repeated[0]}, and JSON would lose one; rename it with AS"
                )
            print_json([dict(zip(columns, row, strict=True)) for row in rows])
        elif args.format == "csv":
            writer = csv.writer(codecs.getwriter("utf-8")(sys.stdout.buffer), lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(map(_csv_field, row) for row in rows)
        else:
            print_table(columns, ([f"{v:.6g}" if isinstance(v, float) else v for v in row] for row in rows))


def _csv_field(value: Any) -> Any:
    if not isinstance(value, str):
        return value if isinstance(value, float) else plain(value)
    # A spreadsheet would run a token such as "=1+1" as a formula.
    text = printable(value, lines=True)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t")) else text
