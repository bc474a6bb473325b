"""Stores and measures one prompt's logits as their blocks arrive."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from farm.logits import Logits, dtype_name
from farm.measure.listed import log_softmax, measure_listed
from farm.measure.positions import Positions
from farm.store import codec
from farm.store.blocks import Base, Blocks
from farm.store.catalogue import prompt_tokens
from farm.store.database import Database
from farm.store.matrices import Layout, Part, RowReader, row_positions, store_matrix
from farm.store.matrices import WrongShape as WrongShape
from farm.store.measurements import Subject, find_measurement, outdated_measurements, store_measurement

T = TypeVar("T")

#: About a tenth of a block's time is spent in Python, which runs on one core at a time. More would queue.
_MOST_CPUS = 12
#: At any time, one thread may be waiting for a commit, and another for a prompt's last blocks.
_WAITING_THREADS = 2
#: Handing a smaller block to a thread takes longer than storing it.
_WORTH_A_THREAD = 1 << 16


class Lanes:
    """Threads that store blocks side by side. Hashing, the codec and the metrics all release the GIL."""

    def __init__(self, cpus: int | None = None) -> None:
        """`cpus` may be all of the node's, since the threads take only the time that engines leave."""
        threads = min(_MOST_CPUS, cpus or os.cpu_count() or 1) + _WAITING_THREADS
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
    """Lowers this thread's priority: an engine's threads wait for each other, so delaying one stalls all."""
    # Elsewhere a priority belongs to the whole process, and the next engine would inherit it.
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(10)


@dataclass(frozen=True)
class Stored:
    prompt_id: int
    matrix_id: int
    #: None for a reference, which is measured against nothing.
    measurement_id: int | None


@dataclass(frozen=True)
class _Sent:
    """A `Part` that may be waiting for its commit."""

    start: int
    block_id: Future[int]
    digest: str


class _Measurer:
    """Measures blocks against the reference's rows at the same positions of the same prompt."""

    def __init__(
        self,
        store: Blocks,
        prompt_id: int,
        ids: Sequence[int],
        reference_id: int,
        kept: Sequence[int] | None,
        top_k: int | None,
    ) -> None:
        self._top_k = top_k
        self._store = store
        self._prompt_id = prompt_id
        self._next_ids = np.array([*ids[1:], -1], dtype=np.int64)
        self._positions = row_positions(kept, len(ids))
        self._reference_id = reference_id
        self._reference = store.turns.read(lambda connection: RowReader(connection, reference_id))
        self._digests = {part.block_id: part.digest for part in self._reference.parts}
        self._measured: dict[int, Positions] = {}

    def add(self, start: int, values: Logits) -> Base | None:
        """Returns the reference's block that begins with the same positions, if there is one."""
        # Imported late: it loads the compiler, which a night of unchanged logits never needs.
        from farm.measure.metrics import measure

        vocabulary = self._reference.layout.vocabulary
        listed = self._top_k is not None and self._top_k < vocabulary
        if not listed and vocabulary != values.shape[1]:
            raise WrongShape(
                f"the engine's rows have {values.shape[1]} logits, "
                f"but the reference's have {self._reference.layout.vocabulary}"
            )
        at = self._positions[start : start + len(values)]
        if len(at) < len(values):
            raise WrongShape(f"the engine gave more than {len(self._positions)} rows")
        located = self._reference.locate(at)
        block_id, rows = located[0]
        if len(located) == 1 and rows[-1] == len(values) - 1:
            base = self._base(block_id)
            reference = base.values[: len(values)]
        else:
            base = None
            reference = np.concatenate([self._base(each).values[rows] for each, rows in located])
        if self._top_k is None:
            self._measured[start] = measure(values, reference, self._next_ids[at], at)
            return base
        if listed:
            self._measured[start] = measure_listed(values, reference, self._next_ids[at], at)
        else:
            self._measured[start] = measure(values, log_softmax(reference), self._next_ids[at], at)
        return None

    def _base(self, block_id: int) -> Base:
        return self._store.base(block_id, self._digests[block_id])

    def finish(self, matrix_id: int, parts: Sequence[Part]) -> int:
        database = self._store.turns
        subject = Subject(matrix_id, self._reference_id, self._prompt_id)
        found = database.read(lambda connection: find_measurement(connection, subject))
        if found is not None:
            return found

        def add(part: Part) -> None:
            self.add(part.start, self._store.read(part.block_id, hashed=False))

        with ThreadPoolExecutor(min(_MOST_CPUS, os.cpu_count() or 1)) as pool:
            list(pool.map(add, [part for part in parts if part.start not in self._measured]))
        measured = np.concatenate([self._measured[part.start] for part in parts])
        return database.write(lambda connection: store_measurement(connection, subject, measured))


