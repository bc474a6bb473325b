"""`farm db prune`."""

import argparse
import re
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta

from farm.cli import options
from farm.cli.output import print_json, say, size
from farm.store.migrate import open_database
from farm.store.prune import preview, prune

#: `m` is left out: read as minutes, it would drop recent logits for someone who meant months.
_UNITS = {"s": "seconds", "h": "hours", "d": "days", "": "days", "w": "weeks"}
_LONGEST = timedelta(days=365_000)


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        type=_age,
        default="90d",
        metavar="AGE",
        help="drop logits last seen longer ago than this, such as 12h, 30d or 8w (default: 90d)",
    )
    parser.add_argument("--yes", action="store_true", help="drop them; without it, only say what would go")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    with closing(open_database(args.db)) as database:
        found = (prune if args.yes else preview)(database, args.older_than)
    if args.json:
        print_json({"pruned": args.yes} | asdict(found))
    elif not (found.blocks or found.runs):
        say(f"Nothing to prune: all {size(found.kept_bytes)} of logits are recent or still needed.")
    else:
        say(
            f"{'Dropped' if args.yes else 'Would drop'} {size(found.freed_bytes)} of logits from "
            f"{found.runs:,} run{'s' * (found.runs != 1)}, keeping {size(found.kept_bytes)} and every metric."
        )
        if not args.yes:
            say("Nothing was changed. Add --yes to drop them.")


def _age(text: str) -> timedelta:
    written = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) ?([shdw]?)", text.strip().lower())
    if written is None:
        raise argparse.ArgumentTypeError(f"write {text!r} in hours, days or weeks, such as 12h, 90d or 8w")
    return min(timedelta(**{_UNITS[written[2]]: float(written[1])}), _LONGEST)
