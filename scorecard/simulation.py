"""Simulated histories. The logits are random numbers; the archive, baselines and rules are the real ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from farm.analysis.judge import judge
from farm.plan import Cell, Model, Plan, Prompt, Reference, Source, Target
from farm.store import pins
from farm.store.blocks import Blocks
from farm.store.catalogue import store_facts, store_model
from farm.store.lanes import Lanes
from farm.store.migrate import open_database
from farm.store.records import Run, sweep_runs
from farm.store.runs import Resolved, Witness, attach_logits, finish_run
from farm.store.schema import runs
from farm.store.sweeps import NewRun, add_runs, create_sweep
from farm.store.writer import MatrixWriter, Stored

_LENGTHS = (12, 48, 75, 27)
_VOCABULARY = 64
_DTYPE = "bfloat16"
#: As a share of the logits' spread, which is about what bfloat16 has.
_ERROR = 0.01

#: Deviations of the log of the error, each drawn afresh every night.
NIGHT_SCATTER, PROMPT_SCATTER, POSITION_SCATTER = 0.05, 0.05, 0.25

_SOURCE = Source("folder", "simulated", "simulated")
_TARGET = Target("device", "simulated", _DTYPE, device="cuda", gpus=1)
_PROMPTS = tuple(Prompt(index, (1,) * length) for index, length in enumerate(_LENGTHS))
_REFERENCE = Reference(_SOURCE, Target("reference", "simulated", "float64"))
_MODEL = Model("simulated", _SOURCE, _REFERENCE, _PROMPTS, _VOCABULARY, 0, "simulated")
_CELL = Cell(_MODEL.name, _TARGET.name, "prefill", tuple(range(len(_PROMPTS))))
_PLAN = Plan("simulated", None, (_MODEL,), (_TARGET,), (_CELL,))


@dataclass(frozen=True)
class Night:
    #: The error, as a multiple of the honest one.
    level: float = 1.0
    version: str = "1"


def steady(count: int, *, nights_per_version: int) -> Iterator[Night]:
    return (Night(1.0, str(night // nights_per_version)) for night in range(count))


def creeping(count: int, rate: float, *, new_software: bool) -> Iterator[Night]:
    return (Night((1 + rate) ** night, str(night * new_software)) for night in range(count))


def simulate(file: Path, nights: Iterable[Night], seed: int) -> Iterator[Run]:
    """Each night's run, judged, on a device that never repeats itself."""
    device = _Device(file, seed)
    return map(device.run, nights)


class _Device:
    def __init__(self, file: Path, seed: int) -> None:
        self._database = open_database(f"sqlite:///{file}", create=True)
        self._blocks = Blocks(self._database)
        self._random = np.random.default_rng(seed)
        self._stored = self._database.write(lambda connection: store_model(connection, _MODEL))
        self._exact = [self._random.standard_normal((length, _VOCABULARY)) for length in _LENGTHS]
        # Some positions are harder than others on any device.
        self._hardness = [self._random.lognormal(0, 0.3, (length, 1)) for length in _LENGTHS]
        self._reference = self._write(self._exact, [None] * len(_LENGTHS))
        self._pin = self._database.write(partial(self._make_pin, twin=self._rounded(1.0)))

    def run(self, night: Night) -> Run:
        logits = self._rounded(night.level)
        return self._database.write(partial(self._sweep, logits=logits, version=night.version))

    def _rounded(self, level: float) -> list[Stored]:
        random = self._random
        level *= _ERROR * random.lognormal(0, NIGHT_SCATTER)
        logits = []
        for exact, hardness in zip(self._exact, self._hardness, strict=True):
            luck = random.lognormal(0, PROMPT_SCATTER) * random.lognormal(0, POSITION_SCATTER, hardness.shape)
            logits.append(
                (exact + level * luck * hardness * random.standard_normal(exact.shape)).astype("f4")
            )
        return self._write(logits, [stored.matrix_id for stored in self._reference])

    def _write(
        self, logits: Iterable[NDArray[np.floating]], references: Iterable[int | None]
    ) -> list[Stored]:
        stored = []
        for prompt, prompt_id, values, reference in zip(
            _PROMPTS, self._stored.prompt_ids, logits, references, strict=True
        ):
            writer = MatrixWriter(self._blocks, Lanes(1), prompt_id, prompt.ids, reference)
            writer.add(values)
            stored.append(writer.finish())
        return stored

    def _make_pin(self, connection: Connection, twin: list[Stored]) -> int:
        pin = pins.add_pin(connection, self._stored.weights_id, pins.DEFAULT, _MODEL.name, _REFERENCE)
        software_id = store_facts(connection, {"engine_version": "0"})
        for role, stored in ((pins.REFERENCE, self._reference), (_DTYPE, twin)):
            pins.pin_logits(connection, pin.id, role, stored, software_id, "simulated CPU")
        return pin.id

    def _sweep(self, connection: Connection, logits: list[Stored], version: str) -> Run:
        sweep_id = create_sweep(connection, _PLAN, trial=False, tags={})
        add_runs(connection, sweep_id, _PLAN, {_MODEL.name: self._stored}, [NewRun(_CELL, "node", "GPU")])
        connection.execute(runs.update().filter_by(sweep_id=sweep_id).values(reference_id=self._pin))
        (run,) = sweep_runs(connection, sweep_id)
        witness = Witness({"engine_version": version}, "simulated GPU")
        finish_run(connection, run.id, _TARGET, witness, Resolved(_DTYPE, {"dtype": _DTYPE}, None))
        attach_logits(connection, run.id, _PROMPTS, dict(enumerate(logits)))
        judge(connection, sweep_id)
        return sweep_runs(connection, sweep_id)[0]
