"""Pins each model's reference, and computes whatever it, its twins and its signatures still lack."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import asdict, dataclass, replace
from functools import partial

from farm.engines import READABLE, traits
from farm.errors import FarmError, Obstacle
from farm.fleet.nodes import Node
from farm.fleet.placement import place, threads_for
from farm.job import signatures as policy
from farm.job.estimate import has_float64, reference_dtype, reference_problem
from farm.job.targets import with_gguf_reader, with_reader
from farm.plan import CHECKPOINT, PlannedModel, PlannedTarget, Reference, content_hash
from farm.store import pins
from farm.store.catalogue import StoredModel
from farm.store.database import Connection, Database, exclusive
from farm.store.dequantised import Held
from farm.store.pins import REFERENCE, Pin, base_of
from farm.store.signatures import prompts_with_signatures
from farm.sweep.dispatcher import Dispatcher
from farm.sweep.orders import NodeOrders
from farm.sweep.secrets import restored
from farm.sweep.tasks import Locks
from farm.verdict.rules.tolerances import Twin, twin_for
from farm_workers.paths import READING
from farm_workers.protocol import Failure, Order
from farm_workers.signatures.arrays import FLIPS, HYPOTHESES, MARGINS, SIGNATURE_PATHS, SIGNATURES


@dataclass(frozen=True)
class Pinned:
    """A model with its reference, ready to be computed."""

    model: PlannedModel
    stored: StoredModel
    pin_id: int
    recipe: Reference
    #: The coarsest precision that its engine may turn out to use, where that is in doubt.
    coarsest: str | None = None


@dataclass(frozen=True)
class Need:
    """Something for a reference to work out: logits to pin under a role, or that role's signatures."""

    pinned: Pinned
    role: str = REFERENCE
    path: str = "prefill"
    dtype: str | None = None
    #: None for all of the model's prompts.
    slots: tuple[int, ...] | None = None
    #: For a role of dequantised weights: the quantised ones.
    held: Held | None = None
    #: For flips, as `Order.ties` has them.
    ties: tuple[tuple[int, int, float], ...] = ()
    arithmetic: str | None = None
    #: For a reading: the record of the traffic, and its JSON.
    record_id: int = 0
    given: str = ""

    @property
    def model(self) -> PlannedModel:
        """With the files that the reference is to load, under a name that no other files have."""
        model, held = self.pinned.model, self.held
        if held is None or held.weights is None:
            return replace(model, source=self.pinned.recipe.source, gguf=None, dequantised=CHECKPOINT)
        return replace(model, name=f"{model.name} ({held.role})", dequantised=held.weights)

    @property
    def rounded(self) -> Held | None:
        """For the twin of a quantised run: what it rounds as."""
        return self.held if self.held and self.role != self.held.role else None

    @property
    def is_imitation(self) -> bool:
        return bool(self.arithmetic or self.rounded)

    @property
    def name(self) -> tuple[str, str]:
        """The model, and the role or the kind of signatures."""
        return self.pinned.model.name, self.role if self.path == "prefill" else self.path


