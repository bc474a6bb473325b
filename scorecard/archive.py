"""Fills a real archive with made-up logits, so that histories can be judged with no engine and no Ray."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

import numpy as np
from numpy.typing import NDArray

from farm.errors import Obstacle
from farm.plan import Model, Plan, Prompt
from farm.store import pins
from farm.store.blocks import Blocks
from farm.store.catalogue import store_facts, store_model
from farm.store.database import Connection, Database
from farm.store.prune import prune
from farm.store.records import Run, sweep_runs
from farm.store.runs import Resolved, Witness, abandon_runs, attach_logits, finish_run, set_reference
from farm.store.signatures import store_signatures
from farm.store.sweeps import NewRun, add_runs, create_sweep
from farm.store.writer import Lanes, MatrixWriter, Stored
from farm.sweep.judge import judge
from farm_workers.protocol import Failure
from farm_workers.signatures.records import FLIPS, Arrays, pack

Rows = NDArray[np.floating]
#: A model's logits for each prompt.
Scorer = Callable[[Prompt], Rows]


@dataclass(frozen=True)
class Engine:
    """What an engine would have said and computed in one run."""

    software: Mapping[str, str]
    precision: str
    #: None if it refuses the path.
    score: Scorer | None
    hardware: str = "simulated CPU"
    #: On a path of several calls, the last rows that each gives, or None if it raises.
    calls: Mapping[str, Scorer | None] = field(default_factory=dict)


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._blocks = Blocks(database)
        #: By model: its reference's id, and that reference's logits for each prompt's token ids.
        self._pins: dict[str, tuple[int, dict[tuple[int, ...], Stored]]] = {}
        #: Most nights repeat the last one's bits.
        self._measured: dict[tuple[Stored, int], Stored] = {}

    def pin(
        self,
        model: Model,
        exact: Scorer,
        twins: Mapping[str, Scorer],
        flips: Callable[[Prompt], Arrays] | None = None,
    ) -> None:
        """Put a reference in force for the model, on all the prompts that it will be given."""
        stored = self.database.write(partial(store_model, model=model))
        prompts = list(zip(model.prompts, stored.prompt_ids, strict=True))
        reference = {p.ids: self._write(prompt_id, p, exact(p), None) for p, prompt_id in prompts}
        roles = {pins.REFERENCE: list(reference.values())} | {
            dtype: [self._measure(reference[p.ids], p, score(p)) for p in model.prompts]
            for dtype, score in twins.items()
        }

        def add(connection: Connection) -> int:
            pin = pins.add_pin(connection, stored.weights_id, pins.DEFAULT, model.name, model.reference)
            software_id = store_facts(connection, {"engine_version": "0"})
            for role, logits in roles.items():
                pins.pin_logits(connection, pin.id, role, logits, software_id, "simulated CPU")
            if flips:
                found = {prompt_id: pack(flips(prompt)) for prompt, prompt_id in prompts}
                store_signatures(connection, pin.id, pins.REFERENCE, FLIPS, found)
            return pin.id

        self._pins[model.name] = self.database.write(add), reference

    def score(self, plan: Plan, engines: Callable[[str, str, str], Engine], *, trial: bool = False) -> int:
        """Store a sweep's runs without judging them. `engines` is given a model, target and path."""
        results = []
        for cell in plan.cells:
            engine, prompts = engines(cell.model, cell.target, cell.path), plan.model(cell.model).prompts
            reference = self._pins[cell.model][1]
            logits = engine.score and {
                slot: self._measure(reference[prompts[slot].ids], prompts[slot], engine.score(prompts[slot]))
                for slot in cell.slots
            }
            results.append((engine, logits))

        def add(connection: Connection) -> int:
            sweep_id = create_sweep(connection, plan, trial=trial, tags={})
            models = {model.name: store_model(connection, model) for model in plan.models}
            new = [NewRun(c, e.hardware, e.hardware) for c, (e, _) in zip(plan.cells, results, strict=True)]
            add_runs(connection, sweep_id, plan, models, new)
            for name in models:
                set_reference(connection, sweep_id, name, self._pins[name][0])
            for run, result in zip(sweep_runs(connection, sweep_id), results, strict=True):
                _end(connection, plan, run, *result)
            return sweep_id

        return self.database.write(add)

    def judge(self, sweep_id: int) -> list[Run]:
        self.database.write(partial(judge, sweep_id=sweep_id))
        return self.database.read(partial(sweep_runs, sweep_id=sweep_id))

    def prune(self) -> None:
        prune(self.database, timedelta(0))
        self._measured.clear()

    def _measure(self, reference: Stored, prompt: Prompt, values: Rows) -> Stored:
        key = reference, hash(values.tobytes())
        if key not in self._measured:
            self._measured[key] = self._write(reference.prompt_id, prompt, values, reference.matrix_id)
        return self._measured[key]

    def _write(self, prompt_id: int, prompt: Prompt, values: Rows, reference_id: int | None) -> Stored:
        writer = MatrixWriter(self._blocks, Lanes(1), prompt_id, prompt.ids, reference_id)
        writer.add(values)
        return writer.finish()


def _end(
    connection: Connection, plan: Plan, run: Run, engine: Engine, logits: dict[int, Stored] | None
) -> None:
    target, witness = plan.target(run.target), Witness(engine.software, engine.hardware)
    if logits is None:
        abandon_runs(
            connection, [run.id], Obstacle(Failure.UNSUPPORTED, "it has no such path"), seen=(target, witness)
        )
        return
    finish_run(
        connection, run.id, target, witness, Resolved(engine.precision, {"dtype": str(target.dtype)}, None)
    )
    attach_logits(connection, run.id, plan.model(run.model).prompts, logits)
