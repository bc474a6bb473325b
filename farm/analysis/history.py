"""The archive as it stood when a sweep began, with that sweep's own runs beside it."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from packaging.version import InvalidVersion, Version
from sqlalchemy import Connection

from farm.store.baselines import Baseline, baselines_of, evidence_of
from farm.store.catalogue import load_facts
from farm.store.measurements import load_measurements
from farm.store.pins import REFERENCE, Pin, load_pin, pinned
from farm.store.records import Run, errors_of, sweep_runs
from farm.store.sweeps import load_plan, load_sweep
from farm.verdict.rules.pairing import Errors, Usual
from farm.verdict.rules.tolerances import critical_z
from farm.verdict.rules.twins import twin_for


class History:
    """Runs of one model are judged one after another, so small caches serve a sweep of any size."""

    def __init__(self, connection: Connection, sweep_id: int) -> None:
        self.connection = connection
        self.sweep = load_sweep(connection, sweep_id)
        self.plan = load_plan(connection, sweep_id)
        self.mark: int = self.sweep.history_mark
        self.runs = sweep_runs(connection, sweep_id, reruns=True)
        self.z = critical_z(sum(run.rerun_of is None for run in self.runs))
        self.errors = lru_cache(64)(self._errors)
        self.usual = lru_cache(16)(self._usual)
        self.twin = lru_cache(16)(self._twin)
        self.pin = lru_cache(None)(self._pin)
        self.reference_version = lru_cache(None)(self._reference_version)
        self.facts = lru_cache(None)(self._facts)
        self._by_cell: dict[tuple[str, str, str | None], list[Run]] = defaultdict(list)
        self._by_family: dict[str | None, list[Run]] = defaultdict(list)
        for run in self.runs:
            if run.state == "scored":
                self._by_family[run.family].append(run)
                if run.rerun_of is None:
                    self._by_cell[run.model, run.target, run.node_class].append(run)

    def baselines(self, run: Run, *, peers: bool = False) -> list[Baseline]:
        """The earliest first. Ties go by version, so the order of a sweep's runs never matters."""
        found = baselines_of(self.connection, run, self.mark, peers=peers)
        return sorted(found, key=lambda b: (b.first_order, version_key(b.engine_version), b.software_id))

    def beside(self, run: Run, target: str) -> list[Run]:
        """This sweep's scored runs of a target on the same model and node, or failing that the same class."""
        found = self._by_cell[run.model, target, run.node_class]
        return [other for other in found if other.node == run.node] or found

    def kin(self, run: Run) -> list[Run]:
        """This sweep's scored runs, reruns too, that differ from `run` only in where they ran."""
        return [
            other
            for other in self._by_family[run.family]
            if other.engine_version == run.engine_version and other.id != run.id
        ]

    def _errors(self, run_id: int) -> Errors:
        return errors_of(self.connection, run_id)

    def _usual(self, baseline_id: int) -> tuple[dict[int, Usual], float]:
        found = evidence_of(self.connection, baseline_id, self.mark)
        return {prompt_id: Usual.of(runs) for prompt_id, runs in found.errors.items()}, found.spread

    def _twin(self, pin_id: int, precision: str) -> dict[int, Usual]:
        twin = twin_for(precision, self.pin(pin_id).recipe.target.dtype)
        rows = pinned(self.connection, pin_id, twin.dtype) if twin else {}
        loaded = load_measurements(self.connection, (row.measurement_id or 0 for row in rows.values()))
        factor = twin.factor if twin else 1.0
        return {
            prompt_id: Usual.of([loaded[row.measurement_id or 0]], factor) for prompt_id, row in rows.items()
        }

    def _pin(self, pin_id: int) -> Pin:
        pin = load_pin(self.connection, pin_id)
        assert pin is not None, "a run's reference is a foreign key"
        return pin

    def _reference_version(self, pin_id: int) -> str | None:
        row = next(iter(pinned(self.connection, pin_id, REFERENCE).values()), None)
        return self.facts(row.software_id).get("engine_version") if row else None

    def _facts(self, set_id: int | None) -> dict[str, str]:
        return load_facts(self.connection, set_id)


@lru_cache(1024)
def version_key(version: str | None) -> tuple[Version, str]:
    try:
        return Version(version or "0"), ""
    except InvalidVersion:
        return Version("0"), version or ""


def last_good(run: Run, baselines: Iterable[Baseline]) -> Baseline | None:
    """The run's own software if it is known; else the nearest version before it; else the nearest after."""
    ordered = sorted(baselines, key=lambda b: (version_key(b.engine_version), b.first_order, b.software_id))
    own = [b for b in ordered if b.software_id == run.software_id]
    earlier = [b for b in ordered if version_key(b.engine_version) <= version_key(run.engine_version)]
    return next(iter(own or earlier[-1:] or ordered), None)
