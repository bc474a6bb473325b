"""Replaces a pinned reference, computing the new one for every prompt that the old one had."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from farm.engines import traits
from farm.errors import BadInput, FarmError
from farm.findings.doubt import unfit_as_reference
from farm.fleet.cluster import Cluster
from farm.job.signatures import are_possible, can_look_inside
from farm.plan import PlannedModel, PlannedTarget, Reference
from farm.progress import Progress
from farm.store import pins
from farm.store.catalogue import StoredModel
from farm.store.database import Connection, Database, exclusive
from farm.store.dequantised import Held, dequantised_examples, held_by
from farm.store.signatures import flips_asked, prompts_with_signatures
from farm.store.stored_runs import Run, RunState, latest_run_of, load_run
from farm.store.sweeps import load_plan
from farm.sweep.dispatcher import Dispatcher
from farm.sweep.references import Need, Pinned, References, for_flips, for_held, for_twin, lack, logits_for
from farm.sweep.secrets import restored, with_secrets
from farm.sweep.tasks import Locks
from farm.verdict.rules.tolerances import Twin
from farm_workers.interface import PRECISIONS
from farm_workers.signatures.arrays import MARGINS, SIGNATURE_PATHS


@dataclass(frozen=True)
class Replacement:
    old: pins.Pin
    #: With every prompt that the old reference has scored.
    model: PlannedModel
    stored: StoredModel
    recipe: Reference
    precisions: set[str]
    #: The quantised weights that it has scored, each with a model that has them.
    held: Mapping[Held, PlannedModel]
    #: The prompts that it has signatures for, by role and kind.
    signatures: Mapping[tuple[str, str], set[int]]
    #: The coarsest precision that its engine may turn out to use. None if its settings are the old one's.
    coarsest: str | None
    #: The flips that it has measured, by role.
    flips: Mapping[str, Mapping[int, Mapping[int, float]]]
    imitations: list[Twin]


def plan_replacement(
    connection: Connection, pin_id: int, *, like: int | None, packages: tuple[str, ...], dtype: str | None
) -> Replacement:
    """`like` is a run whose engine and software the new reference takes."""
    old = pins.load_pin(connection, pin_id)
    if old is None:
        raise BadInput(f"there is no reference {pin_id}; `farm reference list` lists them")
    current = pins.pin_in_force(connection, old.weights_id, old.request)
    if current and current.id != old.id:
        raise BadInput(f"reference {pin_id} has been replaced already, by reference {current.id}")
    prompts = pins.pinned_prompts(connection, old.id)
    run = latest_run_of(connection, old.weights_id)
    if not prompts or run is None:
        raise BadInput(f"reference {pin_id} was never computed; the next sweep sets it from its job")
    # A reference coarser than the runs that it judges would pass faults that the old one showed.
    coarsest = max("float32", old.recipe.target.dtype or "quantised", key=PRECISIONS.index)
    if dtype and PRECISIONS.index(dtype) > PRECISIONS.index(coarsest):
        raise BadInput(
            f"--dtype: a {dtype} reference would pass faults that this one shows. Use float32 or finer"
        )
    plan = with_secrets(load_plan(connection, run.sweep_id), needed=False)
    model = replace(plan.model(run.model), prompts=tuple(prompts.values()))
    if like is None:
        target = _whole(restored(old.recipe.target, model.reference.target, *plan.targets)[0])
    else:
        target = _like(connection, like, old)
    if packages:
        target = replace(target, packages=packages, python=None)
    elif (
        like is None and old.request == pins.DEFAULT and (release := traits(target.engine).reference_package)
    ):
        target = replace(target, packages=(release,), python=None)
    recipe = replace(old.recipe, target=replace(target, dtype=dtype or target.dtype), chosen=True)
    stored = StoredModel(old.weights_id, tuple(prompts))
    held = dict(_held(connection, old.id))
    signatures = {
        (role, kind): prompts_with_signatures(connection, old.id, role, kind)
        for role in (pins.REFERENCE, *(each.role for each in held))
        for kind in SIGNATURE_PATHS
    }
    precisions = pins.precisions_measured(connection, old.id)
    flips = {role: flips_asked(connection, old.id, role) for role, _ in signatures}
    return Replacement(
        old,
        model,
        stored,
        recipe,
        precisions,
        held,
        signatures,
        coarsest if like else None,
        flips,
        pins.imitations(connection, old.id),
    )


def _held(connection: Connection, pin_id: int) -> Iterator[tuple[Held, PlannedModel]]:
    for run in dequantised_examples(connection, pin_id):
        plan = load_plan(connection, run.sweep_id)
        if held := held_by(connection, run, plan.model(run.model), plan.target(run.target)):
            yield held, plan.model(run.model)


def _needs(one: Pinned, new: Replacement) -> Iterator[Need]:
    """All that the old reference had, so that judging again has the same evidence."""
    yield from logits_for(one, new.precisions)
    if not traits(one.recipe.target.engine).has_signatures:
        return
    yield from (for_twin(one, twin) for twin in new.imitations)
    bases = {pins.REFERENCE: Need(one)}
    for held, model in {held.twin_role: (held, model) for held, model in new.held.items()}.values():
        exact, twin = for_held(replace(one, model=replace(model, prompts=one.model.prompts)), held)
        yield from (twin,) if held.role in bases else (exact, twin)
        bases[held.role] = exact
    for (role, kind), prompt_ids in new.signatures.items():
        slots = tuple(slot for slot, prompt_id in enumerate(one.stored.prompt_ids) if prompt_id in prompt_ids)
        if can_look_inside(one.recipe) if kind == MARGINS else are_possible(one.model, one.recipe):
            yield replace(bases[role], path=kind, slots=slots)
    for role, widths in new.flips.items():
        yield from for_flips(bases[role].pinned, bases[role].held, widths)


def repin(
    database: Database, cluster: Cluster, progress: Progress, new: Replacement, who: str, why: str
) -> int:
    """The new reference's id. The old one stays in force unless the new one is computed whole."""
    references = References(database, Dispatcher(cluster, database, progress), Locks(cluster, {}))
    recipe = references.settle(new.model, new.recipe)
    old = new.old

    def begin(connection: Connection) -> pins.Pin:
        exclusive(connection)
        return pins.add_pin(
            connection, old.weights_id, pins.DRAFT, old.model, recipe, pinned_by=who, reason=why
        )

    pin = database.write(begin)
    problems = references.compute(_needs(Pinned(new.model, new.stored, pin.id, recipe, new.coarsest), new))
    if problem := problems.get((new.model.name, pins.REFERENCE)):
        raise FarmError(f"reference {old.id} stays, because the new one failed: {problem.cause}")
    for name, problem in problems.items():
        progress.say(lack(*name, problem))
    database.write(lambda connection: pins.put_in_force(connection, pin, old))
    return pin.id


