"""`farm cancel`."""

import time
from functools import partial

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, say
from farm.store.database import Database
from farm.store.migrate import open_database
from farm.store.sweeps import is_driven, load_sweep
from farm.sweep.control import cancel

_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.2


def run(sweep: options.Sweep, as_json: options.Json = False, db: options.Db = None) -> None:
    database = open_database(db)
    database.write(partial(cancel, sweep_id=sweep))
    with showing_progress("waiting for the sweep to stop"):
        stopped = _wait_for_driver(database, sweep)
    if as_json:
        print_json({"sweep_id": sweep, "state": "cancelled", "stopped": stopped})
    elif stopped:
        say(f"Sweep {sweep} is cancelled. `farm resume {sweep}` would finish it.")
    else:
        say(f"Sweep {sweep} is cancelled. Its driver will stop after the step that it is in.")


def _wait_for_driver(database: Database, sweep_id: int) -> bool:
    """Whether it stopped in time."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while database.read(lambda connection: is_driven(connection, load_sweep(connection, sweep_id))):
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
