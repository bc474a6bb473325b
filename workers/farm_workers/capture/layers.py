"""Records each layer's output for one prompt, on any path of an engine that batches as it pleases.

An engine splits, reorders and repeats tokens. But the logits that a step computes are the very bits that
the path gives later, so they tell which of a step's tokens stands for which position of the prompt.
"""

from __future__ import annotations

import hashlib
import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm_workers import capture
from farm_workers.interface import Prompt, Rows, Scorer
from farm_workers.paths import PATH_TABLE, Method


class Step(NamedTuple):
    """What an engine computed for some tokens. Every array has a row for each of them."""

    logits: NDArray[Any]
    #: By the layer's number, as (tokens, readings, width). Each reading may be the residual stream.
    layers: Mapping[int, NDArray[np.float32]]


class _Given(NamedTuple):
    """A row of logits that the path gave, and how many with the same bits it gave earlier."""

    logits: NDArray[Any]
    turn: int


def watch(scorer: Scorer, dtype: str | None, drain: Callable[[], Iterable[Step]]) -> Scorer:
    """Records the first prompt of an order. `drain` hands over the steps since it last did."""
    folder, positions = capture.begin(dtype)

    def watched(score: Method, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        # Loading has run the model too.
        list(drain())
        log = _Log(folder, positions, alone=len(prompts) == 1)
        for rows in score(prompts):
            log.computed(drain())
            if rows.prompt == 0:
                log.given(rows.values)
            yield rows
        log.finish()

    for path in PATH_TABLE.values():
        if path.method and not path.first_half_of:
            setattr(scorer, path.name, partial(watched, path.method(scorer)))
    return scorer


class _Log:
    def __init__(self, folder: Path, positions: Sequence[int], *, alone: bool) -> None:
        self._folder, self._positions, self._alone = folder, set(positions), alone
        # A large model's layers at every token of every prompt would not fit in memory.
        self._steps = folder / "steps"
        self._steps.mkdir()
        self._step_count = self._position = 0
        #: By a row of logits: each step that computed it, and the row's place there.
        self._sources: dict[bytes, list[tuple[int, int]]] = defaultdict(list)
        self._turns: Counter[bytes] = Counter()
        self._given: dict[int, _Given] = {}

    def computed(self, steps: Iterable[Step]) -> None:
        for step in steps:
            arrays: dict[str, Any] = {str(layer): values for layer, values in step.layers.items()}
            np.savez(self._steps / f"{self._step_count}.npz", **arrays)
            for place, row in enumerate(step.logits):
                self._sources[_digest(row)].append((self._step_count, place))
            self._step_count += 1

    def given(self, logits: NDArray[Any]) -> None:
        for row in logits:
            if self._position in self._positions:
                self._given[self._position] = _Given(row.copy(), self._turns[_digest(row)])
            self._turns[_digest(row)] += 1
            self._position += 1

    def finish(self) -> None:
        wanted: dict[int, dict[int, int]] = defaultdict(dict)
        for position, given in self._given.items():
            if source := self._source(given):
                wanted[source[0]][position] = source[1]
        layers: dict[int, dict[int, NDArray[Any]]] = defaultdict(dict)
        for step, places in wanted.items():
            with np.load(self._steps / f"{step}.npz") as arrays:
                for layer in arrays.files:
                    layers[int(layer)].update(zip(places, arrays[layer][list(places.values())], strict=True))
        shutil.rmtree(self._steps)
        outputs = {f"layers.{layer}": layers[layer] for layer in sorted(layers)}
        outputs[""] = {position: given.logits[np.newaxis] for position, given in self._given.items()}
        listed: list[dict[str, Any]] = []
        for module, values in outputs.items():
            stacked = np.stack([values[position] for position in sorted(values)])
            np.save(self._folder / f"{len(listed)}.npy", stacked.reshape(len(values), -1))
            named = {"module": module, "direction": "output", "turn": 0, "positions": sorted(values)}
            listed.append(named | {"kind": "", "callers": [], "readings": stacked.shape[1]})
        (self._folder / capture.EVENTS).write_text(json.dumps(listed))

    def _source(self, given: _Given) -> tuple[int, int] | None:
        sources = self._sources[digest := _digest(given.logits)]
        if len(sources) < 2 or len(np.unique(given.logits)) > 2:
            return sources[-1] if sources else None
        # Rows that are NaN or constant look alike, so only their order tells them apart.
        return sources[given.turn] if self._alone and len(sources) == self._turns[digest] else None


def _digest(row: NDArray[Any]) -> bytes:
    return hashlib.sha256(row.tobytes()).digest()
