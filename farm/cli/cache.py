"""`farm cache`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, print_table, say, size
from farm.models.inventory import CacheEntry, cache_entries, remove
from farm.places import cache_dir


def run(context: typer.Context, as_json: options.Json = False, db: options.Db = None) -> None:
    if context.invoked_subcommand:
        return
    with showing_progress("measuring the cache"):
        entries = cache_entries(cache_dir())
    if as_json:
        print_json({"folder": cache_dir(), "bytes": _total(entries), "entries": entries})
        return
    say(f"{cache_dir()}: {size(_total(entries))}", "bold")
    if entries:
        _print_entries(entries)
        say("\nThe farm can make all of it again. `farm cache prune` removes what has not been used lately.")
    say("Models from the hub are in the hub's own cache, which `hf cache` looks after.")


def _prune(
    older_than: Annotated[
        str,
        typer.Option(
            metavar="AGE", help="Remove what was last used longer ago, such as 12h or 8w. 0 is all."
        ),
    ] = "30d",
    yes: Annotated[
        bool, typer.Option("--yes", help="Remove it. Without this, only say what would go.")
    ] = False,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    cutoff = datetime.now(UTC) - options.age(older_than)
    with showing_progress("measuring the cache") as progress:
        entries = cache_entries(cache_dir())
        old = [entry for entry in entries if entry.last_used < cutoff]
        progress.doing("removing old entries")
        for entry in old if yes else ():
            remove(cache_dir(), entry)
    freed, kept = _total(old), _total(entries) - _total(old)
    if as_json:
        print_json({"pruned": yes, "entries": old, "freed_bytes": freed, "kept_bytes": kept})
    elif not old:
        say(f"Nothing to prune: all {size(kept)} were used in the last {older_than}.")
    else:
        _print_entries(old)
        say(f"\n{'Removed' if yes else 'Would remove'} {size(freed)}, keeping {size(kept)}.")
        if not yes:
            say("Nothing was changed. Add --yes to remove them.")


def _total(entries: Sequence[CacheEntry]) -> int:
    return sum(entry.bytes for entry in entries)


def _print_entries(entries: Sequence[CacheEntry]) -> None:
    print_table(
        ("size", "kind", "name", "last used (UTC)"),
        ((size(entry.bytes), entry.kind, entry.name, entry.last_used) for entry in entries),
    )


ACTIONS = {"prune": _prune}
