"""`farm sql`."""

import codecs
import csv
import sys
from typing import Annotated, Any, Literal

import typer

from farm.cli import options
from farm.cli.output import plain, print_json, print_table
from farm.errors import BadInput
from farm.store.migrate import open_database
from farm.store.query import query
from farm.text import printable


def run(
    statement: Annotated[
        str, typer.Argument(metavar="QUERY", help="One SQL statement, or - for standard input.")
    ],
    form: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="How to print the rows.")
    ] = "table",
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    sql = sys.stdin.read() if statement == "-" else statement
    with query(open_database(db), sql) as (columns, rows):
        if as_json or form == "json":
            if repeated := [name for name in columns if columns.count(name) > 1]:
                raise BadInput(
                    f"two columns are named {repeated[0]}, and JSON would lose one; rename it with AS"
                )
            print_json([dict(zip(columns, row, strict=True)) for row in rows])
        elif form == "csv":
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
