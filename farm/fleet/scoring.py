"""Carries out an assignment on this node. It is the body of the Ray task."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from farm.fleet.assignment import Advanced, Assignment, Ended, Item, Retrying
from farm.fleet.engine_process import EngineDied, EngineLost, EngineProcess
from farm.fleet.faults import ATTEMPTS
from farm.fleet.ingest import Ingest
from farm.fleet.provision import Obstacle, Provisions
from farm.store.database import Database
from farm.store.runs import abandon_runs
from farm_workers import interface
from farm_workers.request import Load, Order

_PROGRESS_SECONDS = 0.25


def score(
    database: Database, assignment: Assignment, provisions: Provisions
) -> Iterator[Advanced | Ended | Retrying]:
    """A crash costs the item in hand, or the model being loaded; a new process takes up the rest."""
    yield Advanced(0)
    ingest = Ingest(database, assignment)
    files: dict[str, interface.Model] = {}
    for name, found in provisions.files.items():
        if not isinstance(found, Obstacle):
            files[name] = found
            continue
        keys = [item.key for item in assignment.items if item.model == name]
        if found.retriable:
            yield from _give_up(database, ingest, keys, found.cause)
        else:
            yield from ingest.abandon(keys, found.state, found.cause)
    losses: Counter[int] = Counter()
    while ingest.open:
        loads = loads_for(assignment, ingest.open.values(), files)
        at_stake, log = list(ingest.open), None
        try:
            with EngineProcess(provisions.python, assignment.target, assignment.threads, loads) as process:
                try:
                    yield from _thinned(_follow(process, ingest, at_stake))
                finally:
                    log = process.log_tail()
        except EngineLost as loss:
            losses.update(at_stake)
            if spent := [key for key in at_stake if losses[key] >= ATTEMPTS]:
                yield from _give_up(database, ingest, spent, f"failed {ATTEMPTS} times: {loss}", log)
            else:
                yield Retrying(str(loss))
        except EngineDied as death:
            yield from ingest.abandon(at_stake, "error", str(death), log)


def _follow(process: EngineProcess, ingest: Ingest, at_stake: list[int]) -> Iterator[Advanced | Ended]:
    """Keeps in `at_stake` the items that the engine's death would be put down to."""
    while ingest.open:
        message = process.receive()
        if message.kind == "loading":
            at_stake[:] = message.fields["keys"]
        elif message.kind == "begin":
            at_stake[:] = [message.fields["key"]]
        elif "reason" in message.fields:
            message.fields["reason"] = process.scrub(message.fields["reason"])
        failed = message.kind == "error"
        yield from ingest.take(message, process.log_tail() if failed else None)
        if failed and message.fields.get("fatal"):
            return


def _give_up(
    database: Database, ingest: Ingest, keys: list[int], cause: str, log: str | None = None
) -> Iterator[Ended]:
    """End items in a way that resuming the sweep undoes."""
    run_ids = [key for key in keys if key in ingest.open and ingest.open[key].role is None]
    database.write(
        lambda connection: abandon_runs(connection, run_ids, "error", cause, log=log, retriable=True)
    )
    for ended in ingest.abandon(keys, "error", cause):
        yield replace(ended, retriable=True)


def _thinned(events: Iterable[Advanced | Ended]) -> Iterator[Advanced | Ended]:
    """The same events, with advances added together so that few cross the network."""
    held, sent_at = 0, time.monotonic()
    for event in events:
        if isinstance(event, Ended):
            held = 0
            yield event
            continue
        held += event.positions
        if time.monotonic() - sent_at > _PROGRESS_SECONDS:
            yield Advanced(held)
            held, sent_at = 0, time.monotonic()


def loads_for(assignment: Assignment, items: Iterable[Item], files: dict[str, interface.Model]) -> list[Load]:
    """The request for an engine process: each model is loaded once for each dtype."""
    target = assignment.target
    groups: dict[tuple[str, str | None], list[Order]] = defaultdict(list)
    for item in items:
        groups[item.model, item.dtype or target.dtype].append(Order(item.key, item.path, item.slots))
    return [
        Load(
            interface.Target(
                engine=target.engine,
                dtype=dtype,
                quant=target.quant,
                device=target.device,
                threads=assignment.threads,
                gpus=target.gpus,
                options=target.options,
                generate_options=target.generate_options,
            ),
            files[model],
            tuple(interface.Prompt(p.ids, p.text, p.chat) for p in assignment.models[model].prompts),
            tuple(orders),
            assignment.samplers,
        )
        for (model, dtype), orders in groups.items()
    ]
