"""Packs a plan as a zip application."""

import hashlib
import secrets
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import farm_workers
from farm.bundle.result import keyed_cells
from farm.environments.requirements import parse
from farm.errors import BadInput, FarmError, Obstacle
from farm.fleet.engine_process import request_for
from farm.fleet.nodes import Node
from farm.fleet.placement import threads_for
from farm.fleet.provision import model_files
from farm.job.estimate import reads_gguf
from farm.models.convert.releases import OWN
from farm.models.folder import small_files
from farm.plan import SEEDED, Plan, PlannedModel, PlannedTarget
from farm.store.database import Database
from farm.store.sweeps import record_bundle
from farm.sweep.secrets import without_secrets
from farm_workers import canaries, interface
from farm_workers.bundle.formats import MANIFEST, Manifest, PackedTarget, Weights, dump_manifest
from farm_workers.canaries import zoo
from farm_workers.file_cache import gguf_files
from farm_workers.protocol import Order

_MAIN = """\
import sys


def refuse(why):
    print(why, file=sys.stderr)
    sys.exit(2)


if sys.version_info < (3, 10):
    refuse("this bundle needs Python 3.10 or later")

from importlib.util import find_spec
from pathlib import Path

if find_spec("numpy") is None:
    refuse("this bundle needs numpy: start it with the Python that has the engine")

from farm_workers.bundle.runner import main

sys.exit(main(Path(__file__).parent))
"""

#: Threads are chosen as for a large node; the bundle lowers them to the cores that it finds.
_ROOMY = Node(id="", name="", host="", labels={}, cpu="", cpus=1024, memory=0, gpus=("",) * 8)


@dataclass(frozen=True)
class Packed:
    bundle: str
    runs: int
    #: Models that the other machine must have.
    models_needed: list[str]
    #: Settings whose values it does not hold, as `target.env.NAME`.
    secrets_left_out: list[str]


def pack(database: Database, plan: Plan, out: Path) -> Packed:
    unfit = [t.name for t in plan.targets if t.url or t.serve] + [
        m.name for m in plan.models if m.source.adapter
    ]
    if unfit:
        raise BadInput(f"{unfit[0]}: a bundle cannot hold a server or an adapter. Use `farm submit` for it")
    if own := [target.name for target in plan.targets if target.converter == OWN]:
        raise BadInput(f"{own[0]}: a bundle's GGUFs are made here. Name a folder as its `converter`, or none")
    package = Path(farm_workers.__file__).parent
    code = [*sorted(package.rglob("*.py")), canaries.FILE, zoo.FILE, zoo.PUBLISHED]
    files = {file.relative_to(package.parent).as_posix(): file for file in code}
    public = [without_secrets(target) for target in plan.targets]
    left_out = [f"{target.name}.{key}" for target, keys in public for key in keys]
    targets = [_packed(plan, target, files) for target, _ in public]
    needed = {name for one in targets for name, model in one.request.models.items() if not model.folder}
    weights = {
        model.name: Weights(model.source.weights_hash, model.source.location, model.source.revision)
        for model in plan.models
        if model.name in needed
    }
    manifest = dump_manifest(Manifest(plan.name, secrets.token_hex(16), weights, targets))
    digest = hashlib.sha256(manifest).hexdigest()
    database.write(partial(record_bundle, digest=digest, plan=plan))
    _write(out, manifest, files)
    return Packed(digest, len(plan.cells), list(weights), left_out)


def _packed(plan: Plan, target: PlannedTarget, files: dict[str, Path]) -> PackedTarget:
    """Adds to `files` what must travel with it."""
    orders = [Order(key, cell.model, cell.path, cell.slots) for key, cell in keyed_cells(plan, target.name)]
    models = {order.model: plan.model(order.model) for order in orders}
    threads = threads_for(target, list(models.values()), _ROOMY)
    travelling = {name: model for name, model in models.items() if _travels(model, target)}
    made = model_files(travelling, target, sys.executable)
    found = {name: _packed_model(model, target, made.get(name), files) for name, model in models.items()}
    request, failed = request_for(target, threads, models, found, orders, plan.samplers)
    pins = {package: _pin(package) for package in target.packages}
    return PackedTarget(
        name=target.name,
        request=request,
        failed=failed,
        python=target.python,
        pins=dict(filter(None, pins.values())),
        unpinned=[package for package, pin in pins.items() if pin is None],
        fixed_threads=target.threads is not None,
        optional=target.optional,
    )


def _pin(package: str) -> tuple[str, str] | None:
    requirement = parse(package)
    if requirement is None or requirement.marker:
        return None
    exact = [s.version for s in requirement.specifier if s.operator == "==" and "*" not in s.version]
    return (requirement.name, exact[0]) if exact else None


def _travels(model: PlannedModel, target: PlannedTarget) -> bool:
    """Canaries travel, and so do GGUF files, since converting one needs the farm. Other weights do not."""
    if model.source.kind == "gguf" and not reads_gguf(target):
        raise BadInput(
            f"{model.name}: in a bundle, a GGUF needs a target that reads one, and {target.name} does not"
        )
    return model.source.kind in SEEDED or reads_gguf(target)


def _packed_model(
    model: PlannedModel,
    target: PlannedTarget,
    found: interface.Model | Obstacle | None,
    files: dict[str, Path],
) -> interface.Model | Obstacle:
    if found is None:
        return interface.Model(model.name, "", model.source.weights_hash, model.vocab_size, model.longest, "")
    if isinstance(found, Obstacle):
        if found.retriable:
            raise FarmError(f"cannot pack {model.name} for {target.name}: {found.cause}")
        return found
    source, folder = Path(found.folder), f"models/{model.source.weights_hash[:16]}"
    names = [file.name for file in source.iterdir() if file.is_file()]
    weights = [] if found.gguf else [name for name in names if name.endswith(".safetensors")]
    files |= {f"{folder}/{name}": source / name for name in small_files(names) + weights}
    if found.gguf is None:
        return replace(found, folder=folder, cache="")
    gguf = Path(found.gguf)
    place = f"{folder}/{model.gguf.sha256[:16] if model.gguf else 'converted'}"
    files |= {f"{place}/{part.name}": part for part in gguf_files(gguf)}
    return replace(found, folder=folder, cache="", gguf=f"{place}/{gguf.name}", seeded_ggufs=())


def _write(out: Path, manifest: bytes, files: Mapping[str, Path]) -> None:
    unfinished = out.with_name(f"{out.name}.partial")
    try:
        with zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.writestr("__main__.py", _MAIN)
            archive.writestr(MANIFEST, manifest)
            for name, file in files.items():
                # Weights hardly compress, and take minutes to try.
                archive.write(file, name, zipfile.ZIP_STORED if name.endswith(".gguf") else None)
        unfinished.replace(out)
    finally:
        unfinished.unlink(missing_ok=True)
