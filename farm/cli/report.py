"""`farm report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, size
from farm.errors import BadInput
from farm.store.migrate import open_database
from farm.text import printable


def run(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Such as report.html.")],
    sweep: Annotated[
        int | None,
        typer.Argument(
            parser=options.number,
            metavar="SWEEP",
            help="Report on this sweep and the history of its runs. By default, on every job.",
        ),
    ] = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    from farm.report import render
    from farm.report.files import write_page

    options.check_writable(out)
    database = open_database(db)
    if database.file and out.exists() and out.samefile(database.file):
        raise BadInput(f"{out} is the database itself; name another file, such as report.html")
    with showing_progress("drawing the report"):
        page = render(database, sweep).encode()
    write_page(out, page)
    if as_json:
        print_json({"file": out, "bytes": len(page)})
    else:
        print(f"Wrote {printable(str(out))} ({size(len(page))}).", file=sys.stderr)