@dataclass(frozen=True)
class References:
    database: Database
    dispatcher: Dispatcher
    locks: Locks

    def pin(self, model: PlannedModel, stored: StoredModel, targets: Sequence[PlannedTarget]) -> Pinned:
        """The reference in force, or a new one from what the job asks for. `targets` are the job's."""
        request = pins.request_of(model.reference)

        def usable(connection: Connection) -> Pin | None:
            pin = pins.pin_in_force(connection, stored.weights_id, request)
            return pin if pin and pins.pinned(connection, pin.id, REFERENCE) else None

        def create(connection: Connection) -> Pin:
            exclusive(connection)
            pin = pins.pin_in_force(connection, stored.weights_id, request)
            if pin is None:
                return pins.add_pin(connection, stored.weights_id, request, model.name, recipe)
            return replace(pin, recipe=recipe) if pins.amend_unused_pin(connection, pin, recipe) else pin

        pin = self.database.read(usable)
        if pin is None:
            recipe = self.settle(model, _adapt(model.reference, model.reference, targets))
            pin = self.database.write(create)
        _refuse_misread(pin, model)
        return Pinned(model, stored, pin.id, _adapt(pin.recipe, model.reference, targets))

    def settle(self, model: PlannedModel, reference: Reference) -> Reference:
        """Fill in what was left open: the dtype, and the packages' exact versions."""
        target, node = reference.target, self.node_for(reference.target)
        dtype = target.dtype if target.quant else reference_dtype(target)
        packages = (self.locks.of(target, node) if reference.chosen else ()) or target.packages
        return replace(reference, target=replace(target, dtype=dtype, packages=packages), vetted=True)

    def compute(self, needs: Iterable[Need]) -> dict[tuple[str, str], Obstacle]:
        """Works out whatever is not stored yet. Returns the problems, by `Need.name`."""
        problems: dict[tuple[str, str], Obstacle] = {}
        groups: dict[tuple[str, str | None, int], list[Need]] = defaultdict(list)
        # One process knows a model by one list of prompts, and what a server generated makes another.
        lists: dict[str, dict[StoredModel, int]] = defaultdict(dict)
        for need in needs:
            if slots := self.database.read(partial(_missing, need=need)):
                place = content_hash(asdict(_target(need))), need.held.node if need.held else None
                own = lists[need.model.name]
                groups[*place, own.setdefault(need.pinned.stored, len(own))].append(
                    replace(need, slots=slots)
                )
        planned = []
        for (_, node, _), group in groups.items():
            try:
                fitting = self._fitting(group, node, problems)
                planned += [(self._orders(fitting, node), fitting)] if fitting else []
            except FarmError as error:
                problems |= {need.name: Obstacle.of(error) for need in group}
        results = self.dispatcher.run([work for work, _ in planned])
        for (work, group), ended in zip(planned, results, strict=True):
            for order, need in zip(work.orders, group, strict=True):
                if problem := ended.get(order.key):
                    problems[need.name] = problem
        return problems

    def _fitting(
        self, needs: list[Need], preferred: str | None, problems: dict[tuple[str, str], Obstacle]
    ) -> list[Need]:
        """Refuses the models whose reference is yet to be computed and would not fit in the node's memory."""
        memory, refused = self.node_for(_target(needs[0]), preferred).memory, {}
        for one in (need.pinned for need in needs if need.name[1] == REFERENCE):
            model = replace(one.model, reference=one.recipe)
            if problem := reference_problem(model, reference_dtype(one.recipe.target), memory):
                refused[model.name] = Obstacle(Failure.REFUSED, problem)
        problems |= {need.name: refused[need.name[0]] for need in needs if need.name[0] in refused}
        return [need for need in needs if need.name[0] not in refused]

    def _orders(self, needs: list[Need], preferred: str | None) -> NodeOrders:
        target = _target(needs[0])
        node = self.node_for(target, preferred)
        models = {need.model.name: need.model for need in needs}
        orders = tuple(
            Order(
                key,
                need.model.name,
                need.path,
                need.slots or (),
                need.dtype,
                need.pinned.pin_id,
                need.role,
                rounds_activations=bool(need.rounded and need.rounded.rounds_inputs),
                rounds_cache=need.rounded.cache if need.rounded else (),
                coarsest=need.pinned.coarsest if need.name[1] == REFERENCE else None,
                ties=need.ties,
                arithmetic=need.arithmetic,
                given=need.given,
                record_id=need.record_id,
            )
            for key, need in enumerate(needs, 1)
        )
        stored = {need.model.name: need.pinned.stored for need in needs}
        threads = threads_for(target, list(models.values()), node)
        return NodeOrders(
            _label(needs), node, target, self.locks.of(target, node), threads, models, stored, orders
        )

    def node_for(self, target: PlannedTarget, preferred: str | None = None) -> Node:
        self.dispatcher.wake([target.on_each("class")])
        placement = place(target.on_each("node"), self.dispatcher.cluster.alive(), {})
        if not placement.nodes:
            raise FarmError(next(iter(placement.missing.values())))
        return max(placement.nodes, key=lambda node: (node.name == preferred, node.memory))


def logits_for(one: Pinned, precisions: Set[str]) -> Iterator[Need]:
    """The reference, and its twins for runs of these precisions."""
    yield Need(one)
    twins = (twin_for(precision, one.recipe.target.dtype) for precision in precisions)
    yield from (Need(one, dtype, dtype=dtype) for dtype in sorted({twin.dtype for twin in twins if twin}))


def for_twin(one: Pinned, twin: Twin) -> Need:
    return Need(one, twin.role, dtype=twin.dtype, arithmetic=twin.arithmetic)


def for_precisions(one: Pinned, precisions: Set[str]) -> Iterator[Need]:
    """All that judging runs of these precisions takes."""
    yield from logits_for(one, precisions)
    if policy.can_look_inside(one.recipe):
        # Margins are asked for even if the config shows no experts. If there are none, that costs one short
        # pass.
        yield Need(one, path=MARGINS)
        if policy.are_on(one.model) and not precisions.isdisjoint(policy.SIXTEEN_BITS):
            yield Need(one, path=SIGNATURES, slots=policy.slots_of(one.model))


def for_held(one: Pinned, held: Held) -> Iterator[Need]:
    """The reference on a run's own quantised weights, and its twin."""
    yield Need(one, held.role, dtype="float32", held=held)
    yield Need(one, held.twin_role, dtype=held.twin.dtype, held=held, arithmetic=held.arithmetic)


def for_cause(
    one: Pinned, held: Held | None, paths: Iterable[str] = (SIGNATURES, HYPOTHESES)
) -> Iterator[Need]:
    """What it takes to say why a run failed."""
    if policy.are_possible(one.model, one.recipe):
        role, dtype = (held.role, "float32") if held else (REFERENCE, None)
        for path in paths:
            yield Need(one, role, path, dtype, policy.slots_of(one.model), held)


