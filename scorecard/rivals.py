"""Five rules that other projects use, applied to the logits that the farm stored.

Each gives a run a score, and raises an alarm when that is above its threshold.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from farm.logits import as_floats
from farm.store.blocks import Blocks
from farm.store.database import Database
from farm.store.matrices import read_matrix
from farm.store.pins import REFERENCE, pinned
from farm.store.stored_runs import Run, errors_of, prompts_of

Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class Rival:
    title: str
    published: float


RIVALS = {
    "top": Rival("Top token in the other's top k (vLLM)", 5),
    "kl": Rival("Mean KL, in multiples of hand-set limits (Modular MAX)", 1),
    "nmse": Rival("Normalised MSE (llama.cpp)", 1e-4),
    "bfloat16": Rival("Error, in multiples of transformers' in bfloat16 (AWS Neuron)", 1),
    "snapshot": Rival("Largest difference from a snapshot", 0),
}

#: MAX's limits for Llama-3.1-8B. It gives none for float16, and q4_k's stands for all quantised weights.
_KL_LIMITS = {"float32": 1.9e-5, "float16": 4e-2, "bfloat16": 4e-2, "quantised": 2.6e-2}


class Rivals:
    def __init__(self, database: Database, connection: Connection, snapshots: list[Run]) -> None:
        self._blocks = Blocks(database)
        self._connection = connection
        self._snapshots = snapshots
        self._matrix = lru_cache(64)(self._read)

    def scores(self, run: Run) -> dict[str, float]:
        if run.mean_kl is None or any(rows["nonfinite"].any() for rows in self._errors(run)):
            return dict.fromkeys(RIVALS, np.inf)
        assert run.reference_id is not None
        reference, twin, bfloat16 = (
            pinned(self._connection, run.reference_id, role)
            for role in (REFERENCE, str(run.precision), "bfloat16")
        )
        snapshot = self._snapshot(run)
        rank, gap, squared, size, allowed = 1, 0.0, 0.0, 0.0, 0.0
        for prompt in prompts_of(self._connection, run.id):
            key, logits = prompt.prompt_id, self._read(prompt.matrix_id)
            exact = self._matrix(reference[key].matrix_id)[: len(logits)]
            # vLLM's tests compare with transformers at the same dtype.
            other = self._matrix(twin[key].matrix_id)[: len(logits)] if key in twin else exact
            rank = max(rank, _worst_rank(logits, other), _worst_rank(other, logits))
            squared += float(np.square(logits - exact).sum(dtype=np.float64))
            size += float(np.square(exact).sum(dtype=np.float64))
            coarse = self._matrix(bfloat16[key].matrix_id)[: len(logits)]
            allowed += float(np.square(coarse - exact).sum(dtype=np.float64))
            if key in snapshot:
                gap = max(gap, float(np.abs(logits - self._matrix(snapshot[key])[: len(logits)]).max()))
        return {
            "top": rank,
            "kl": run.mean_kl / _KL_LIMITS[str(run.precision)],
            "nmse": squared / size,
            "bfloat16": (squared / allowed) ** 0.5,
            "snapshot": gap,
        }

    def _errors(self, run: Run) -> list[NDArray[np.void]]:
        return list(errors_of(self._connection, run.id).values())

    def _snapshot(self, run: Run) -> dict[int, int]:
        """Matrices by prompt, from the run's own series or else from the same engine, weights and dtype."""
        kind = (run.weights_id, run.engine, run.dtype, run.quant, run.precision)
        alike = [
            other
            for other in self._snapshots
            if other.series_id == run.series_id
            or (other.weights_id, other.engine, other.dtype, other.quant, other.precision) == kind
        ]
        if not alike:
            return {}
        best = max(alike, key=lambda o: (o.series_id == run.series_id, o.path == run.path, -o.id))
        return {prompt.prompt_id: prompt.matrix_id for prompt in prompts_of(self._connection, best.id)}

    def _read(self, matrix_id: int) -> Matrix:
        return np.concatenate(
            [as_floats(block) for block in read_matrix(self._blocks, matrix_id)], dtype="f4"
        )


def _worst_rank(first: Matrix, second: Matrix) -> int:
    """The lowest place that a row's top token in `first` has in `second`."""
    chosen = np.take_along_axis(second, first.argmax(axis=1)[:, None], axis=1)
    return int((second > chosen).sum(axis=1).max()) + 1
