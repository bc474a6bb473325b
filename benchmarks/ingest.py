"""New bfloat16 logits from an engine's process to the archive, beside hashing and saving the same rows."""

import hashlib
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab, seconds
from farm.logits import Logits
from farm.sweep.ingest import Ingest
from farm_workers.protocol import Begin, Message, Scored
from tests.support.cli import Farm
from tests.support.postgres import Postgres

VOCABULARY, PROMPTS, LENGTH = 128_256, 4, 512
#: Beside logits with a spread of 3, this error takes as many bits to store as SmolLM2's does in bfloat16.
_ERROR = 0.01
#: A virtual machine gives freed memory back to its host within seconds, and is slow to write to it again.
_REST_SECONDS = 5
_WHAT = "New bfloat16 logits measured, encoded and committed"


def run(lab: Lab) -> Iterator[Figure]:
    rows = _write_rows(lab.folder)
    cores = sorted(os.sched_getaffinity(0))

    def save() -> None:
        for index, values in enumerate(rows):
            hashlib.sha256(values.data).digest()
            np.save(lab.folder / f"bare{index}.npy", values)

    def bare_at_once() -> float:
        taken = seconds(save)
        for file in lab.folder.glob("bare*.npy"):
            file.unlink()
        return taken

    def bare() -> float:
        _rest()
        return bare_at_once()

    def rate(what: str, taken: float) -> Figure:
        positions = f"{PROMPTS * LENGTH / taken:,.0f} positions a second"
        return Figure(f"Million logits a second, {what}", rows.size / taken / 1e6, positions)

    nights = _Nights(lab, str(lab.folder / "farm.db"))
    works = (
        bare,
        bare_at_once,
        partial(nights.new, cores[:2]),
        partial(nights.new, cores[:1]),
        partial(nights.same, cores[:2]),
    )
    theirs, again, ours, alone, same = lab.medians(*works, repeats=2 * lab.repeats + 1)
    yield ratio(f"{_WHAT} on 2 cores, over hashing and saving them", ours, theirs, "s", 1.5)
    yield ratio("The same, over hashing and saving them into memory that was just freed", ours, again, "s")
    for count in sorted({2, len(cores)}) if len(cores) > 1 else ():
        taken = ours if count == 2 else lab.medians(partial(nights.new, cores))[0]
        what = f"The same, gain from each added core up to {count}, % of linear"
        source = f"{taken:.3g} s, and {alone:.3g} s on one core"
        yield Figure(what, 100 * (alone / taken - 1) / (count - 1), source, at_least=80)
    yield rate("new, on 2 cores", ours)
    yield rate("unchanged", same)
    cold, warm = lab.medians(partial(nights.cold, cores[:2]), partial(nights.new, cores[:2]))
    yield ratio("The same on a node that has not seen the reference, over one that has", cold, warm, "s", 1.5)
    with Postgres(fsync=True) as server:
        nights = _Nights(lab, server.new_database())
        yield rate("new, with PostgreSQL on the same cores", *lab.medians(partial(nights.new, cores[:2])))


def _write_rows(folder: Path) -> Logits:
    """Saves a reference and a run for the engine, and returns the run."""
    random = np.random.default_rng(0)
    reference = np.lib.format.open_memmap(folder / "float64.npy", "w+", "f8", (PROMPTS, LENGTH, VOCABULARY))
    rows = np.empty(reference.shape, np.uint16)
    for at in np.ndindex(PROMPTS, LENGTH):
        reference[at] = random.normal(0, 3, VOCABULARY)
        noisy = (reference[at] + random.normal(0, _ERROR, VOCABULARY)).astype(np.float32)
        rows[at] = (noisy.view(np.uint32) + 0x8000) >> 16
    np.save(folder / "bfloat16.npy", rows)
    return rows


class _Nights:
    """Sweeps in this process, with a real engine process and database. The first stores the reference."""

    def __init__(self, lab: Lab, db: str) -> None:
        self._cache = lab.folder / "cache"
        self._farm = Farm(lab.folder, db, {"FARM_CACHE": str(self._cache)})
        self._model = lab.tiny_model("wide", vocab_size=VOCABULARY, max_position_embeddings=LENGTH)
        self._numbers, self._night = itertools.count(1), 0
        self.new(sorted(os.sched_getaffinity(0)))

    def new(self, cores: list[int]) -> float:
        self._night = next(self._numbers)
        return self._sweep(cores, "noise")

    def same(self, cores: list[int]) -> float:
        return self._sweep(cores, "identical")

    def cold(self, cores: list[int]) -> float:
        shutil.rmtree(self._cache / "blocks", ignore_errors=True)
        return self.new(cores)

    def _sweep(self, cores: list[int], verdict: str) -> float:
        env = {"PYTHONPATH": str(Path(__file__).parent), "ROWS_PATH": str(self._farm.folder)}
        engine = {"engine": "ready_engine:ReadyEngine", "env": env}
        target = engine | {
            "name": "ready",
            "dtype": "bfloat16",
            "env": env | {"NIGHT_PATH": str(self._night)},
        }
        job = {
            "name": "bench",
            "models": [self._model],
            "prompts": [{"ids": list(range(first, first + LENGTH))} for first in range(3, 3 + PROMPTS)],
            "paths": ["prefill"],
            "reference": engine | {"dtype": "float64"},
            "targets": [target],
        }
        _rest()
        with _on(cores), _stopwatch() as spans:
            sweep = self._farm.submit(job)
        assert [run["verdict"] for run in sweep["runs"]] == [verdict], sweep
        return spans[-1]


def _rest() -> None:
    """Leaves the machine in one state, whatever ran before."""
    os.sync()
    time.sleep(_REST_SECONDS)


@contextmanager
def _on(cores: list[int]) -> Iterator[None]:
    """Threads and processes that are started meanwhile inherit it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def _stopwatch() -> Iterator[list[float]]:
    """Seconds for each order, from the engine's word that it begins until all of it is committed."""
    spans: list[float] = []
    take, began = Ingest.take, 0.0

    def timed(ingest: Ingest, message: Message) -> Iterator[object]:
        nonlocal began
        if isinstance(message, Begin):
            began = time.perf_counter()
        updates = list(take(ingest, message))
        if isinstance(message, Scored):
            spans.append(time.perf_counter() - began)
        return iter(updates)

    with mock.patch.object(Ingest, "take", timed):
        yield spans
