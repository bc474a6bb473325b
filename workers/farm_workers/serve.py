"""Carries out a request, telling the spool of everything that happens."""

from __future__ import annotations

import gc
import json
import platform
import traceback
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from farm_workers import engines
from farm_workers.audits.records import Audit
from farm_workers.audits.sampler import audit_sampler
from farm_workers.audits.tokenizer import audit_tokenizer
from farm_workers.blocks import cut, dtype_name
from farm_workers.collector import importing
from farm_workers.interface import AUDIT_PATHS, Engine, Model, Refused, Scorer, Unsupported, truncated_length
from farm_workers.request import Load, Order
from farm_workers.spool import SpoolWriter

#: A smaller model costs less to keep than Python's collector costs to run.
_WORTH_COLLECTING = 4 << 20


def serve(loads: Iterable[Load], spool: SpoolWriter) -> None:
    """A failure costs only the orders that depend on what failed."""
    engine: Engine | None = None
    for load in loads:
        try:
            if engine is None or engine.target != load.target:
                with importing():
                    engine = engines.start(load.target)
                versions = {"python": platform.python_version(), "numpy": np.__version__}
                software = versions | engine.software() | engines.source_facts(load.target.engine)
                hardware = engine.hardware()
        except Exception as error:
            engine = None
            _fail(spool, load.orders, error)
            continue
        spool.send("loading", keys=_keys(load.orders), software=software, hardware=hardware)
        _serve_model(engine, load, spool)
        if _weight_bytes(load.model) > _WORTH_COLLECTING:
            gc.collect()
    spool.send("done")


def _weight_bytes(model: Model) -> int:
    files = [Path(model.gguf)] if model.gguf else Path(model.folder).glob("*.safetensors")
    return sum(file.stat().st_size for file in files if file.exists())


def _serve_model(engine: Engine, load: Load, spool: SpoolWriter) -> None:
    try:
        scorer = engine.load(load.model)
    except Exception as error:
        _fail(spool, load.orders, error)
        return
    for order in load.orders:
        spool.send("begin", key=order.key)
        found = b""
        try:
            if order.path in AUDIT_PATHS:
                found = json.dumps(asdict(_audit(scorer, load, order))).encode()
            else:
                _score(scorer, load, order, spool)
        except Exception as error:
            _fail(spool, [order], error)
        else:
            settings = {key: str(value) for key, value in scorer.settings.items()}
            spool.send("scored", found, key=order.key, precision=scorer.precision, settings=settings)
    scorer.close()


def _audit(scorer: Scorer, load: Load, order: Order) -> Audit:
    prompts, folder = {slot: load.prompts[slot] for slot in order.slots}, Path(load.model.folder)
    if order.path == "tokenizer":
        return audit_tokenizer(scorer, prompts, folder)
    return audit_sampler(scorer, prompts, load.samplers, folder, load.target.generate_options)


def _score(scorer: Scorer, load: Load, order: Order, spool: SpoolWriter) -> None:
    prompts = [load.prompts[slot] for slot in order.slots]
    lengths = [len(prompt.ids) for prompt in prompts]
    if order.path == "truncated":
        lengths = [truncated_length(length) for length in lengths]
    for prompt, start, values in cut(getattr(scorer, order.path)(prompts), lengths):
        spool.send(
            "block",
            values.data.cast("B"),
            key=order.key,
            slot=order.slots[prompt],
            start=start,
            dtype=dtype_name(values),
            shape=values.shape,
            last=start + len(values) == lengths[prompt],
        )


def _fail(spool: SpoolWriter, orders: Iterable[Order], error: Exception) -> None:
    if isinstance(error, Unsupported):
        spool.send("skipped", keys=_keys(orders), reason=str(error))
        return
    if isinstance(error, Refused):
        spool.send("error", keys=_keys(orders), reason=str(error))
        return
    traceback.print_exception(error)
    cause = "ran out of memory" if _out_of_memory(error) else "failed"
    # A device that has faulted fails everything after it, so the rest is better left to a new process.
    fatal = _out_of_memory(error) or "CUDA" in str(error)
    reason = f"the engine {cause}: {type(error).__name__}: {error}"
    spool.send("error", keys=_keys(orders), reason=reason, fatal=fatal)


def _out_of_memory(error: Exception) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text


def _keys(orders: Iterable[Order]) -> list[int]:
    return [order.key for order in orders]
