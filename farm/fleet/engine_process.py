"""What an engine process is asked on a node, and how it is kept to the GPUs and memory that Ray reserved."""

import json
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

import psutil

from farm.errors import Obstacle
from farm.job.traffic import load_for
from farm.plan import PlannedModel, PlannedTarget
from farm_workers import interface
from farm_workers.devices import RAY_CHOOSERS
from farm_workers.protocol import Failed, Message, Order, Request
from farm_workers.supervisor import Gpus, Supervisor


def request_for(
    target: PlannedTarget,
    threads: int,
    models: Mapping[str, PlannedModel],
    files: Mapping[str, interface.Model | Obstacle],
    orders: Sequence[Order],
    samplers: Iterable[dict[str, float]] = (),
) -> tuple[Request, list[Failed]]:
    """A request for the orders whose models have their files, and the failures of the other orders."""
    ready = {name: found for name, found in files.items() if isinstance(found, interface.Model)}
    failed = [
        Failed(tuple(order.key for order in orders if order.model == name), found.failure, found.cause)
        for name, found in files.items()
        if isinstance(found, Obstacle)
    ]
    request = Request(
        target=interface.Target(
            engine=target.engine,
            dtype=target.dtype,
            quant=target.quant,
            device=target.device,
            threads=threads,
            gpus=target.gpus,
            options=target.options,
            generate_options=target.generate_options,
            url=target.url,
            serve=target.serve,
            hardware=target.hardware,
            name=target.name,
            arithmetic=target.arithmetic,
        ),
        orders=tuple(_with_load(o, models[o.model], target) for o in orders if o.model in ready),
        models=ready,
        prompts={name: tuple(prompt.for_engine() for prompt in models[name].prompts) for name in ready},
        samplers=tuple(samplers),
        env=target.env,
        secrets=target.secret_names,
        harmless=target.harmless,
        timeout=target.timeout,
        memory=target.memory,
    )
    return request, failed


def _with_load(order: Order, model: PlannedModel, target: PlannedTarget) -> Order:
    if order.path not in interface.TRAFFIC_PATHS or model.traffic is None:
        return order
    return replace(order, given=json.dumps(asdict(load_for(model.traffic, target))))


def run_engine(python: str, request: Request, lease: Gpus | None = None) -> Generator[Message]:
    """Inside a Ray task: the supervisor's messages, from an engine that keeps to what Ray reserved.

    Its GPUs are the lease's, or else the task's own.
    """
    env = request.env if lease else with_reserved_gpus(request.env, request.target.gpus)
    return Supervisor(python, memory_of=_memory_of, gpus=lease).run(replace(request, env=env))


def with_reserved_gpus(
    env: Mapping[str, str], gpus: int, holder: Mapping[str, str] = os.environ
) -> Mapping[str, str]:
    """Ray's choice of GPUs overrides the target's. Ray numbers them as nvidia-smi does, by PCI bus.

    `holder` has the variables of the process that Ray reserved them for.
    """
    reserved = {name: holder[name] for name in RAY_CHOOSERS if holder.get(name)}
    if not (gpus and reserved):
        return env
    order = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    others = {name: value for name, value in env.items() if name not in RAY_CHOOSERS}
    return {"CUDA_DEVICE_ORDER": order, **others, **reserved}


def _memory_of(pid: int) -> int:
    used = 0
    with suppress(psutil.Error):
        engine = psutil.Process(pid)
        for process in (engine, *engine.children(recursive=True)):
            with suppress(psutil.Error):
                used += process.memory_info().rss
    return used
