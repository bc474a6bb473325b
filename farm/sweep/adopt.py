"""Architectures that a target knows and the zoo lacks: reporting them, and adopting them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from farm.engines import DEFAULT_ENGINE, REFERENCE_PACKAGE, traits
from farm.errors import BadInput, FarmError
from farm.findings.doubt import unfit_as_reference
from farm.fleet.cluster import Cluster
from farm.plan import Adoption, PlannedTarget
from farm.progress import Progress
from farm.store.adoptions import add_adoptions, load_adoptions
from farm.store.baselines import version_key
from farm.store.catalogue import load_facts
from farm.store.database import Connection, Database
from farm.store.stored_runs import Run, RunState, load_run
from farm.store.sweep_history import History
from farm.sweep import tasks
from farm.sweep.dispatcher import Dispatcher
from farm.sweep.references import References
from farm.sweep.repin import reference_like
from farm.sweep.secrets import without_secrets
from farm_workers.canaries import zoo


@dataclass(frozen=True)
class Candidates:
    kinds: list[str]
    reference: PlannedTarget


def adoption_notes(history: History) -> Iterator[str]:
    """One for each software that ran the zoo, and knows more architectures than it has."""
    firsts: dict[int | None, Run] = {}
    for run in history.runs:
        if run.state == RunState.SCORED and run.model.startswith(f"canary:{zoo.NAME}/"):
            first = firsts.setdefault(run.software_id, run)
            if _has_failed(first) or unfit_as_reference(first):
                firsts[run.software_id] = run
    for run in firsts.values():
        # Skip releases older than the reference: their extra architectures have since been dropped or
        # renamed.
        if not is_older_than_reference(run.engine_version) and (
            kinds := _beyond_zoo(history.connection, run)
        ):
            yield (
                f"{run.engine} {run.engine_version} knows architectures that the reference does not, so the "
                f"zoo has no canaries for them: {', '.join(kinds)}. "
                f"To add them: farm reference adopt --like {run.id} --reason TEXT"
            )


def is_older_than_reference(version: str | None) -> bool:
    return version_key(str(version)) < version_key(REFERENCE_PACKAGE.partition("==")[2])


def plan_adoption(
    connection: Connection, kinds: Sequence[str], *, like: int | None, packages: tuple[str, ...]
) -> Candidates:
    options = dict(traits(DEFAULT_ENGINE).reference_options)
    target = PlannedTarget("reference", DEFAULT_ENGINE, options=options, packages=packages)
    if like is not None:
        run = load_run(connection, like)
        if run.state != RunState.SCORED or run.engine != DEFAULT_ENGINE:
            raise BadInput(f"run {like} is not a finished run of {DEFAULT_ENGINE}, which generates the zoo")
        if _has_failed(run):
            raise BadInput(
                f"run {like} is a regression, so its software cannot be taken on trust. Accept its finding, "
                "name a run that passed, or name the software with `--packages`"
            )
        target = replace(reference_like(connection, run), device="cpu", gpus=0)
        kinds = kinds or _beyond_zoo(connection, run)
    if not kinds:
        told = (
            f"run {like} reports no architecture beyond the zoo" if like is not None else "nothing to adopt"
        )
        raise BadInput(f"{told}. Name one by its `model_type`")
    present = zoo.shipped().recipes.keys() | {each.architecture for each in load_adoptions(connection)}
    if taken := sorted(present.intersection(kinds)):
        raise BadInput(
            f"{taken[0]} is in the zoo already; `farm reference pin` replaces a canary's reference"
        )
    return Candidates(list(kinds), target)


def adopt(
    database: Database, cluster: Cluster, progress: Progress, wanted: Candidates, who: str, why: str
) -> zoo.Zoo:
    """Returns the canaries of those that joined, and why each of the others did not."""
    locks = tasks.Locks(cluster, {})
    node = References(database, Dispatcher(cluster, database, progress), locks).node_for(wanted.reference)
    lock = locks.of(wanted.reference, node)
    found: zoo.Zoo = cluster.call(tasks.generate_canaries, node, wanted.reference, lock, wanted.kinds)
    if not found.recipes:
        raise FarmError("; ".join(f"{kind} makes no canary: {why}" for kind, why in found.left_out.items()))
    reference, _ = without_secrets(replace(wanted.reference, packages=lock or wanted.reference.packages))
    new = [Adoption(kind, recipes, reference) for kind, recipes in found.recipes.items()]
    database.write(lambda connection: add_adoptions(connection, new, who, why))
    return found


def _has_failed(run: Run) -> bool:
    return run.is_faulty and not run.accepted


def _beyond_zoo(connection: Connection, run: Run) -> list[str]:
    reported = load_facts(connection, run.settings_id).get(zoo.NEWER, "").split()
    adopted = {each.architecture for each in load_adoptions(connection)} if reported else set()
    return [kind for kind in reported if kind not in adopted]
