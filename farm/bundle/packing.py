"""Packs a plan as a zip application."""

import hashlib
import secrets
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import farm_workers
from farm.bundle.checking import keyed_cells
from farm.engines import WeightFormat, traits
from farm.environments.requirements import parse
from farm.errors import FarmError
from farm.fleet.assignment import Assignment, Item
from farm.fleet.nodes import Node
from farm.fleet.placement import threads_for
from farm.fleet.provision import Obstacle, provision
from farm.fleet.scoring import loads_for
from farm.models.folder import small_files
from farm.models.sources import gguf_parts
from farm.plan import Model, Plan, Target
from farm.store.bundles import record_bundle
from farm.store.database import Database
from farm_workers import interface
from farm_workers.bundle.manifest import MANIFEST, Errand, Manifest, Weights, dump_manifest
from farm_workers.secrets import hide

_MAIN = """\
import sys

if sys.version_info < (3, 10):
    sys.exit("this bundle needs Python 3.10 or later")

from importlib.util import find_spec
from pathlib import Path

if find_spec("numpy") is None:
    sys.exit("this bundle needs numpy: start it with the Python that has the engine")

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
    #: Settings that hold a secret, as `target.env.NAME`.
    secrets_left_out: list[str]


def pack(database: Database, plan: Plan, out: Path) -> Packed:
    package = Path(farm_workers.__file__).parent
    files = {file.relative_to(package.parent).as_posix(): file for file in sorted(package.rglob("*.py"))}
    left_out: list[str] = []
    errands = [_errand(plan, _without_secrets(target, left_out), files) for target in plan.targets]
    needed = {load.model.name for errand in errands for load in errand.loads if not load.model.folder}
    weights = {
        model.name: Weights(model.source.weights_hash, model.source.location, model.source.revision)
        for model in plan.models
        if model.name in needed
    }
    manifest = dump_manifest(Manifest(plan.name, secrets.token_hex(16), weights, errands))
    digest = hashlib.sha256(manifest).hexdigest()
    database.write(partial(record_bundle, digest=digest, plan=plan))
    _write(out, manifest, files)
    return Packed(digest, len(plan.cells), list(weights), left_out)


def _without_secrets(target: Target, left_out: list[str]) -> Target:
    def public(settings: Mapping[str, Any], where: str) -> dict[str, Any]:
        kept = {}
        for name, value in settings.items():
            if isinstance(value, Mapping):
                kept[name] = public(value, f"{where}.{name}")
            elif hide({name: value}) == {name: value}:
                kept[name] = value
            else:
                left_out.append(f"{where}.{name}")
        return kept

    groups: dict[str, Any] = {
        group: public(getattr(target, group), f"{target.name}.{group}")
        for group in ("env", "options", "generate_options")
    }
    return replace(target, packages=tuple(hide(target.packages)), **groups)


def _errand(plan: Plan, target: Target, files: dict[str, Path]) -> Errand:
    """Adds to `files` what must travel with it."""
    items = [
        Item(key, cell.model, cell.path, cell.slots, pin_id=0) for key, cell in keyed_cells(plan, target.name)
    ]
    models = {item.model: plan.model(item.model) for item in items}
    threads = threads_for(target, list(models.values()), _ROOMY)
    assignment = Assignment(target, (), threads, models, {}, tuple(items), plan.samplers)
    found = {name: _model_files(model, assignment, files) for name, model in models.items()}
    ready = {name: model for name, model in found.items() if isinstance(model, interface.Model)}
    ended = [
        {"kind": obstacle.state, "keys": [i.key for i in items if i.model == name], "reason": obstacle.cause}
        for name, obstacle in found.items()
        if isinstance(obstacle, Obstacle)
    ]
    pins = {package: _pin(package) for package in target.packages}
    return Errand(
        name=target.name,
        loads=loads_for(assignment, [item for item in items if item.model in ready], ready),
        ended=ended,
        env=target.env,
        python=target.python,
        pins=dict(filter(None, pins.values())),
        unpinned=[package for package, pin in pins.items() if pin is None],
        fixed_threads=target.threads is not None,
        timeout=target.timeout,
        optional=target.optional,
    )


def _pin(package: str) -> tuple[str, str] | None:
    requirement = parse(package)
    if requirement is None or requirement.marker:
        return None
    exact = [s.version for s in requirement.specifier if s.operator == "==" and "*" not in s.version]
    return (requirement.name, exact[0]) if exact else None


def _model_files(model: Model, assignment: Assignment, files: dict[str, Path]) -> interface.Model | Obstacle:
    """Canaries travel, and so do GGUF files, since converting one needs the farm. Other weights do not."""
    target = replace(assignment.target, packages=(), python=None)
    if model.source.kind != "canary" and traits(target.engine).weights is not WeightFormat.GGUF:
        longest = max(len(prompt.ids) for prompt in model.prompts)
        return interface.Model(model.name, "", model.source.weights_hash, model.vocab_size, longest, "")
    found = provision(replace(assignment, target=target, models={model.name: model})).files[model.name]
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
    files |= {f"{place}/{part}": gguf.with_name(part) for part in gguf_parts(gguf.name)}
    return replace(found, folder=folder, cache="", gguf=f"{place}/{gguf.name}")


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
