"""`farm db prune`."""

from contextlib import closing
from dataclasses import asdict
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, say, size
from farm.store.migrate import open_database
from farm.store.prune import preview, prune
from farm.text import counted


def run(
    older_than: Annotated[
        str,
        typer.Option(metavar="AGE", help="Drop logits last seen longer ago than this, such as 12h or 8w."),
    ] = "90d",
    yes: Annotated[
        bool, typer.Option("--yes", help="Drop them. Without it, only say what would go.")
    ] = False,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    age = options.age(older_than)
    with closing(open_database(db)) as database, showing_progress("looking for old logits"):
        found = (prune if yes else preview)(database, age)
    if as_json:
        print_json({"pruned": yes} | asdict(found))
    elif not (found.blocks or found.runs):
        say(f"Nothing to prune: all {size(found.kept_bytes)} are recent or still needed.")
    else:
        say(
            f"{'Dropped' if yes else 'Would drop'} {size(found.freed_bytes)} of logits and replies from "
            f"{counted(found.runs, 'run')}, keeping {size(found.kept_bytes)} and every metric."
        )
        if not yes:
            say("Nothing was changed. Add --yes to drop them.")
