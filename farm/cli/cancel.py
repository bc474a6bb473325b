"""`farm cancel`."""

import argparse
import time
from functools import partial

from farm.cli import options
from farm.cli.output import say
from farm.store.migrate import open_database
from farm.store.sweeps import is_driven, load_sweep
from farm.sweep.control import cancel

_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.2


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", type=options.identifier, metavar="SWEEP", help="as `farm status` lists it")


def run(args: argparse.Namespace) -> None:
    database = open_database(args.db)
    database.write(partial(cancel, sweep_id=args.sweep))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while database.read(lambda connection: is_driven(connection, load_sweep(connection, args.sweep))):
        if time.monotonic() > deadline:
            say(f"Sweep {args.sweep} is cancelled. Its driver will stop after the step that it is in.")
            return
        time.sleep(_POLL_SECONDS)
    say(f"Sweep {args.sweep} is cancelled. `farm resume {args.sweep}` would finish it.")
