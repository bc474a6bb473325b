"""Turns an engine's messages into stored logits and ended runs: the one way into the archive."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace

import numpy as np

from farm.errors import Obstacle
from farm.fleet.engine_process import request_for, run_engine
from farm.fleet.lease import Lease
from farm.fleet.nodes import Node
from farm.fleet.provision import Provisions
from farm.logits import as_floats
from farm.measure.listed import wrong_total
from farm.plan import PlannedModel, PlannedTarget
from farm.store.block_cache import BlockCache
from farm.store.blocks import Blocks
from farm.store.catalogue import StoredModel, store_facts
from farm.store.database import Connection, Database
from farm.store.pins import base_of, pin_logits, pinned
from farm.store.replies import store_readings
from farm.store.runs import (
    Resolved,
    Witness,
    abandon_runs,
    add_calls,
    attach_audit,
    attach_logits,
    finish_run,
    still_on,
)
from farm.store.signatures import store_signatures
from farm.store.writer import Lanes, MatrixWriter, Stored, WrongShape
from farm.sweep.orders import Advanced, Ended, Generated, NodeOrders, Update
from farm.verdict.audits.counts import count_rows
from farm.verdict.audits.encoding import encode, received
from farm.verdict.traffic import encoding as traffic
from farm_workers.blocks import values_of
from farm_workers.interface import AUDIT_PATHS, PRECISIONS, TRAFFIC_PATHS
from farm_workers.paths import READING
from farm_workers.protocol import (
    Begin,
    Block,
    Failed,
    Failure,
    Loading,
    Message,
    Order,
    Restarted,
    Scored,
    Worked,
)
from farm_workers.signatures.arrays import SIGNATURE_PATHS, unpack_prompts

_PROGRESS_SECONDS = 0.25


class Ingest:
    def __init__(
        self,
        database: Database,
        target: PlannedTarget,
        models: Mapping[str, PlannedModel],
        stored: Mapping[str, StoredModel],
        orders: Iterable[Order],
        *,
        resumable: bool = True,
        node: Node | None = None,
    ) -> None:
        """`resumable`: whether resuming the sweep could score again a run that the infrastructure cost."""
        self._database = database
        self._target = target
        self._models = models
        self._prompt_ids = {name: model.prompt_ids for name, model in stored.items()}
        self._resumable = resumable
        self._blocks = Blocks(database, BlockCache())
        self._lanes = Lanes(node.cpus if node else None)
        self._node = node
        self._witness: Witness | None = None
        self._references: dict[int, int] = {}
        #: These are of the order in hand, by call and slot. The run's own rows have the call "".
        self._writers: dict[tuple[str, int], MatrixWriter] = {}
        self._stored: dict[str, dict[int, Stored]] = defaultdict(dict)
        self._finishing: deque[tuple[str, int, Future[Stored]]] = deque()
        #: The orders that have not ended. Messages about any other are passed over.
        self.open = {order.key: order for order in orders}

    def take(self, message: Message) -> Iterator[Advanced | Ended]:
        match message:
            case Loading():
                self._witness = Witness(self._target.hide(message.software), message.hardware)
            case Failed():
                yield from self._abandon(message.keys, Obstacle(message.failure, message.reason), message.log)
            case Begin() if message.key in self.open:
                yield from self._begin(self.open[message.key])
            case Worked():
                yield Advanced(message.positions, message.key)
            case Block() if message.key in self.open:
                yield from self._block(self.open[message.key], message)
            case Scored() if message.key in self.open:
                yield from self._finish(self.open[message.key], message)

    def _abandon(self, keys: Iterable[int], obstacle: Obstacle, log: str | None = None) -> Iterator[Ended]:
        orders = [self.open.pop(key) for key in keys if key in self.open]
        run_ids = [order.key for order in orders if order.role is None]
        # A fault of the infrastructure says nothing about the engine, so the run joins no series.
        seen = (self._target, self._witness) if self._witness and not obstacle.retriable else None
        retriable = obstacle.retriable and self._resumable
        self._database.write(
            lambda connection: abandon_runs(
                connection, self._own(connection, run_ids), obstacle, log=log, seen=seen, retriable=retriable
            )
        )
        for order in orders:
            yield Ended(order.key, obstacle)

    def _own(self, connection: Connection, run_ids: list[int]) -> list[int]:
        """A node that was cut off goes on working, and must not end the runs that another has taken over."""
        return still_on(connection, run_ids, self._node.name) if self._node else run_ids

    def _refuse(self, order: Order, cause: str) -> Iterator[Ended]:
        return self._abandon([order.key], Obstacle(Failure.REFUSED, cause))

    def _begin(self, order: Order) -> Iterator[Ended]:
        self._writers.clear()
        self._stored.clear()
        self._finishing.clear()
        self._references = {}
        if (base := base_of(order.role)) and order.path not in (*AUDIT_PATHS, READING):
            rows = self._database.read(lambda connection: pinned(connection, order.pin_id, base))
            self._references = {prompt_id: row.matrix_id for prompt_id, row in rows.items()}
            prompt_ids = self._prompt_ids[order.model]
            if any(prompt_ids[slot] not in self._references for slot in order.slots):
                missing = Obstacle(Failure.NO_REFERENCE, "the reference has not scored these prompts")
                yield from self._abandon([order.key], missing)

    def _block(self, order: Order, block: Block) -> Iterator[Advanced | Ended]:
        slot, values, model = block.slot, values_of(block), self._models[order.model]
        if base_of(order.role) is None and not np.all(as_floats(values) < np.inf):
            yield from self._refuse(order, "its logits hold NaN or infinity")
            return
        if block.top_k and (total := wrong_total(values, listed=block.top_k < model.vocab_size)):
            yield from self._refuse(order, f"the probabilities that it gave add up to {total}")
            return
        if (block.call, slot) not in self._writers:
            prompt_id = self._prompt_ids[order.model][slot]
            prompt, listing = model.prompts[slot], (model.vocab_size, block.top_k) if block.top_k else None
            self._writers[block.call, slot] = MatrixWriter(
                self._blocks,
                self._lanes,
                prompt_id,
                prompt.ids,
                self._references.get(prompt_id),
                [position for position in prompt.positions(order.path) if position >= block.first],
                listing,
            )
        try:
            self._writers[block.call, slot].add(values)
            if block.last:
                self._finishing.append(
                    (block.call, slot, self._writers.pop((block.call, slot)).finish_later())
                )
            self._collect(wait=False)
        except WrongShape as error:
            yield from self._refuse(order, str(error))
        else:
            yield Advanced(0 if block.call else len(values), order.key)

    def _collect(self, *, wait: bool) -> None:
        while self._finishing and (wait or self._finishing[0][2].done()):
            call, slot, stored = self._finishing.popleft()
            self._stored[call][slot] = stored.result()

    def _finish(self, order: Order, scored: Scored) -> Iterator[Ended]:
        try:
            self._collect(wait=True)
        except WrongShape as error:
            yield from self._refuse(order, str(error))
            return
        witness, target = self._witness, self._target
        assert witness is not None, "an engine says what it is before it scores"
        precision, settings = scored.precision, target.hide(scored.settings)
        if precision not in PRECISIONS:
            cause = f"the engine gave {precision!r} as its precision, not one of {', '.join(PRECISIONS)}"
            yield from self._refuse(order, cause)
            return
        if order.coarsest and PRECISIONS.index(precision) > PRECISIONS.index(order.coarsest):
            cause = f"with these settings its precision is {precision}, not {order.coarsest} or finer"
            yield from self._refuse(order, cause)
            return
        model = self._models[order.model]
        stored = self._stored[""]
        made = {
            name: {
                slot: self._stored[source][slot]
                for slot, source in zip(order.slots, sources, strict=True)
                if source
            }
            for name, sources in scored.calls.items()
        }
        resolved = Resolved(precision, settings, settings.get("weights_file_hash"), scored.weights_bytes)
        try:
            attach = _audit_of(order, model, scored.payload) if order.path in AUDIT_PATHS else None
        except ValueError as error:
            yield from self._refuse(order, f"the audit's result is unreadable: {error}")
            return

        def work(connection: Connection) -> None:
            if order.path == READING:
                store_readings(connection, order.record_id, order.pin_id, str(order.role), scored.payload)
            elif order.path in SIGNATURE_PATHS:
                prompt_ids = self._prompt_ids[order.model]
                found = {prompt_ids[slot]: data for slot, data in unpack_prompts(scored.payload).items()}
                store_signatures(connection, order.pin_id, str(order.role), order.path, found)
            elif order.role is not None:
                software_id = store_facts(connection, witness.software)
                pin_logits(
                    connection, order.pin_id, order.role, stored.values(), software_id, witness.hardware
                )
            elif self._own(connection, [order.key]) and finish_run(
                connection, order.key, target, witness, resolved
            ):
                if attach is None:
                    attach_logits(connection, order.key, model.prompts, stored)
                else:
                    attach(connection)
                if made:
                    add_calls(connection, order.key, model.prompts, made, target.hide(scored.refusals))

        self._database.write(work)
        del self.open[order.key]
        yield Ended(order.key)


def _audit_of(order: Order, model: PlannedModel, payload: bytes) -> Callable[[Connection], None]:
    """What stores it. Raises ValueError if it is unsound."""
    if order.path in TRAFFIC_PATHS:
        replies = traffic.received(payload, model.vocab_size)
        return lambda connection: attach_audit(
            connection, order.key, encode(replies), (), traffic.reply_rows(replies)
        )
    audit = received(order.path, payload, {slot: model.prompts[slot].index for slot in order.slots})
    return lambda connection: attach_audit(connection, order.key, encode(audit), count_rows(audit))


def score(
    database: Database, work: NodeOrders, provisions: Provisions, lease: Lease | None
) -> Iterator[Update]:
    """The body of the Ray task. Every order has ended in the database when it returns."""
    yield Advanced(0)
    target, models, orders = work.target, work.models, work.orders
    ingest = Ingest(database, target, models, work.stored, orders, node=work.node)
    request, failed = request_for(target, work.threads, models, provisions.files, orders, work.samplers)
    for message in failed:
        yield from ingest.take(message)
    with closing(run_engine(provisions.python, request, lease)) as messages:
        yield from _thinned(_follow(messages, ingest, target))


def _follow(messages: Iterator[Message], ingest: Ingest, target: PlannedTarget) -> Iterator[Update]:
    # An order whose logits are unusable ends before the engine has finished it.
    loading: list[Message] = []
    held: list[Message] = []
    while ingest.open:
        match message := next(messages):
            case Restarted():
                yield message
            case Block(generated=generated) if generated:
                held.append(replace(message, payload=bytes(message.payload)))
            case Scored() if held and message.key in ingest.open:
                whole = (*loading, Begin(message.key), *held, replace(message, payload=b""))
                yield Generated(ingest.open.pop(message.key), target, whole)
                yield Ended(message.key)
            case _:
                loading = [replace(message, payload=b"")] if isinstance(message, Loading) else loading
                held = []
                yield from ingest.take(message)


def store_generated(database: Database, held: Generated, model: PlannedModel, stored: StoredModel) -> None:
    """`model` has the prompts with what the server generated after them."""
    ingest = Ingest(database, held.target, {model.name: model}, {model.name: stored}, [held.order])
    for message in held.messages:
        list(ingest.take(message))


def _thinned(updates: Iterable[Update]) -> Iterator[Update]:
    """The same updates, with advances added together so that few cross the network."""
    held, sent_at = 0, time.monotonic()
    for update in updates:
        if not isinstance(update, Advanced):
            held = 0
            yield update
            continue
        held += update.positions
        if time.monotonic() - sent_at > _PROGRESS_SECONDS:
            yield Advanced(held, update.key)
            held, sent_at = 0, time.monotonic()
