"""What references can be asked for only once a sweep's runs are in, and the measuring of runs by it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from farm.engines import traits
from farm.errors import InfrastructureFault
from farm.fleet.placement import for_archive
from farm.job.signatures import can_look_inside
from farm.store.catalogue import StoredModel
from farm.store.database import Connection
from farm.store.dequantised import Held
from farm.store.pins import base_of, pinned_prompts
from farm.store.replies import record_of
from farm.store.runs import audit_data
from farm.store.signatures import unanswered_sweeps
from farm.store.stored_runs import Run
from farm.store.sweep_history import History, has_replies
from farm.store.sweeps import add_notes
from farm.sweep import tasks
from farm.sweep.judge import Draft, draft
from farm.sweep.projecting import has_logits, is_screened
from farm.sweep.references import Need, Pinned, References, for_cause, for_flips, for_held, for_twin, lack
from farm.sweep.remeasuring import is_behind
from farm.verdict.rules.pairing import only
from farm.verdict.words import Verdict
from farm_workers.paths import READING
from farm_workers.signatures.arrays import SIGNATURES

#: One flip's wake can upset a further choice, which is asked about only once the first has been measured.
_ROUNDS = 4
#: Each has to be drafted again, on every night until it has been analysed.
_EARLIER_SWEEPS = 30


@dataclass(frozen=True)
class Evidence:
    references: References
    sweep_id: int
    #: By model.
    pinned: Mapping[str, Pinned]
    #: What has been asked for, so that what failed is not asked for again.
    _asked: set[tuple[object, ...]] = field(default_factory=set)

    def compute(self, needs: Iterable[Need], *, essential: bool = False) -> None:
        """A failure becomes a note. If it is `essential` and may yet succeed, the sweep stops."""
        new = {(need.pinned.stored, *need.name, need.role, need.ties, need.record_id): need for need in needs}
        problems = self.references.compute(need for key, need in new.items() if key not in self._asked)
        self._asked.update(new)
        notes = []
        for (model, name), problem in problems.items():
            if essential and problem.retriable:
                raise InfrastructureFault(lack(model, name, problem))
            # A twin fails whenever its base does.
            if (model, base_of(name)) not in problems:
                notes.append(lack(model, name, problem))
        self.references.database.write(partial(add_notes, sweep_id=self.sweep_id, notes=notes))

    def imitate(self) -> None:
        """The twins for runs whose back end does not round as the reference's does."""

        def needs(connection: Connection) -> Iterator[Need]:
            history = History(connection, self.sweep_id)
            for run in filter(has_logits, history.runs):
                if run.model in self.pinned and (twin := history.imitating_twin(run)):
                    yield for_twin(self._as_scored(history, run), twin)

        self.compute(
            self.references.database.read(lambda connection: list(needs(connection))), essential=True
        )

    def _as_scored(self, history: History, run: Run) -> Pinned:
        """With the text that a server generated, which is in the archive and not in the plan."""
        one = self.pinned[run.model]
        if not (own := history.prompt_ids(run) - set(one.stored.prompt_ids)):
            return one
        return _with_prompts(history, run, one, own | set(one.stored.prompt_ids))

    def dequantise(self) -> None:
        """A run whose weights cannot be dequantised is still judged, by its history."""

        def needs(connection: Connection) -> Iterator[Need]:
            history = History(connection, self.sweep_id)
            for run in history.runs:
                one = self.pinned.get(run.model)
                if one and has_logits(run) and (held := _held(history, run, one)):
                    yield from for_held(one, held)

        self.compute(self.references.database.read(lambda connection: list(needs(connection))))

    def read_replies(self) -> None:
        """On a run's own quantised weights if that can be done, and otherwise on the model's."""

        def needs(connection: Connection, *, dequantised: bool) -> list[Need]:
            history = History(connection, self.sweep_id)
            found = []
            for run in filter(has_replies, history.runs):
                if one := self.pinned.get(run.model):
                    held, twin = _held(history, run, one), history.reading_twin(run)
                    wanted = list(for_held(one, held)) if held else []
                    if not (held and (dequantised or not _unread(history, run, wanted))):
                        wanted = [Need(one), *([for_twin(one, twin)] if twin else [])]
                    found += _unread(history, run, wanted)
            return found

        for dequantised in (True, False):
            if wanted := self.references.database.read(partial(needs, dequantised=dequantised)):
                self.compute(wanted, essential=True)

    def screen_quantised(self) -> None:
        """The signatures of quantised weights, for runs that have been measured against those."""

        def needs(connection: Connection) -> Iterator[Need]:
            history = History(connection, self.sweep_id)
            for run in history.runs:
                if (
                    run.model in self.pinned
                    and (held := history.dequantised(run))
                    and is_screened(history, run)
                ):
                    yield from for_cause(self.pinned[run.model], held, (SIGNATURES,))

        if wanted := self.references.database.read(lambda connection: list(needs(connection))):
            self.compute(wanted)
            self.measure()

    def with_flips(self, drafted: Draft) -> Draft:
        """Drafted again, for as long as measuring flipped experts could change what does not pass."""
        database = self.references.database
        for _ in range(_ROUNDS):
            asked = len(self._asked)
            if drafted.lacking:
                self.compute(database.read(partial(self._flips_for, drafted=drafted)))
            if len(self._asked) == asked:
                break
            drafted = database.read(partial(draft, sweep_id=drafted.sweep_id))
        return drafted

    def make_up_for_earlier_sweeps(self) -> None:
        """Measures the flips that earlier runs lacked, so that `farm analyze` can give them an answer."""
        pin_ids = [one.pin_id for one in self.pinned.values() if can_look_inside(one.recipe)]
        database = self.references.database
        for sweep_id in database.read(partial(unanswered_sweeps, pin_ids=pin_ids, most=_EARLIER_SWEEPS)):
            self.with_flips(database.read(partial(draft, sweep_id=sweep_id)))

    def _flips_for(self, connection: Connection, drafted: Draft) -> list[Need]:
        history, needs = History(connection, drafted.sweep_id), {}
        by_pin = {one.pin_id: one for one in self.pinned.values()}
        for run in history.runs:
            decision, key = drafted.decisions.get(run.id), (run.reference_id or 0, history.role(run))
            fails = decision and decision.verdict in (Verdict.REGRESSION, Verdict.ERROR)
            if fails and key in drafted.lacking and key not in needs and (one := by_pin.get(key[0])):
                one = _with_prompts(history, run, one, drafted.lacking[key])
                needs[key] = list(for_flips(one, history.dequantised(run), drafted.lacking[key]))
        return [need for each in needs.values() for need in each]

    def seek_causes(self, failed: Collection[int]) -> bool:
        """False if there was nothing new to learn."""

        def needs(connection: Connection) -> Iterator[Need]:
            history = History(connection, self.sweep_id)
            for run in map(history.run, failed):
                if (
                    (one := self.pinned.get(run.model))
                    and _held(history, run, one)
                    and (likely := history.likely_cache(run))
                ):
                    _, twin = for_held(one, likely)
                    yield from _unread(history, run, [twin]) if has_replies(run) else [twin]
                if has_logits(run) and run.model in self.pinned and history.rounding(run):
                    yield from for_cause(self.pinned[run.model], history.dequantised(run))
                    yield from (for_twin(self._as_scored(history, run), t) for t in history.likely_twins(run))
                elif has_replies(run) and (one := self.pinned.get(run.model)):
                    yield from _unread(history, run, [for_twin(one, t) for t in history.likely_twins(run)])

        wanted = self.references.database.read(lambda connection: list(needs(connection)))
        self.compute(wanted)
        return self.measure(failed) or any(need.is_imitation for need in wanted)

    def measure(self, failed: Collection[int] = ()) -> bool:
        """False if every run was up to date."""
        database, cluster = self.references.database, self.references.dispatcher.cluster
        if not database.read(partial(is_behind, sweep_id=self.sweep_id, failed=failed)):
            return False
        if not (nodes := cluster.alive()):
            raise InfrastructureFault("no node is left to measure the runs on")
        node = for_archive(nodes)
        cluster.call(tasks.catch_up, node, database, self.sweep_id, failed)
        return True


def _held(history: History, run: Run, one: Pinned) -> Held | None:
    return history.held(run) if traits(one.recipe.target.engine).has_signatures else None


def _unread(history: History, run: Run, needs: Iterable[Need]) -> list[Need]:
    """The same roles, to read the run's replies if they have not yet."""
    connection, read = history.connection, history.readings(run)
    record_id, given = record_of(connection, run.id), audit_data(connection, run.id)
    unread = (need for need in needs if need.role not in read)
    return [replace(need, path=READING, slots=(0,), record_id=record_id, given=given) for need in unread]


def _with_prompts(history: History, run: Run, one: Pinned, prompt_ids: Iterable[int]) -> Pinned:
    """With these of the prompts that its reference has scored, which need not be in the plan."""
    prompts = only(pinned_prompts(history.connection, one.pin_id), prompt_ids)
    model = replace(history.plan.model(run.model), prompts=tuple(prompts.values()))
    return replace(one, model=model, stored=StoredModel(run.weights_id, tuple(prompts)))
