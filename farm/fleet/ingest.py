"""Turns an engine's messages into stored logits and ended runs: the one way into the archive."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from farm.fleet.assignment import Advanced, Assignment, Ended, Item
from farm.logits import DTYPES, Logits, as_floats
from farm.store.audits import attach_audit
from farm.store.block_cache import cache_for
from farm.store.blocks import Blocks
from farm.store.catalogue import store_facts
from farm.store.database import Connection, Database
from farm.store.lanes import Lanes
from farm.store.pins import REFERENCE, pin_logits, pinned
from farm.store.runs import Resolved, Witness, abandon_runs, attach_logits, finish_run
from farm.store.writer import MatrixWriter, Stored, WrongShape
from farm.verdict.audits.counts import count_rows
from farm.verdict.audits.encoding import encode, received
from farm_workers.interface import AUDIT_PATHS, PRECISIONS
from farm_workers.secrets import hide
from farm_workers.spool import Message


class Ingest:
    def __init__(self, database: Database, assignment: Assignment) -> None:
        self._database = database
        self._assignment = assignment
        self._blocks = Blocks(database, cache_for(database))
        self._lanes = Lanes()
        self._witness: Witness | None = None
        self._references: dict[int, int] = {}
        self._writers: dict[tuple[int, int], MatrixWriter] = {}
        self._stored: dict[int, dict[int, Stored]] = defaultdict(dict)
        #: The items that have not ended.
        self.open = {item.key: item for item in assignment.items}

    def take(self, message: Message, log: str | None = None) -> Iterator[Advanced | Ended]:
        fields = message.fields
        item = self.open.get(fields.get("key", 0))
        if message.kind == "loading":
            self._witness = Witness(hide(fields["software"]), fields["hardware"])
        elif message.kind in ("skipped", "error"):
            yield from self.abandon(fields["keys"], message.kind, fields["reason"], log)
        elif item is None:
            return
        elif message.kind == "begin":
            yield from self._begin(item)
        elif message.kind == "block":
            values = np.frombuffer(message.payload, DTYPES[fields["dtype"]]).reshape(fields["shape"])
            yield from self._block(item, fields["slot"], values, last=fields["last"])
        elif message.kind == "scored":
            yield from self._finish(item, fields["precision"], hide(fields["settings"]), message.payload)

    def abandon(self, keys: Iterable[int], state: str, cause: str, log: str | None = None) -> Iterator[Ended]:
        items = [self.open.pop(key) for key in list(keys) if key in self.open]
        run_ids = [item.key for item in items if item.role is None]
        seen = (self._assignment.target, self._witness) if self._witness else None
        self._database.write(
            lambda connection: abandon_runs(connection, run_ids, state, cause, log=log, seen=seen)
        )
        for item in items:
            self._stored.pop(item.key, None)
            yield Ended(item.key, cause)

    def _begin(self, item: Item) -> Iterator[Ended]:
        self._writers.clear()
        self._references = {}
        if item.role != REFERENCE and item.path not in AUDIT_PATHS:
            rows = self._database.read(lambda connection: pinned(connection, item.pin_id, REFERENCE))
            self._references = {prompt_id: row.matrix_id for prompt_id, row in rows.items()}
            prompt_ids = self._assignment.stored[item.model].prompt_ids
            if any(prompt_ids[slot] not in self._references for slot in item.slots):
                yield from self.abandon([item.key], "error", "the reference has not scored these prompts")

    def _block(self, item: Item, slot: int, values: Logits, *, last: bool) -> Iterator[Advanced | Ended]:
        if item.role == REFERENCE and not np.all(as_floats(values) < np.inf):
            yield from self.abandon([item.key], "error", "its logits hold NaN or infinity")
            return
        if (item.key, slot) not in self._writers:
            prompt_id = self._assignment.stored[item.model].prompt_ids[slot]
            ids = self._assignment.models[item.model].prompts[slot].ids
            self._writers[item.key, slot] = MatrixWriter(
                self._blocks, self._lanes, prompt_id, ids, self._references.get(prompt_id)
            )
        try:
            self._writers[item.key, slot].add(values)
            if last:
                self._stored[item.key][slot] = self._writers.pop((item.key, slot)).finish()
        except WrongShape as error:
            yield from self.abandon([item.key], "error", str(error))
        else:
            yield Advanced(len(values))

    def _finish(self, item: Item, precision: str, settings: dict[str, str], found: bytes) -> Iterator[Ended]:
        witness, target = self._witness, self._assignment.target
        assert witness is not None, "an engine says what it is before it scores"
        if precision not in PRECISIONS:
            cause = f"the engine gave {precision!r} as its precision, not one of {', '.join(PRECISIONS)}"
            yield from self.abandon([item.key], "error", cause)
            return
        model = self._assignment.models[item.model]
        stored = self._stored.pop(item.key, {})
        resolved = Resolved(precision, settings, settings.get("weights_file_hash"))
        audit = None
        if item.path in AUDIT_PATHS:
            try:
                audit = received(item.path, found, {slot: model.prompts[slot].index for slot in item.slots})
            except ValueError as error:
                yield from self.abandon([item.key], "error", f"the audit's result is unreadable: {error}")
                return

        def work(connection: Connection) -> None:
            if item.role is not None:
                software_id = store_facts(connection, witness.software)
                pin_logits(connection, item.pin_id, item.role, stored.values(), software_id, witness.hardware)
            elif finish_run(connection, item.key, target, witness, resolved):
                if audit is None:
                    attach_logits(connection, item.key, model.prompts, stored)
                else:
                    attach_audit(connection, item.key, encode(audit), count_rows(audit))

        self._database.write(work)
        del self.open[item.key]
        yield Ended(item.key)
