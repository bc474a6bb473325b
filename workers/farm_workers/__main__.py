"""The engine process: `python -m farm_workers SPOOL LIMIT [RESERVE]`, with the request on standard input."""

from __future__ import annotations

import errno
import faulthandler
import gc
import json
import os
import platform
import signal
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from farm_workers import engines
from farm_workers.audits.observations import Audit, fields_of
from farm_workers.audits.sampler import audit_sampler
from farm_workers.audits.tokenizer import audit_tokenizer
from farm_workers.blocks import cut, dtype_name, only_kept
from farm_workers.calls import CallRows, Calls
from farm_workers.collector import importing
from farm_workers.devices import CPU
from farm_workers.hardware import ARCHITECTURE, is_x86
from farm_workers.interface import (
    AUDIT_PATHS,
    TRAFFIC_PATHS,
    Engine,
    Model,
    Refused,
    Rows,
    Scorer,
    Unsupported,
)
from farm_workers.paths import PATH_TABLE, READING, SHRINKING
from farm_workers.protocol import (
    DISK_FULL_STATUS,
    Begin,
    Block,
    Died,
    Failed,
    Failure,
    Loading,
    Order,
    Request,
    Scored,
    SpoolWriter,
    Worked,
    parse_request,
)
from farm_workers.signatures.arrays import SIGNATURE_PATHS
from farm_workers.traffic import orders as traffic
from farm_workers.twins import Twins

#: Python's cycle collector runs after a model with more bytes than this. Freeing a smaller one is not worth
#: the time.
_WORTH_COLLECTING = 4 << 20


class _Spent(Exception):
    """This process is of no further use, and the supervisor has been told."""


def main() -> None:
    # A crash, or a hang that the supervisor asks about, leaves its stack at the end of the log.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    try:
        with suppress(_Spent):
            serve(
                parse_request(json.load(sys.stdin)), SpoolWriter(Path(sys.argv[1]), *map(int, sys.argv[2:]))
            )
    except OSError as error:
        if _is_full_disk(error):
            os._exit(DISK_FULL_STATUS)
        raise
    sys.stdout.flush()
    sys.stderr.flush()
    # Engines take seconds to tear themselves down, and some never finish.
    os._exit(0)


def serve(request: Request, spool: SpoolWriter) -> None:
    """Each model is loaded once per dtype. A failure costs only the orders that depend on what failed."""
    groups: dict[tuple[str, str | None, object], list[Order]] = defaultdict(list)
    for order in request.orders:
        imitated = order.rounds_activations, order.rounds_cache, order.arithmetic
        groups[order.model, order.dtype or request.target.dtype, imitated].append(order)
    engine: Engine | None = None
    twins = Twins(request)
    for (name, dtype, _), orders in groups.items():
        target = replace(request.target, dtype=dtype)
        try:
            if engine is None or engine.target != target:
                with importing():
                    engine = engines.start(target)
                versions = {"python": platform.python_version(), "numpy": np.__version__}
                versions |= {} if is_x86() else {ARCHITECTURE: platform.machine()}
                software = versions | engine.software() | engines.source_facts(target.engine)
                hardware = engine.hardware()
        except Exception as error:
            engine = None
            failed = _failed(orders, error)
            _report(spool, failed, fatal=failed.failure is Failure.EXCEPTION and _on_gpu(request))
            continue
        spool.send(loading := Loading(_keys(orders), software, hardware))
        if orders[0].path == SHRINKING:
            _shrink(engine, request, orders, spool)
        else:
            _serve_model(engine, request, orders, spool, loading, twins)
        if _weight_bytes(request.models[name]) > _WORTH_COLLECTING:
            gc.collect()


def _weight_bytes(model: Model) -> int:
    files = [Path(model.gguf)] if model.gguf else Path(model.folder).glob("*.safetensors")
    return sum(file.stat().st_size for file in files if file.exists())


def _serve_model(
    engine: Engine,
    request: Request,
    orders: Sequence[Order],
    spool: SpoolWriter,
    loading: Loading,
    twins: Twins,
) -> None:
    model = request.model_for(orders[0])
    try:
        if model.adapter and not engine.applies_adapters:
            raise Unsupported("this engine applies no adapter")
        scorer = engine.load(model)
    except Exception as error:
        # Whatever stopped the load, half a model may be left in a GPU's memory.
        failed = _failed(orders, error)
        _report(spool, failed, fatal=failed.failure is Failure.EXCEPTION or _on_gpu(request))
        return
    if scorer.late_software:
        spool.send(replace(loading, software=loading.software | dict(scorer.late_software)))
    for order in orders:
        spool.send(Begin(order.key))
        found, calls = b"", None
        try:
            if order.path in (*TRAFFIC_PATHS, READING):
                found = traffic.carry_out(order, request, engine, scorer, model)
            elif order.path in AUDIT_PATHS:
                found = json.dumps(_audit(scorer, request, order), default=fields_of).encode()
            elif order.path in SIGNATURE_PATHS:
                from farm_workers.signatures.orders import carry_out

                prompts = {slot: request.prompts[order.model][slot] for slot in order.slots}
                found = carry_out(order, engine, scorer, model, prompts, partial(_tell, spool, order))
            else:
                calls = _score(scorer, request, order, spool, twins)
        except Exception as error:
            # A GPU that has faulted fails everything after it.
            failed = _failed([order], error)
            _report(spool, failed, fatal=failed.failure is Failure.EXCEPTION and _on_gpu(request))
        else:
            settings = {key: str(value) for key, value in scorer.settings.items()}
            size = None if request.target.url else scorer.weights_bytes or _weight_bytes(model) or None
            made = (calls.sources, calls.refusals) if calls else ({}, {})
            spool.send(Scored(order.key, scorer.precision, settings, size, *made), found)
    scorer.close()


