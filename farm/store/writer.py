"""Stores and measures one prompt's logits as their blocks arrive."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import numpy as np

from farm.errors import FarmError
from farm.logits import Logits, dtype_name
from farm.measure.positions import Positions
from farm.store import codec
from farm.store.blocks import Base, Blocks
from farm.store.lanes import Lanes
from farm.store.matrices import Part, matrix_parts, store_matrix
from farm.store.measurements import find_measurement, store_measurement


class WrongShape(FarmError):
    """Logits that cannot be laid over the reference's."""


@dataclass(frozen=True)
class Stored:
    prompt_id: int
    matrix_id: int
    #: None for a reference, which is measured against nothing.
    measurement_id: int | None


class _Measurer:
    """Measures blocks against the reference's matrix for the same prompt."""

    def __init__(self, store: Blocks, prompt_id: int, ids: Sequence[int], reference_id: int) -> None:
        self._store = store
        self._prompt_id = prompt_id
        self._next_ids = np.array([*ids[1:], -1], dtype=np.int64)
        self._reference_id = reference_id
        parts = store.database.read(lambda connection: matrix_parts(connection, reference_id))
        self._bases = {part.start: part.block_id for part in parts}
        self._measured: dict[int, Positions] = {}

    def add(self, start: int, values: Logits) -> Base:
        # Imported late: it loads the compiler, which a night of unchanged logits never needs.
        from farm.measure.metrics import measure

        base = self._store.base(self._bases.get(start, self._bases[0]))
        if base.values.shape[1] != values.shape[1]:
            raise WrongShape(
                f"the engine's rows have {values.shape[1]} logits, "
                f"but the reference's have {base.values.shape[1]}"
            )
        rows = len(values)
        self._measured[start] = measure(values, base.values[:rows], self._next_ids[start : start + rows])
        return base

    def finish(self, matrix_id: int, parts: Sequence[Part]) -> int:
        database = self._store.database
        key = (matrix_id, self._reference_id, self._prompt_id)
        found = database.read(lambda connection: find_measurement(connection, *key))
        if found is not None:
            return found
        for part in parts:
            if part.start not in self._measured:
                self.add(part.start, self._store.read(part.block_id))
        measured = np.concatenate([self._measured[part.start] for part in parts])
        return database.write(lambda connection: store_measurement(connection, *key, measured))


class MatrixWriter:
    """A block that is stored already costs only its hash: it is neither encoded nor measured."""

    def __init__(
        self, store: Blocks, lanes: Lanes, prompt_id: int, ids: Sequence[int], reference_id: int | None
    ) -> None:
        self._store = store
        self._lanes = lanes
        self._prompt_id = prompt_id
        self._measurer = None if reference_id is None else _Measurer(store, prompt_id, ids, reference_id)
        self._parts: list[Part] = []
        self._started: deque[Future[Part]] = deque()
        self._dtype = ""
        self._shape = (0, 0)

    def add(self, values: Logits) -> None:
        """`values` must stay unchanged. A failure to store them may be raised by a later call."""
        start = self._shape[0]
        self._started.append(self._lanes.start(partial(self._write, start, values), values.size))
        self._dtype = dtype_name(values)
        self._shape = (start + len(values), values.shape[1])
        while self._started and self._started[0].done():
            self._parts.append(self._started.popleft().result())

    def _write(self, start: int, values: Logits) -> Part:
        digest = codec.digest(values)
        block_id = self._store.claim(digest, standalone=self._measurer is None)
        if block_id is None:
            base = self._measurer.add(start, values) if self._measurer else None
            block_id = self._store.write(digest, values, base)
        return Part(start, block_id, digest)

    def finish(self) -> Stored:
        self._parts += [started.result() for started in self._started]
        matrix_id = self._store.database.write(
            lambda connection: store_matrix(connection, self._parts, self._dtype, self._shape)
        )
        measurement_id = self._measurer.finish(matrix_id, self._parts) if self._measurer else None
        return Stored(self._prompt_id, matrix_id, measurement_id)


def measure_stored(
    store: Blocks, prompt_id: int, ids: Sequence[int], matrix_id: int, reference_id: int
) -> int:
    """Measure logits from the archive against another reference."""
    parts = store.database.read(lambda connection: matrix_parts(connection, matrix_id))
    return _Measurer(store, prompt_id, ids, reference_id).finish(matrix_id, parts)
