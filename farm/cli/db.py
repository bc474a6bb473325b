"""`farm db`."""

import argparse

from farm.cli import db_prune, options
from farm.cli.bars import showing_progress
from farm.cli.main import add_database_option
from farm.cli.output import print_json, print_table, say, size
from farm.errors import Exit
from farm.store import migrate
from farm.store.stats import stats
from farm.store.verify import verify
from farm.store.writer import backfill


def arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for name, action, summary in (
        ("upgrade", _upgrade, "bring the schema up to date"),
        ("verify", _verify, "decode and check every stored block; exit 3 if any is damaged"),
        ("prune", db_prune.run, "drop old logits, keeping their metrics"),
        ("stats", _stats, "show how much is stored"),
    ):
        command = actions.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        (db_prune.arguments if name == "prune" else options.add_json)(command)
        add_database_option(command)


def run(args: argparse.Namespace) -> Exit:
    return Exit(args.action(args) or Exit.OK)


def _upgrade(args: argparse.Namespace) -> None:
    database, before = migrate.upgrade(args.db)
    measured = backfill(database)
    if args.json:
        print_json({"from": before, "to": migrate.HEAD})
    elif before == migrate.HEAD:
        say(f"{database} is up to date, at schema {before}.")
    elif before:
        say(f"{database} is now at schema {migrate.HEAD}, from {before}.")
    else:
        say(f"There was no archive at {database}, so an empty one was created, at schema {migrate.HEAD}.")
    if measured and not args.json:
        say(f"Added this release's new metrics to {measured:,} stored measurements.")


def _verify(args: argparse.Namespace) -> Exit:
    with showing_progress() as progress:
        found = verify(migrate.open_database(args.db), progress)
    if args.json:
        print_json(found)
    else:
        for problem in found.problems:
            say(problem, "red")
        outcome = "the archive is damaged" if found.problems else "all is well"
        say(f"Checked {found.blocks:,} blocks: {outcome}.")
    return Exit.NO_ANSWER if found.problems else Exit.OK


def _stats(args: argparse.Namespace) -> None:
    database = migrate.open_database(args.db)
    found = database.read(stats)
    if args.json:
        print_json(found)
        return
    say(f"{database}: {size(found.database_bytes)}", "bold")
    logits = f"{found.logits:,} logits in {size(found.stored_bytes)}"
    say(f"{found.sweeps:,} sweeps, {found.runs:,} runs, {logits}\n")
    print_table(
        ["dtype", "stored as", "blocks", "logits", "size", "bits a logit"],
        (
            [k.dtype, k.form, f"{k.blocks:,}", f"{k.logits:,}", size(k.stored_bytes), k.bits_per_logit]
            for k in found.kinds
        ),
    )