def _tell(spool: SpoolWriter, order: Order, positions: int) -> None:
    spool.send(Worked(order.key, positions))


def _shrink(engine: Engine, request: Request, orders: Sequence[Order], spool: SpoolWriter) -> None:
    """No model is loaded first, since each trial loads its own."""
    for order in orders:
        spool.send(Begin(order.key))
        try:
            found = traffic.shrunk(order, engine, request.models[order.model])
        except Exception as error:
            _report(spool, _failed([order], error), fatal=True)
        else:
            spool.send(Scored(order.key, "", {}), found)


def _audit(scorer: Scorer, request: Request, order: Order) -> Audit:
    prompts = {slot: replace(request.prompts[order.model][slot], kept=None) for slot in order.slots}
    folder = Path(request.models[order.model].folder)
    if PATH_TABLE[order.path].needs_text:
        return audit_tokenizer(scorer, prompts, folder)
    return audit_sampler(scorer, prompts, request.samplers, folder, request.target.generate_options)


def _score(scorer: Scorer, request: Request, order: Order, spool: SpoolWriter, twins: Twins) -> Calls | None:
    """Returns the calls that were made, on a path of several."""
    prompts = [request.prompts[order.model][slot] for slot in order.slots]
    if order.path == "generate" and (request.target.url or request.target.serve):
        for place, ids, rows in scorer.continued(prompts):
            block = Block(
                order.key,
                order.slots[place],
                0,
                dtype_name(rows),
                rows.shape,
                True,
                scorer.listed_tokens,
                ids,
            )
            spool.send(block, rows.data.cast("B"))
        return None

    def send(rows: Iterable[Rows], lengths: Sequence[int], call: str = "", first: int = 0) -> None:
        for prompt, start, values in cut(rows, lengths):
            last = start + len(values) == lengths[prompt]
            form = dtype_name(values), values.shape
            block = Block(order.key, order.slots[prompt], start, *form, last, scorer.listed_tokens)
            spool.send(replace(block, call=call, first=first), values.data.cast("B"))

    def send_call(rows: CallRows) -> None:
        lengths = [0] * rows.prompt + [len(rows.values)]
        send([Rows(rows.prompt, rows.values)], lengths, rows.call, rows.first)

    method = PATH_TABLE[order.path].method
    assert method is not None, "an audit is not scored"
    stream = twins.prefill(scorer, order) if order in twins else method(scorer)(prompts)
    if isinstance(stream, Calls):
        stream.listener = send_call
    scored = [prompt.on(order.path) for prompt in prompts]
    send(only_kept(stream, scored), [len(prompt.positions) for prompt in scored])
    return stream if isinstance(stream, Calls) else None


def _on_gpu(request: Request) -> bool:
    return request.target.device != CPU


def _report(spool: SpoolWriter, failed: Failed, *, fatal: bool) -> None:
    """After a fatal failure the process ends, and the supervisor starts a new one for the other orders."""
    spool.send(replace(failed, fatal=fatal or failed.fatal))
    if fatal or failed.fatal:
        raise _Spent


def _failed(orders: Sequence[Order], error: Exception) -> Failed:
    keys, described = _keys(orders), f"{type(error).__name__}: {error}"
    if _is_full_disk(error):
        return Failed(keys, Failure.INFRASTRUCTURE, f"a disk on the node is full ({described})", fatal=True)
    if isinstance(error, Died):
        return replace(error.message, keys=keys)
    if isinstance(error, Unsupported):
        return Failed(keys, Failure.UNSUPPORTED, str(error))
    if isinstance(error, Refused):
        return Failed(keys, Failure.REFUSED, str(error))
    traceback.print_exception(error)
    # torch has no exception class for a CPU's allocator.
    words = str(error).lower()
    if isinstance(error, MemoryError) or "out of memory" in words or "allocate memory" in words:
        return Failed(keys, Failure.MEMORY, f"the engine ran out of memory: {described}", fatal=True)
    return Failed(keys, Failure.EXCEPTION, f"the engine failed: {described}")


def _is_full_disk(error: BaseException) -> bool:
    """Libraries wrap the system's error in their own, so its causes count too."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    return any(isinstance(e, OSError) and e.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) for e in chain)


def _keys(orders: Sequence[Order]) -> tuple[int, ...]:
    return tuple(order.key for order in orders)


if __name__ == "__main__":
    main()