def _whole(target: PlannedTarget) -> PlannedTarget:
    if lack := target.lack():
        raise BadInput(lack)
    return target


def _like(connection: Connection, run_id: int, old: pins.Pin) -> PlannedTarget:
    run = load_run(connection, run_id)
    if run.state != RunState.SCORED or run.weights_id != old.weights_id:
        raise BadInput(f"run {run_id} is not a finished run of the model that reference {old.id} is for")
    return reference_like(connection, run)


def reference_like(connection: Connection, run: Run) -> PlannedTarget:
    """A reference with the engine and software of a finished run."""
    target = with_secrets(load_plan(connection, run.sweep_id), needed=False).target(run.target)
    if target.url or target.serve:
        raise BadInput(f"run {run.id} is of a server, which cannot be a reference")
    if doubt := unfit_as_reference(run):
        raise BadInput(f"run {run.id} {doubt}. Name another run, or the software with `--packages`")
    packages, engine = _whole(target).packages, traits(run.engine)
    if engine.reference_package and not target.python and not any("@" in line for line in packages):
        # Pin the version that the run used, since its job may resolve to a newer one today.
        others = tuple(line for line in packages if not line.startswith(str(engine.package)))
        packages = (f"{engine.package}=={run.engine_version}", *others)
    options = {**target.options, **engine.reference_options}
    return replace(
        target, name="reference", dtype=None, quant=None, options=options, packages=packages, against=None
    )
