"""Shows that a sweep's driver is alive, and notices when the sweep is cancelled."""

import threading
from contextlib import suppress
from typing import Self

from sqlalchemy import func

from farm.errors import Exit, FarmError
from farm.store.database import Database
from farm.store.schema import sweeps

_BEAT_SECONDS = 2.0


class Cancelled(FarmError):
    status = Exit.INTERRUPTED


class Heartbeat:
    def __init__(self, database: Database, sweep_id: int) -> None:
        self._database = database
        self._sweep_id = sweep_id
        self._stop = threading.Event()
        self._cancelled = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled(f"sweep {self._sweep_id} was cancelled")

    def _beat(self) -> None:
        update = (
            sweeps.update()
            .filter_by(id=self._sweep_id)
            .values(heartbeat_at=func.now())
            .returning(sweeps.c.state)
        )
        while not self._stop.wait(_BEAT_SECONDS):
            # The driver's own next query reports a database that stays away.
            with suppress(FarmError):
                if self._database.write(lambda connection: connection.scalar(update)) == "cancelled":
                    self._cancelled.set()
