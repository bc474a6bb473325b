"""Fills a real archive with made-up logits, so that histories can be judged with no engine and no Ray."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial

import numpy as np
from numpy.typing import NDArray

from farm.errors import Obstacle
from farm.measure.listed import log_softmax
from farm.plan import Cell, Plan, PlannedModel, PlannedPrompt
from farm.store import pins
from farm.store.blocks import Blocks
from farm.store.catalogue import store_facts, store_model
from farm.store.database import Connection, Database
from farm.store.prune import prune
from farm.store.runs import (
    Resolved,
    Witness,
    abandon_runs,
    add_calls,
    attach_audit,
    attach_logits,
    finish_run,
    set_reference,
)
from farm.store.series import ROWS
from farm.store.signatures import store_signatures
from farm.store.stored_runs import Run, sweep_runs
from farm.store.sweeps import NewRun, add_runs, create_sweep
from farm.store.writer import Lanes, MatrixWriter, Stored
from farm.sweep.judge import judge
from farm.verdict.audits.counts import count_rows
from farm.verdict.audits.encoding import encode
from farm_workers.arithmetic import SETTING
from farm_workers.audits.observations import Audit
from farm_workers.blocks import listed_row
from farm_workers.calls import CallRows, Calls
from farm_workers.protocol import Failure
from farm_workers.signatures.arrays import FLIPS, Arrays, pack

Rows = NDArray[np.floating]
#: A model's logits for each prompt.
Scorer = Callable[[PlannedPrompt], Rows]


@dataclass(frozen=True)
class Engine:
    """What an engine would have said and computed in one run."""

    software: Mapping[str, str]
    precision: str
    #: None if it refuses the path.
    score: Scorer | None
    hardware: str = "simulated CPU"
    #: On a path of several calls, the rows of each: all of a prompt's, or its last ones.
    calls: Mapping[str, Scorer] = field(default_factory=dict)
    #: For a server: how many tokens a row lists, and the text that it wrote in place of the job's prompts.
    top_k: int | None = None
    own_text: Sequence[PlannedPrompt] = ()
    #: On an audit's path, what it found.
    audit: Audit | None = None
    arithmetic: str | None = None


@dataclass(frozen=True)
class _Result:
    engine: Engine
    prompts: Sequence[PlannedPrompt]
    #: By slot, the run's own logits, and then each call's. None if the path was refused.
    logits: dict[int, Stored] | None = None
    calls: dict[str, dict[int, Stored]] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Reference:
    pin_id: int
    exact: Scorer
    twins: Mapping[str, Scorer]
    flips: Callable[[PlannedPrompt], Arrays] | None
    #: By each prompt's token ids and kept positions.
    logits: dict[tuple[object, ...], Stored] = field(default_factory=dict)

    def of(self, prompt: PlannedPrompt) -> Stored:
        return self.logits[prompt.ids, prompt.kept]


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._blocks = Blocks(database)
        #: By model.
        self._pins: dict[str, _Reference] = {}
        #: Most nights repeat the last one's bits.
        self._measured: dict[tuple[object, ...], Stored] = {}

    def pin(
        self,
        model: PlannedModel,
        exact: Scorer,
        twins: Mapping[str, Scorer],
        flips: Callable[[PlannedPrompt], Arrays] | None = None,
        request: str = pins.DEFAULT,
    ) -> None:
        """Put a reference in force for the model."""

        def add(connection: Connection) -> int:
            weights_id = store_model(connection, model).weights_id
            return pins.add_pin(connection, weights_id, request, model.name, model.reference).id

        self._pins[model.name] = _Reference(self.database.write(add), exact, twins, flips)
        self.extend(model)

    def extend(self, model: PlannedModel) -> None:
        """Have the reference score those of the model's prompts that it lacks."""
        reference = self._pins[model.name]
        new = [prompt for prompt in model.prompts if (prompt.ids, prompt.kept) not in reference.logits]
        if not new:
            return
        ids = self.database.write(partial(store_model, model=replace(model, prompts=tuple(new)))).prompt_ids
        for prompt, prompt_id in zip(new, ids, strict=True):
            writer = MatrixWriter(self._blocks, Lanes(1), prompt_id, prompt.ids, None, prompt.kept)
            writer.add(_kept(reference.exact, prompt))
            reference.logits[prompt.ids, prompt.kept] = writer.finish()
        roles = {pins.REFERENCE: list(map(reference.of, new))} | {
            dtype: [self._measure(reference.of(p), p, _kept(score, p), p.kept) for p in new]
            for dtype, score in reference.twins.items()
        }

        def add(connection: Connection) -> None:
            software_id = store_facts(connection, {"engine_version": "0"})
            for role, logits in roles.items():
                pins.pin_logits(connection, reference.pin_id, role, logits, software_id, "simulated CPU")
            if flips := reference.flips:
                found = {prompt_id: pack(flips(p)) for p, prompt_id in zip(new, ids, strict=True)}
                store_signatures(connection, reference.pin_id, pins.REFERENCE, FLIPS, found)

        self.database.write(add)

    def add_twin(self, model: str, role: str, score: Scorer, prompts: Sequence[PlannedPrompt]) -> None:
        reference = self._pins[model]
        logits = [self._measure(reference.of(p), p, _kept(score, p), p.kept) for p in prompts]

        def add(connection: Connection) -> None:
            software_id = store_facts(connection, {"engine_version": "0"})
            pins.pin_logits(connection, reference.pin_id, role, logits, software_id, "simulated CPU")

        self.database.write(add)

    def score(self, plan: Plan, engines: Callable[[str, str, str], Engine], *, trial: bool = False) -> int:
        """Store a sweep's runs without judging them. `engines` is given a model, target and path."""
        for model in plan.models:
            self.extend(model)
        results = [self._run(plan, cell, engines(cell.model, cell.target, cell.path)) for cell in plan.cells]

        def add(connection: Connection) -> int:
            sweep_id = create_sweep(connection, plan, trial=trial, tags={})
            models = {model.name: store_model(connection, model) for model in plan.models}
            new = [NewRun(c, *[r.engine.hardware] * 2) for c, r in zip(plan.cells, results, strict=True)]
            add_runs(connection, sweep_id, plan, models, new)
            for name in models:
                set_reference(connection, sweep_id, name, self._pins[name].pin_id)
            for run, result in zip(sweep_runs(connection, sweep_id), results, strict=True):
                _end(connection, plan, run, result)
            return sweep_id

        return self.database.write(add)

    def judge(self, sweep_id: int) -> list[Run]:
        self.database.write(partial(judge, sweep_id=sweep_id))
        return self.database.read(partial(sweep_runs, sweep_id=sweep_id))

    def prune(self) -> None:
        prune(self.database, timedelta(0))
        self._measured.clear()

    def _run(self, plan: Plan, cell: Cell, engine: Engine) -> _Result:
        prompts, reference = engine.own_text or plan.model(cell.model).prompts, self._pins[cell.model]
        if (score := engine.score) is None or engine.audit:
            return _Result(engine, prompts)

        def stored(slot: int, values: Rows, first: int = 0) -> Stored:
            kept = [position for position in prompts[slot].positions() if position >= first]
            return self._measure(reference.of(prompts[slot]), prompts[slot], values, kept, engine.top_k)

        if not engine.calls:
            rows = {slot: _kept(score, prompts[slot]) for slot in cell.slots}
            return _Result(engine, prompts, {slot: stored(slot, values) for slot, values in rows.items()})
        by_ids = {prompt.ids: prompt for prompt in prompts}

        def on_ids(scorer: Scorer) -> Callable[[Sequence[int]], Rows]:
            return lambda ids: scorer(by_ids[tuple(ids)])

        asked = [prompts[slot].for_engine() for slot in cell.slots]
        calls = Calls(asked, on_ids(score), {name: on_ids(call) for name, call in engine.calls.items()})
        sent: list[CallRows] = []
        calls.listener = sent.append
        parts = [(cell.slots[place], values) for place, values in calls]
        own = {slot: stored(slot, np.concatenate([v for s, v in parts if s == slot])) for slot in cell.slots}
        given = {(r.call, r.prompt): stored(cell.slots[r.prompt], r.values, r.first) for r in sent}
        made = {
            name: {cell.slots[place]: given[source, place] for place, source in enumerate(sources) if source}
            for name, sources in calls.sources.items()
        }
        return _Result(engine, prompts, own, made, calls.refusals)

    def _measure(
        self,
        reference: Stored,
        prompt: PlannedPrompt,
        values: Rows,
        kept: Sequence[int] | None = None,
        top_k: int | None = None,
    ) -> Stored:
        key = reference, hash(values.tobytes()), top_k
        if key not in self._measured:
            listing = (values.shape[1], top_k) if top_k else None
            ids = (reference.prompt_id, prompt.ids, reference.matrix_id)
            writer = MatrixWriter(self._blocks, Lanes(1), *ids, kept, listing)
            writer.add(np.array([_listed(row, top_k) for row in values]) if top_k else values)
            self._measured[key] = writer.finish()
        return self._measured[key]


