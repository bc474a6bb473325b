"""Takes several passes through a large model in step, so that each weight is read once for all of them.

A pass is an ordinary call of a network, which cannot be suspended, so it gets a thread. Only one thread runs
at a time: it stops when it needs a weight, and all that wait for the same weight are then let on in turn.
The order saves work and changes no result.
"""

from __future__ import annotations

import threading
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from farm_workers.interface import ONE_CALL_TOKENS

T = TypeVar("T")
#: How early in the model a weight comes, and what tells it from others that come as early.
Turn = tuple[tuple[float, ...], str]

#: Each has a thread, and a copy of the network's modules.
_MOST_PASSES = 64
_local = threading.local()


class _Abandoned(BaseException):
    """Ends a pass whose results nobody wants any more."""


class _Pass:
    def __init__(self, work: Iterable[Any], held: dict[Hashable, Any]) -> None:
        self.held = held
        #: None unless it has stopped for a weight.
        self.wants: Turn | None = None
        self.given, self.ended = 0, False
        self._results: list[Any] = []
        self._error: BaseException | None = None
        self._abandoned = False
        self._go, self._stopped = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def advance(self) -> Iterator[Any]:
        """Its results, until it needs another weight."""
        self.wants = None
        while not (self.wants or self.ended):
            self._go.release()
            self._stopped.acquire()
            if self._error:
                raise self._error
            if self._results:
                self.given += 1
                yield self._results.pop()

    def abandon(self) -> None:
        self._abandoned = True
        list(self.advance())

    def stop(self) -> None:
        self._stopped.release()
        self._wait()

    def _wait(self) -> None:
        self._go.acquire()
        if self._abandoned:
            raise _Abandoned

    def _run(self, work: Iterable[Any]) -> None:
        _local.running = self
        try:
            self._wait()
            # The number of threads that share a sum decides its bits, and is set for each thread anew.
            torch.init_num_threads()
            for result in work:
                self._results.append(result)
                del result
                self.stop()
        except _Abandoned:
            pass
        except BaseException as error:
            self._error = error
        self.ended = True
        self._stopped.release()


def in_step(works: Sequence[Iterable[T]]) -> Generator[tuple[int, T]]:
    """The results of generators, each with its generator's place. Each gives one for a call of a network."""
    held: dict[Hashable, Any] = {}
    passes = [_Pass(work, held) for work in works]
    try:
        while live := [each for each in passes if not each.ended]:
            wanted = min((each.given, each.wants or ((), "")) for each in live)
            held.clear()
            for place, each in enumerate(passes):
                if not each.ended and (each.given, each.wants or ((), "")) == wanted:
                    yield from ((place, result) for result in each.advance())
    finally:
        for each in passes:
            each.abandon()


def waves(tokens: Sequence[int]) -> Iterator[range]:
    """The places of passes of these lengths, in groups that hold no more than one long call does."""
    first, total = 0, 0
    for place, length in enumerate(tokens):
        if place > first and (total + length > ONE_CALL_TOKENS or place - first == _MOST_PASSES):
            yield range(first, place)
            first, total = place, 0
        total += length
    if tokens:
        yield range(first, len(tokens))


def wait_for(turn: Turn) -> dict[Hashable, Any]:
    """Returns what the passes share until the next turn. A call that is made by itself does not wait."""
    running: _Pass | None = getattr(_local, "running", None)
    if running is None:
        return {}
    running.wants = turn
    running.stop()
    return running.held
