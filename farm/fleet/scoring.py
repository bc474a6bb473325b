"""Carries out orders on this node, through the supervisor."""

import os
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import psutil

from farm.errors import Obstacle
from farm.fleet.assignment import Advanced, Assignment, Event
from farm.fleet.ingest import Ingest
from farm.fleet.provision import Provisions
from farm.plan import Model, Target
from farm.store.database import Database
from farm_workers import interface
from farm_workers.protocol import Failed, Message, Order, Request, Restarted
from farm_workers.supervisor import Supervisor

_PROGRESS_SECONDS = 0.25


def score(database: Database, assignment: Assignment, provisions: Provisions) -> Iterator[Event]:
    """The body of the Ray task. Every order has ended in the database when it returns."""
    yield Advanced(0)
    target, models, orders = assignment.target, assignment.models, assignment.orders
    ingest = Ingest(database, target, models, assignment.stored, orders)
    request, failed = request_for(
        target, assignment.threads, models, provisions.files, orders, assignment.samplers
    )
    for message in failed:
        yield from ingest.take(message)
    with closing(run_engine(provisions.python, request)) as messages:
        yield from _thinned(_follow(messages, ingest))


def _follow(messages: Iterator[Message], ingest: Ingest) -> Iterator[Event]:
    # An order whose logits are unusable ends before the engine has finished it.
    while ingest.open:
        message = next(messages)
        yield from [message] if isinstance(message, Restarted) else ingest.take(message)


def _thinned(events: Iterable[Event]) -> Iterator[Event]:
    """The same events, with advances added together so that few cross the network."""
    held, sent_at = 0, time.monotonic()
    for event in events:
        if not isinstance(event, Advanced):
            held = 0
            yield event
            continue
        held += event.positions
        if time.monotonic() - sent_at > _PROGRESS_SECONDS:
            yield Advanced(held)
            held, sent_at = 0, time.monotonic()


def request_for(
    target: Target,
    threads: int,
    models: Mapping[str, Model],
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
        ),
        orders=tuple(order for order in orders if order.model in ready),
        models=ready,
        prompts={
            name: tuple(interface.Prompt(p.ids, p.text, p.chat) for p in models[name].prompts)
            for name in ready
        },
        samplers=tuple(samplers),
        env=target.env,
        secrets=target.secrets,
        timeout=target.timeout,
        memory=target.memory,
    )
    return request, failed


def run_engine(python: str, request: Request) -> Generator[Message]:
    """Inside a Ray task: the supervisor's messages, from an engine that keeps to what Ray reserved."""
    env = with_reserved_gpus(request.env, request.target.gpus)
    return Supervisor(python, memory_of=_memory_of).run(replace(request, env=env))


def with_reserved_gpus(env: Mapping[str, str], gpus: int) -> Mapping[str, str]:
    """Ray's choice of GPUs overrides the target's. Ray numbers them as nvidia-smi does, by PCI bus."""
    if not (gpus and (reserved := os.environ.get("CUDA_VISIBLE_DEVICES"))):
        return env
    order = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    return {"CUDA_DEVICE_ORDER": order, **env, "CUDA_VISIBLE_DEVICES": reserved}


def _memory_of(pid: int) -> int:
    used = 0
    with suppress(psutil.Error):
        engine = psutil.Process(pid)
        for process in (engine, *engine.children(recursive=True)):
            with suppress(psutil.Error):
                used += process.memory_info().rss
    return used