def _kept(score: Scorer, prompt: PlannedPrompt) -> Rows:
    return score(prompt)[list(prompt.positions())]


def _listed(logits: Rows, top_k: int) -> Rows:
    """A row as a server gives it."""
    logprobs = log_softmax(logits)
    likeliest = np.argsort(-logprobs)[:top_k].tolist()
    return listed_row({token: logprobs[token] for token in likeliest}, logprobs[likeliest[-1]], top_k)


def _end(connection: Connection, plan: Plan, run: Run, result: _Result) -> None:
    engine = result.engine
    target, witness = plan.target(run.target), Witness(engine.software, engine.hardware)
    if result.logits is None and not engine.audit:
        abandon_runs(
            connection, [run.id], Obstacle(Failure.UNSUPPORTED, "it has no such path"), seen=(target, witness)
        )
        return
    settings = {"dtype": target.dtype or engine.precision} | (
        {ROWS: f"top {engine.top_k}"} if engine.top_k else {}
    )
    settings |= {SETTING: engine.arithmetic} if engine.arithmetic else {}
    finish_run(connection, run.id, target, witness, Resolved(engine.precision, settings, None))
    if engine.audit:
        attach_audit(connection, run.id, encode(engine.audit), count_rows(engine.audit))
    else:
        attach_logits(connection, run.id, result.prompts, result.logits or {})
    if result.calls:
        add_calls(connection, run.id, result.prompts, result.calls, result.refusals)
