"""Simulated histories. The logits are random numbers; the archive, baselines and rules are the real ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from farm.plan import Cell, Plan, PlannedModel, PlannedPrompt, PlannedTarget, Reference, Source
from farm.store.migrate import open_database
from farm.store.stored_runs import Run
from scorecard.archive import Archive, Engine, Rows

_LENGTHS = (12, 48, 75, 27)
_VOCABULARY = 64
_DTYPE = "bfloat16"
#: As a share of the logits' spread, which is about what bfloat16 has.
_ERROR = 0.01

#: Deviations of the log of the error, each drawn afresh every night.
NIGHT_SCATTER, PROMPT_SCATTER, POSITION_SCATTER = 0.05, 0.05, 0.25

_SOURCE = Source("folder", "simulated", "simulated")
_TARGET = PlannedTarget("device", "simulated", _DTYPE, device="cuda", gpus=1)
_PROMPTS = tuple(PlannedPrompt(index, (1,) * length) for index, length in enumerate(_LENGTHS))
_REFERENCE = Reference(_SOURCE, PlannedTarget("reference", "simulated", "float64"))
_MODEL = PlannedModel("simulated", _SOURCE, _REFERENCE, _PROMPTS, _VOCABULARY, 0, "simulated")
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
        self._archive = Archive(open_database(f"sqlite:///{file}", create=True))
        self._random = np.random.default_rng(seed)
        self._exact = [self._random.standard_normal((length, _VOCABULARY)) for length in _LENGTHS]
        # Some positions are harder than others on any device.
        self._hardness = [self._random.lognormal(0, 0.3, (length, 1)) for length in _LENGTHS]
        twin = self._rounded(1.0)
        self._archive.pin(_MODEL, lambda p: self._exact[p.index], {_DTYPE: lambda p: twin[p.index]})

    def run(self, night: Night) -> Run:
        logits = self._rounded(night.level)
        engine = Engine({"engine_version": night.version}, _DTYPE, lambda p: logits[p.index], "simulated GPU")
        return self._archive.judge(self._archive.score(_PLAN, lambda *cell: engine))[0]

    def _rounded(self, level: float) -> list[Rows]:
        random = self._random
        level *= _ERROR * random.lognormal(0, NIGHT_SCATTER)
        logits = []
        for exact, hardness in zip(self._exact, self._hardness, strict=True):
            luck = random.lognormal(0, PROMPT_SCATTER) * random.lognormal(0, POSITION_SCATTER, hardness.shape)
            logits.append(
                (exact + level * luck * hardness * random.standard_normal(exact.shape)).astype("f4")
            )
        return logits
