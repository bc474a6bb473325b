"""Threads that store blocks side by side. Hashing, the codec and the metrics all release the GIL."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

#: With more, the one connection to the database is the limit.
_MOST_THREADS = 4
#: A block of fewer logits is done sooner than it is handed over.
_WORTH_A_THREAD = 1 << 16


class Lanes:
    def __init__(self, threads: int | None = None) -> None:
        threads = threads or min(_MOST_THREADS, os.cpu_count() or 1)
        self._pool = ThreadPoolExecutor(threads, "store", _give_way)
        self._room = threading.Semaphore(threads + 1)

    def start(self, work: Callable[[], T], logits: int) -> Future[T]:
        """Waits while every thread is busy, so that blocks queue in the spool and not in memory."""
        if logits < _WORTH_A_THREAD:
            done: Future[T] = Future()
            done.set_result(work())
            return done
        self._room.acquire()
        started = self._pool.submit(work)
        started.add_done_callback(lambda _: self._room.release())
        return started


def _give_way() -> None:
    """An engine's threads wait for each other, so taking a CPU from one of them idles all the rest."""
    # Elsewhere a priority belongs to the whole process, and the next engine would inherit it.
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(10)
