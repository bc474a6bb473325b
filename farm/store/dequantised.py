"""Which quantised weights a run holds, and its errors against the reference on those very weights."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np
from sqlalchemy import Connection, func, select

from farm.engines import READABLE, WeightFormat, traits
from farm.measure.positions import Positions, summarise
from farm.plan import CHECKPOINT, Gguf, PlannedModel, PlannedTarget
from farm.store.catalogue import load_facts
from farm.store.measurements import load_measurements
from farm.store.pins import dequantised_role
from farm.store.schema import measurements, pinned_logits, run_prompts, runs
from farm.store.series import WEIGHTS_FILE
from farm.store.stored_runs import Run, find_runs
from farm.verdict.rules.tolerances import Twin, twin_for
from farm_workers import kv_caches
from farm_workers.arithmetic import ARITHMETICS, SETTING, Arithmetic
from farm_workers.paths import PATH_TABLE

#: A setting that may quantise the cache, in a way that the run did not record.
_CACHE = re.compile(r"cache[-_](type|dtype|impl)|\s-ct[kv]\b", re.IGNORECASE)
#: The finest first.
_FLOATS = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Held:
    role: str
    #: What the run computes in, between its roundings of activations.
    dtype: str
    #: As `PlannedModel.dequantised` has it. None if only the cache is quantised.
    weights: str | None = CHECKPOINT
    #: The node that has the file, if the farm quantised it.
    node: str | None = None
    #: If the run keeps its sums in float16, the arithmetic that its twin imitates.
    arithmetic: str | None = None
    #: If its KV cache is quantised, the types of its keys and of its values.
    cache: tuple[str, ...] = ()
    #: Whether its quantised layers round their inputs too.
    rounds_inputs: bool = True

    @property
    def is_float32(self) -> bool:
        """Whether nothing but the weights is coarser than float32, the dtype of the dequantised reference."""
        return self.dtype == "float32" and not (self.rounds_inputs or self.cache or self.arithmetic)

    @property
    def twin(self) -> Twin:
        stand_in = twin_for("float32", "float32") if self.is_float32 else None
        return stand_in or Twin(self.dtype, arithmetic=self.arithmetic)

    @property
    def twin_role(self) -> str:
        return " ".join([f"{self.role}:{self.twin.role}", *self.cache])


def held_by(connection: Connection, run: Run, model: PlannedModel, target: PlannedTarget) -> Held | None:
    """None unless the farm has the run's weights, and can imitate whatever else about it is quantised."""
    if run.precision != "quantised" or (run.rms_error is None and not PATH_TABLE[run.path].has_replies):
        return None
    settings, resolved = run.settings or {}, load_facts(connection, run.settings_id)
    if (cache := _cache_of(settings, resolved)) is None:
        return None
    # Any other arithmetic is far finer than the rounding of activations.
    sums = name if ARITHMETICS.get(name := resolved.get(SETTING, ""), Arithmetic()).sums_every else None
    held = _weights_of(run, model, target, resolved, has_cache=bool(cache))
    return held and replace(held, arithmetic=sums, cache=cache)


def _weights_of(
    run: Run, model: PlannedModel, target: PlannedTarget, resolved: Mapping[str, str], *, has_cache: bool
) -> Held | None:
    dtype = run.dtype if run.dtype in _FLOATS else "bfloat16"
    if (own := resolved.get("compute_dtype")) in _FLOATS:
        dtype = max(dtype, own, key=_FLOATS.index)
    is_plain = resolved.get("quantization") == "none" or resolved.get("quant") in kv_caches.PLAIN
    if has_cache and is_plain and not model.quantisation:
        return Held(dequantised_role(model.source.weights_hash), dtype, None, rounds_inputs=False)
    if target.url and model.gguf and _serves(model.gguf, run, resolved):
        return Held(dequantised_role(model.gguf.sha256), "float32", model.gguf.sha256)
    if traits(run.engine).weights is WeightFormat.GGUF or target.weights:
        file = (run.settings or {}).get(WEIGHTS_FILE)
        if target.url or not file or not (model.gguf or run.quant):
            return None
        held = Held(dequantised_role(file), "float32", file, None if model.gguf else run.node)
        # An engine that is merely given a GGUF dequantises it on loading.
        return replace(held, dtype=dtype, rounds_inputs=False) if target.weights else held
    if model.quantisation not in READABLE:
        return None
    return Held(dequantised_role(model.source.weights_hash), dtype, rounds_inputs=bool(model.input_bits))


def _serves(gguf: Gguf, run: Run, resolved: Mapping[str, str]) -> bool:
    """A job may name a file for its other targets, so the server or the `quant` must point to it too."""
    name = PurePath(gguf.file).name
    if "served_file" in resolved:
        return resolved["served_file"] == name
    return bool(run.quant) and str(run.quant).lower() in name.lower()


def _cache_of(settings: Mapping[str, Any], resolved: Mapping[str, str]) -> tuple[str, ...] | None:
    """The types of its keys and values if either is quantised. None if no twin can imitate them."""
    types = tuple(resolved.get(name, resolved.get("kv_cache_dtype")) for name in ("type_k", "type_v"))
    if None in types:
        return None if _CACHE.search(str(settings)) else ()
    quantised = set(types) - {*kv_caches.PLAIN, kv_caches.UNDECLARED}
    return None if quantised - kv_caches.FORMATS.keys() else tuple(map(str, types)) if quantised else ()


def with_likely_cache(held: Held, resolved: Mapping[str, str]) -> Held | None:
    """For a server whose cache is not declared: the same weights, with about the coarsest that is in use."""
    coarsest = "fp8" if held.weights == CHECKPOINT else "q4_0"
    return (
        replace(held, cache=(coarsest, coarsest)) if resolved.get("type_k") == kv_caches.UNDECLARED else None
    )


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
