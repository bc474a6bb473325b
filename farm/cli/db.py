"""`farm db`."""

from farm.cli import db_prune, options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, print_table, say, size
from farm.errors import Exit
from farm.store import migrate
from farm.store.stats import stats
from farm.store.verify import verify
from farm.store.writer import backfill


def _upgrade(as_json: options.Json = False, db: options.Db = None) -> None:
    with showing_progress("upgrading the database"):
        database, before = migrate.upgrade(db)
        measured = backfill(database)
    if as_json:
        print_json({"from": before, "to": migrate.HEAD})
    elif before == migrate.HEAD:
        say(f"{database} is up to date, at schema {before}.")
    elif before:
        say(f"{database} is now at schema {migrate.HEAD}, from {before}.")
    else:
        say(f"There was no archive at {database}, so an empty one was created, at schema {migrate.HEAD}.")
    if measured and not as_json:
        say(f"Added this release's new metrics to {measured:,} stored measurements.")


def _verify(as_json: options.Json = False, db: options.Db = None) -> Exit:
    with showing_progress() as progress:
        found = verify(migrate.open_database(db), progress)
    if as_json:
        print_json(found)
    else:
        for problem in found.problems:
            say(problem, "red")
        outcome = "the archive is damaged" if found.problems else "all is well"
        say(f"Checked {found.blocks:,} blocks: {outcome}.")
    return Exit.NO_ANSWER if found.problems else Exit.OK


def _stats(as_json: options.Json = False, db: options.Db = None) -> None:
    database = migrate.open_database(db)
    found = database.read(stats)
    if as_json:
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


ACTIONS = {"upgrade": _upgrade, "verify": _verify, "prune": db_prune.run, "stats": _stats}
