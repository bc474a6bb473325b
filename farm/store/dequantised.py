"""Which quantised weights a run holds, and its errors against the reference on those very weights."""

import re
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, func, select

from farm.engines import READABLE, WeightFormat, traits
from farm.measure.positions import Positions, summarise
from farm.plan import CHECKPOINT, PlannedModel, PlannedTarget
from farm.store.catalogue import load_facts
from farm.store.measurements import load_measurements
from farm.store.pins import dequantised_role
from farm.store.schema import measurements, pinned_logits, run_prompts, runs
from farm.store.series import WEIGHTS_FILE
from farm.store.stored_runs import Run, find_runs
from farm.verdict.rules.tolerances import Twin
from farm_workers.arithmetic import ARITHMETICS, SETTING, Arithmetic
from farm_workers.paths import PATH_TABLE

#: A setting that may quantise the cache, which no twin imitates.
_CACHE = re.compile(r"cache[-_](type|dtype|impl)|\s-ct[kv]\b", re.IGNORECASE)
_FLOATS = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Held:
    role: str
    #: What the run computes in, between its roundings of activations.
    dtype: str
    #: As `PlannedModel.dequantised` has it.
    weights: str = CHECKPOINT
    #: The node that has the file, if the farm quantised it.
    node: str | None = None
    #: If the run keeps its sums in float16, the arithmetic that its twin imitates.
    arithmetic: str | None = None

    @property
    def twin_role(self) -> str:
        return f"{self.role}:{Twin(self.dtype, arithmetic=self.arithmetic).role}"


def held_by(connection: Connection, run: Run, model: PlannedModel, target: PlannedTarget) -> Held | None:
    """None unless the farm has the run's quantised weights, and nothing else about the run is quantised."""
    measured = run.rms_error is not None or PATH_TABLE[run.path].has_replies
    if run.precision != "quantised" or not measured or target.url:
        return None
    settings, resolved = run.settings or {}, load_facts(connection, run.settings_id)
    if _CACHE.search(str(settings)) or "cache" in resolved.get("precision_set_by", ""):
        return None
    # Any other arithmetic is far finer than the rounding of activations.
    sums = name if ARITHMETICS.get(name := resolved.get(SETTING, ""), Arithmetic()).sums_every else None
    dtype = run.dtype if run.dtype in _FLOATS else "bfloat16"
    if traits(run.engine).weights is WeightFormat.GGUF or target.weights:
        file = settings.get(WEIGHTS_FILE)
        if not file or not (model.gguf or run.quant):
            return None
        dtype = dtype if target.weights else "float32"
        return Held(dequantised_role(file), dtype, file, None if model.gguf else run.node, sums)
    if model.quantisation not in READABLE:
        return None
    return Held(dequantised_role(model.source.weights_hash), dtype, arithmetic=sums)


def dequantised_errors(connection: Connection, run: Run, role: str) -> dict[int, Positions]:
    """By prompt, as far as the run has been measured."""
    mine, theirs = run_prompts.c, pinned_logits.c
    query = (
        select(mine.prompt_id, measurements.c.id)
        .join(pinned_logits, theirs.prompt_id == mine.prompt_id)
        .join(
            measurements,
            (measurements.c.matrix_id == mine.matrix_id)
            & (measurements.c.reference_matrix_id == theirs.matrix_id)
            & (measurements.c.prompt_id == mine.prompt_id),
        )
        .where(mine.run_id == run.id, theirs.reference_id == run.reference_id, theirs.role == role)
    )
    ids = {row.prompt_id: row.id for row in connection.execute(query)}
    loaded = load_measurements(connection, ids.values())
    return {prompt_id: loaded[measurement_id] for prompt_id, measurement_id in ids.items()}


def summarise_dequantised(connection: Connection, run: Run, role: str) -> None:
    summary = summarise(np.concatenate(list(dequantised_errors(connection, run, role).values())))
    values = {"dequantised_mean_kl": summary.mean_kl, "dequantised_rms_error": summary.rms_error}
    connection.execute(runs.update().filter_by(id=run.id).values(values))


def dequantised_examples(connection: Connection, pin_id: int) -> list[Run]:
    """The latest run of each series that has been measured against dequantised weights under this pin."""
    latest = select(func.max(runs.c.id)).filter_by(reference_id=pin_id).group_by(runs.c.series_id)
    measured = latest.where(runs.c.dequantised_rms_error.is_not(None))
    return find_runs(connection, runs.c.id.in_(connection.scalars(measured).all()))
