"""`farm close`."""

from typing import Annotated

import typer

from farm.cli import options
from farm.cli.output import print_json, say
from farm.findings.triage import close
from farm.store.migrate import open_database


def run(
    finding: Annotated[
        int, typer.Argument(parser=options.number, metavar="FINDING", help="As `farm findings` lists it.")
    ],
    reason: options.Reason,
    by: options.By = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    who = by or options.user_name()
    open_database(db).write(lambda connection: close(connection, finding, who, reason))
    if as_json:
        print_json({"finding_id": finding, "state": "closed"})
    else:
        say(f"Closed finding {finding}. If its fault shows again, that is a regression, and it reopens.")
