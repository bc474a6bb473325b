"""Gets a node ready for a target: its environment, and its models' files."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from farm import models
from farm.engines import WeightFormat, traits
from farm.environments import cache as environments
from farm.environments.uv import Unsolvable
from farm.errors import BadInput, FarmError, Obstacle
from farm.fleet.nodes import devices_here
from farm.job.estimate import gguf_type, reads_gguf
from farm.job.targets import dequantised_gguf
from farm.job.traffic import needs_seeded_ggufs
from farm.models import convert
from farm.models.convert.files import dequantised_place
from farm.models.seeded_ggufs import seeded_ggufs
from farm.models.sources import lone_gguf
from farm.places import cache_dir
from farm.plan import PlannedModel, PlannedTarget
from farm_workers import interface
from farm_workers.cache_names import note_use
from farm_workers.devices import DEVICES
from farm_workers.protocol import Failure


@dataclass(frozen=True)
class Provisions:
    python: str = ""
    built: bool = False
    #: By model. A failed environment is an obstacle to every one.
    files: dict[str, interface.Model | Obstacle] = field(default_factory=dict)


def provision(target: PlannedTarget, lock: Sequence[str], wanted: Mapping[str, PlannedModel]) -> Provisions:
    try:
        python, built = interpreter(target, lock)
    except (FarmError, OSError) as error:
        return Provisions(files=dict.fromkeys(wanted, _failed(error, target)))
    return Provisions(python, built, model_files(wanted, target, python))


def interpreter(target: PlannedTarget, lock: Sequence[str]) -> tuple[str, bool]:
    """The target's Python, and whether its environment had to be built."""
    if lack := target.lack():
        raise FarmError(lack)
    if target.python:
        found = shutil.which(target.python)
        if found is None:
            raise FarmError(f"the target's `python`, {target.python}, is not an interpreter on this node")
        return found, False
    if not lock and environments.satisfied_here(target.packages, target.env):
        return sys.executable, False
    lock = lock or environments.resolve(target.packages, target.env)
    cards = [name for kind, names in devices_here().items() if DEVICES[kind].counted_by_ray for name in names]
    environment = environments.build(lock, target.env, cards)
    return environment.python, environment.built


def model_files(
    wanted: Mapping[str, PlannedModel], target: PlannedTarget, python: str
) -> dict[str, interface.Model | Obstacle]:
    """`python` is the target's."""
    try:
        release = convert.release_for(target.converter, python)
    except (interface.Refused, FarmError, OSError) as error:
        return dict.fromkeys(wanted, _failed(error, target))
    found: dict[str, interface.Model | Obstacle] = {}
    with convert.Converter(release, target.timeout) as converter:
        for name, model in wanted.items():
            try:
                found[name] = _files(model, target, converter)
            except interface.Unsupported as error:
                found[name] = Obstacle(Failure.UNSUPPORTED, str(error))
            except (interface.Refused, FarmError, OSError) as error:
                found[name] = _failed(error, target)
    return found


def _failed(error: Exception, target: PlannedTarget) -> Obstacle:
    """Unless the job is at fault, the node's disk, network or files are, and those can be put right."""
    refused = isinstance(error, interface.Refused | BadInput | Unsolvable)
    cause = target.scrub(str(error))
    return Obstacle(Failure.REFUSED if refused else Failure.INFRASTRUCTURE, cause)


def _files(model: PlannedModel, target: PlannedTarget, converter: convert.Converter) -> interface.Model:
    longest, source = model.longest, model.source
    only_gguf = traits(target.engine).weights is WeightFormat.GGUF and not target.url
    needs_gguf = reads_gguf(target)
    digest = dequantised_gguf(model)
    own = model.gguf if needs_gguf and not digest else None
    is_lone = digest and source.kind == "gguf"
    folder = models.fetch(source, weights=not (own or target.url or is_lone))
    adapter = None if target.url else models.fetch_adapter(source)
    gguf, traced = None, tuple[str, ...]()
    if digest:
        folder, traced = _dequantised(model, target, converter, digest, folder)
    elif own:
        from farm.models.convert.vocabulary_check import check_vocabulary

        check_vocabulary(gguf := models.fetch_gguf(own), folder)
    elif needs_gguf:
        how = {"canary": source.kind == "canary", "to_quantise": gguf_type(target) != "f32"}
        gguf = convert.gguf_for(converter, folder, source.base_hash, **how)
        note_use(cache_dir(), gguf, model.name)
    if adapter and only_gguf:
        adapter = convert.adapter_gguf(converter, adapter, folder, source.weights_hash)
        note_use(cache_dir(), adapter, f"the adapter of {model.name}")
    seeded = seeded_ggufs(converter, model, folder) if only_gguf and needs_seeded_ggufs(model, target) else ()
    return interface.Model(
        name=model.name,
        folder=str(folder),
        weights_hash=model.source.weights_hash,
        vocab_size=model.vocab_size,
        longest_prompt=longest,
        cache=str(cache_dir()),
        gguf=str(gguf) if gguf else None,
        gguf_converted=needs_gguf and own is None,
        adapter=str(adapter) if adapter else None,
        seeded_ggufs=seeded,
        dequantise=model.dequantised is not None,
        traced_gguf=traced,
    )


def _dequantised(
    model: PlannedModel, target: PlannedTarget, converter: convert.Converter, digest: str, folder: Path
) -> tuple[Path, tuple[str, ...]]:
    """For a reference on a GGUF's weights: its `folder` and its `traced_gguf`."""
    source = model.source
    own = lone_gguf(source) if source.kind == "gguf" else model.gguf
    file = models.fetch_gguf(own) if own else models.quantised_here(digest)
    if source.kind == "gguf" and not traits(target.engine).streams_weights:
        return convert.dequantised_folder(converter, file, digest, folder), ()
    trace = convert.trace_of(converter, file, digest, folder, source.base_hash)
    # A target that loaded a lone GGUF as a checkpoint may have had adapters made to fit that folder.
    written = dequantised_place(digest, source.base_hash)
    return written if source.kind == "gguf" and written.exists() else folder, (str(file), str(trace))
