"""What a plan would take on this machine, given what its archive and its caches hold already."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psutil

from farm import places
from farm.engines import is_installed, traits
from farm.errors import FarmError
from farm.fleet.nodes import Node, probe
from farm.fleet.placement import MOST_THREADS, place, weights_memory
from farm.job import footprint
from farm.job.estimate import Estimate, estimate, reads_gguf, reference_dtype, reference_problem, seconds
from farm.job.footprint import File
from farm.models import hub
from farm.models.convert.files import converted_place, why_declined
from farm.models.convert.releases import PINNED
from farm.models.sources import config_folder
from farm.plan import Cell, Plan, PlannedModel, PlannedTarget
from farm.store.block_cache import MOST_BYTES
from farm.store.database import database_url
from farm.store.migrate import open_database
from farm.sweep.layout import unreferenced_models


@dataclass(frozen=True)
class Forecast:
    #: The plan's, with a `skip` for each that is known not to run.
    cells: tuple[Cell, ...]
    estimate: Estimate
    downloads: list[File]
    cache: list[File]
    seconds: float
    cpus: int
    #: Why it does not fit this machine.
    problems: list[str]

    @property
    def storage_bytes(self) -> int:
        return self.estimate.stored_bytes

    @property
    def disk_bytes(self) -> int:
        return self.storage_bytes + sum(file.bytes for file in (*self.downloads, *self.cache))


def forecast(plan: Plan, db: str | None) -> Forecast:
    node = _this_machine()
    unreferenced = {model.name for model in plan.models}
    # An archive that does not exist yet, or is out of reach, is taken to be empty.
    with suppress(FarmError), closing(open_database(db)) as database:
        unreferenced = database.read(partial(unreferenced_models, plan=plan))
    plan = replace(plan, cells=tuple(_with_skips(plan, node)))
    cost = estimate(plan, unreferenced)
    downloads, cache = footprint.downloads(plan, unreferenced), footprint.cache_files(plan, unreferenced)
    if cost.decoded_bytes:
        cache.append(File("decoded references", min(cost.decoded_bytes, MOST_BYTES)))
    needs = Counter({hub.cache_folder(): sum(file.bytes for file in downloads)})
    needs[places.cache_dir()] += sum(file.bytes for file in cache)
    if (url := database_url(db)).get_backend_name() == "sqlite":
        needs[Path(str(url.database)).parent] += cost.stored_bytes
    problems = [*_disk_problems(needs), *_node_problems(plan, unreferenced, node)]
    cpus = min(node.cpus, MOST_THREADS)
    taken = seconds(plan, unreferenced, cpus)
    return Forecast(plan.cells, cost, downloads, cache, taken, cpus, list(dict.fromkeys(problems)))


def _this_machine() -> Node:
    found, cpus = probe(), len(os.sched_getaffinity(0))
    memory = psutil.virtual_memory().available
    return found.node("", found.host, {}, cpus, memory, None)


def _with_skips(plan: Plan, node: Node) -> Iterator[Cell]:
    models = {model.name: model for model in plan.models}
    reasons: dict[tuple[str, str], str | None] = {}
    for cell in plan.cells:
        target, pair = plan.target(cell.target), (cell.model, cell.target)
        if pair not in reasons:
            reasons[pair] = _why_skipped(models[cell.model], target, node)
        engine = traits(target.engine)
        served = target.url or target.serve
        lacked = cell.path not in engine.server_paths if served else cell.path in engine.lacks_paths
        no_path = f"{target.engine}{' as a server' * bool(served)} has no such path" if lacked else None
        yield replace(cell, skip=cell.skip or reasons[pair] or no_path)


def _why_skipped(model: PlannedModel, target: PlannedTarget, node: Node) -> str | None:
    if target.optional and not place(target, [node], {}).nodes:
        return "the target is optional, and does not fit this machine"
    if reads_gguf(target) and not (model.gguf or target.converter):
        # A dry run starts no converter, so it knows only what one has said before.
        file = converted_place(PINNED, config_folder(model.source), model.source.base_hash)
        return why_declined(file, canary=model.source.kind == "canary")
    return None


def _disk_problems(needs: Mapping[Path, int]) -> Iterator[str]:
    """Folders on one disk share its free space."""
    disks: dict[int, tuple[Path, int]] = {}
    for folder, needed in needs.items():
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        first, before = disks.get(existing.stat().st_dev, (existing, 0))
        disks[existing.stat().st_dev] = first, before + needed
    for folder, needed in disks.values():
        if needed > (free := shutil.disk_usage(folder).free):
            yield f"It needs {_gb(needed)} on the disk of {folder}, which has {_gb(free)} free."


def _node_problems(plan: Plan, unreferenced: set[str], node: Node) -> Iterator[str]:
    free = f"and {_gb(node.memory)} is free"
    for model in (model for model in plan.models if model.name in unreferenced):
        if problem := reference_problem(model, reference_dtype(model.reference.target), node.memory):
            yield f"{problem[0].upper()}{problem[1:]}."
        missing = place(model.reference.target, [node], {}).missing.values()
        yield from (f"The reference of {model.name}: {why}." for why in missing)
    for target in plan.targets:
        names = {cell.model for cell in plan.cells if cell.target == target.name and not cell.skip}
        if not names:
            continue
        if not target.optional:
            yield from (f"{target.name}: {why}." for why in place(target, [node], {}).missing.values())
        if target.url:
            continue
        needed = weights_memory(target, [model for model in plan.models if model.name in names])
        if not target.gpus and needed > node.memory:
            yield f"{target.name} needs about {_gb(needed)} of memory, {free}."
        if not (target.packages or target.python or target.serve or is_installed(target.engine)):
            yield f"{target.engine} is not installed. Install it, or give its targets `packages`."


def _gb(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"
