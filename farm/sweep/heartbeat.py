"""Shows that a sweep's driver is alive, and notices when the sweep is cancelled or taken over."""

import threading
from contextlib import suppress
from typing import Self

from farm.errors import FarmError
from farm.store.database import Connection, Database
from farm.store.drivers import this_driver
from farm.store.sweeps import beat, load_sweep
from farm.sweep.control import Stopped, why_stopped

_BEAT_SECONDS = 2.0


class Heartbeat:
    def __init__(self, database: Database, sweep_id: int) -> None:
        self._database = database
        self._sweep_id = sweep_id
        self._stop = threading.Event()
        self._stopped: Stopped | None = None
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def check(self) -> None:
        if self._stopped:
            raise self._stopped

    def _beat(self) -> None:
        def once(connection: Connection) -> Stopped | None:
            sweep = load_sweep(connection, self._sweep_id)
            if sweep.driver == this_driver():
                beat(connection, self._sweep_id)
            return why_stopped(sweep)

        while not self._stop.wait(_BEAT_SECONDS):
            # The driver's own next query reports a database that stays away.
            with suppress(FarmError):
                self._stopped = self._database.write(once, patient=False)