class MatrixWriter:
    """A prompt that is stored already costs only its hashes: it is neither encoded nor measured."""

    def __init__(
        self,
        store: Blocks,
        lanes: Lanes,
        prompt_id: int,
        ids: Sequence[int],
        reference_id: int | None,
        kept: Sequence[int] | None = None,
        listing: tuple[int, int] | None = None,
    ) -> None:
        """`kept` has the rising position of each row that will be added. Without it, they count from 0.

        For a server's log-probabilities, `listing` has the vocabulary's size and how many of it a row lists.
        """
        self._vocabulary, self._top_k = listing[0] if listing else None, listing[1] if listing else None
        self._kept = kept
        self._store = store
        self._lanes = lanes
        self._prompt_id = prompt_id
        self._measurer = (
            None
            if reference_id is None
            else _Measurer(store, prompt_id, ids, reference_id, kept, self._top_k)
        )
        self._sent: list[_Sent] = []
        self._started: deque[Future[_Sent]] = deque()
        self._first_new = sys.maxsize
        self._dtype = ""
        self._shape = (0, 0)

    def add(self, values: Logits) -> None:
        """`values` must stay unchanged. A failure to store them may be raised by a later call."""
        start = self._shape[0]
        self._started.append(self._lanes.start(partial(self._write, start, values), values.size))
        self._dtype = dtype_name(values)
        self._shape = (start + len(values), values.shape[1])
        while self._started and self._started[0].done():
            self._sent.append(self._started.popleft().result())

    def _write(self, start: int, values: Logits) -> _Sent:
        digest = codec.digest(values)
        # Once one block is new, the later ones nearly always are too, so they are not looked up. The commit
        # still finds any duplicate.
        block_id = None
        if start < self._first_new:
            block_id = self._store.claim(digest, values, standalone=self._measurer is None)
        if block_id is None:
            self._first_new = min(start, self._first_new)
            if self._measurer is None:
                # The twins and runs that follow a reference then need not decode it.
                self._store.keep_decoded(digest, values)
            base = self._measurer.add(start, values) if self._measurer else None
            block_id = self._store.add(digest, values, base)
        return _Sent(start, block_id, digest)

    def finish_later(self) -> Future[Stored]:
        """Finishes on a lane, so that the next prompt's blocks need not wait."""
        return self._lanes.start(self.finish, self._shape[0] * self._shape[1])

    def finish(self) -> Stored:
        self._sent += [started.result() for started in self._started]
        self._store.commits.flush()
        parts = [Part(sent.start, sent.block_id.result(), sent.digest) for sent in self._sent]
        positions = None if self._kept is None else [int(position) for position in self._kept]
        if positions is not None and len(positions) != self._shape[0]:
            raise WrongShape(f"the engine gave {self._shape[0]} rows for {len(positions)} positions")
        rows, width = self._shape
        positions = None if positions == list(range(rows)) else positions
        layout = Layout(self._dtype, rows, self._vocabulary or width, positions, self._top_k)
        matrix_id = self._store.turns.write(lambda connection: store_matrix(connection, parts, layout))
        measurement_id = self._measurer.finish(matrix_id, parts) if self._measurer else None
        return Stored(self._prompt_id, matrix_id, measurement_id)


def measure_stored(
    store: Blocks, prompt_id: int, ids: Sequence[int], matrix_id: int, reference_id: int
) -> int:
    """Measure logits from the archive against another reference."""
    matrix = store.database.read(lambda connection: RowReader(connection, matrix_id))
    return _Measurer(
        store, prompt_id, ids, reference_id, matrix.layout.positions, matrix.layout.top_k
    ).finish(matrix_id, matrix.parts)


def backfill(database: Database) -> int:
    """Measure again whatever lacks a newer metric, and return how many. It can be stopped and run again."""
    store, subjects = Blocks(database), database.read(outdated_measurements)
    for subject in subjects:
        ids = [token_id for token_id, _ in database.read(partial(prompt_tokens, prompt_id=subject.prompt_id))]
        measure_stored(store, subject.prompt_id, ids, subject.matrix_id, subject.reference_matrix_id)
    return len(subjects)