def for_flips(one: Pinned, held: Held | None, widths: Mapping[int, Mapping[int, float]]) -> Iterator[Need]:
    """What other experts would change. `widths` has the widest gap to try, by prompt id and position."""
    slots = {p: slot for slot, p in enumerate(one.stored.prompt_ids) if p in widths}
    ties = tuple(sorted((slot, *each) for p, slot in slots.items() for each in widths[p].items()))
    if ties and policy.can_look_inside(one.recipe):
        role, dtype = (held.role, "float32") if held else (REFERENCE, None)
        yield Need(one, role, FLIPS, dtype, tuple(slots.values()), held, ties)


def _missing(connection: Connection, need: Need) -> tuple[int, ...]:
    if need.path in (FLIPS, READING):
        return need.slots or ()
    pin_id, prompt_ids = need.pinned.pin_id, need.pinned.stored.prompt_ids
    have = (
        prompts_with_signatures(connection, pin_id, need.role, need.path)
        if need.path in SIGNATURE_PATHS
        else pins.pinned(connection, pin_id, need.role).keys()
    )
    wanted = need.pinned.model.scored if need.slots is None else need.slots
    return tuple(sorted({prompt_ids[slot]: slot for slot in wanted if prompt_ids[slot] not in have}.values()))


def _target(need: Need) -> PlannedTarget:
    model = need.model
    is_own = model.source.weights_hash == need.pinned.model.source.weights_hash
    method = model.quantisation if is_own else need.pinned.recipe.quantisation
    target = with_reader(need.pinned.recipe.target, method if model.dequantised == CHECKPOINT else None)
    return with_gguf_reader(target, model)


def _refuse_misread(pin: Pin, model: PlannedModel) -> None:
    """Earlier releases left some formats to transformers, which loads their weights without the scales."""
    asked, recipe = model.reference, pin.recipe
    if recipe.vetted or not traits(recipe.target.engine).reference_package:
        return
    method = asked.quantisation if recipe.source.weights_hash == asked.source.weights_hash else None
    if method and (method == "modelopt" or method not in READABLE):
        remedy = (
            f"Replace it with `farm reference pin {pin.id} --reason ...`"
            if method in READABLE
            else "Give the model `reference: {source: ...}` with the model that it was made from"
        )
        raise FarmError(
            f"reference {pin.id} is not trusted: it was pinned by a release that could misread weights whose "
            f"quant_method is {method!r}. {remedy}"
        )


def _label(needs: list[Need]) -> str:
    """For a progress line, which a new user reads too."""
    logits = {need.role for need in needs if need.path not in SIGNATURE_PATHS}
    if REFERENCE in logits:
        return "reference"
    if any(need.path in (SIGNATURES, HYPOTHESES) for need in needs):
        return "reference with planted faults"
    if logits:
        return "dequantised reference" if needs[0].held else "reference with rounding"
    return "reference with other experts"


def lack(model: str, name: str, problem: Obstacle) -> str:
    """`name` is a role, or a kind of signatures."""
    if name == READING:
        return f"{model}: the reference could not read the replies: {problem.cause}"
    if name in SIGNATURE_PATHS:
        return f"{model}: the reference could not work out its {name}: {problem.cause}"
    if ":" in name or not base_of(name):
        return f"{model}: there is no reference on the dequantised weights: {problem.cause}"
    return f"{model}: there is no {name} twin: {problem.cause}"


def float32_notes(pinned: Iterable[Pinned]) -> list[str]:
    """For references that are float32 though their job did not ask for that, as some old ones are."""
    models: dict[str, list[str]] = defaultdict(list)
    for one in pinned:
        if one.recipe.target.dtype == "float32" and one.model.reference.target.dtype is None:
            condition = "" if has_float64(one.recipe.target) else "If its engine and device have float64, "
            models[f"{condition}`farm reference pin --dtype float64` replaces it"].append(one.model.name)
    return [
        f"{', '.join(names)}: the reference is float32, not float64, so it cannot show errors as small as "
        f"float32's own rounding. {remedy}"
        for remedy, names in models.items()
    ]


def _adapt(pinned: Reference, asked: Reference, targets: Sequence[PlannedTarget]) -> Reference:
    """What decides the logits comes from the pin. Secrets, nodes, timeouts and paths come from the job.

    A reference that was pinned or adopted like a run has that target's values, which were not all stored.
    """
    whole, _ = restored(pinned.target, asked.target, *targets)
    decisive = {name: getattr(whole, name) for name in pins.DECISIVE}
    same_weights = pinned.source.weights_hash == asked.source.weights_hash
    return replace(
        pinned,
        source=asked.source if same_weights else pinned.source,
        target=replace(asked.target, **decisive),
    )
