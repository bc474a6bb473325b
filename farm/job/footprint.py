"""The files that a plan would add to this machine: downloads, and what is made from them in the cache."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from farm import places
from farm.engines import traits
from farm.environments import cache as environments
from farm.job.estimate import gguf_type, holds_quantised, reads_gguf
from farm.models.convert.files import converted_place, dequantised_place, narrow_type
from farm.models.convert.releases import PINNED
from farm.models.sources import config_folder, missing_files, missing_gguf_files
from farm.plan import Plan, PlannedModel, PlannedTarget
from farm_workers.file_cache import known_hash, quantised_place

#: What a quantisation's scales, and the tensors that it keeps finer, add to the bits in its name.
_EXTRA_BITS = 0.9
#: With its environment.
_CONVERTER_BYTES = 200_000_000


@dataclass(frozen=True)
class File:
    name: str
    bytes: int


def downloads(plan: Plan, unreferenced: Collection[str]) -> list[File]:
    """Into the hub's cache. `unreferenced` names the models whose reference is yet to be computed."""
    found: list[tuple[str, int]] = []
    for model, target in _pairs(plan):
        if model.gguf and reads_gguf(target):
            found += missing_gguf_files(model.gguf)
            if holds_quantised(target, model):
                found += missing_files(model.source)
        elif not target.url:
            found += missing_files(model.source)
        if model.name in unreferenced:
            found += missing_files(model.reference.source)
    return [File(*each) for each in dict.fromkeys(found)]


def cache_files(plan: Plan, unreferenced: Collection[str]) -> list[File]:
    """GGUF files, dequantised weights and environments. What the cache has already is left out."""
    found = [file for model, target in _pairs(plan) for file in _weights(model, target)]
    references = (model.reference.target for model in plan.models if model.name in unreferenced)
    found += (file for model in plan.models for file in _miniature(model))
    users = [*(target for _, target in _pairs(plan)), *references]
    for packages, target in {target.packages: target for target in users if target.packages}.items():
        if not environments.is_ready(packages, target.env):
            name = ", ".join(target.hide(list(packages)))
            found.append(File(f"environment for {name}", traits(target.engine).installed_bytes))
    converts = (t for m, t in _pairs(plan) if reads_gguf(t) and (not m.gguf or holds_quantised(t, m)))
    if not PINNED.place.exists() and next(converts, None):
        found.append(File("llama.cpp's converter", _CONVERTER_BYTES))
    return list(dict.fromkeys(found))


def _miniature(model: PlannedModel) -> Iterator[File]:
    source = model.source
    if source.kind == "mini" and not any(config_folder(source).glob("*.safetensors")):
        width = 4 if json.loads(str(source.recipe))["dtype"] == "float32" else 2
        yield File(model.name, width * model.parameters)


def _pairs(plan: Plan) -> Iterator[tuple[PlannedModel, PlannedTarget]]:
    models = {model.name: model for model in plan.models}
    for model, target in dict.fromkeys((cell.model, cell.target) for cell in plan.cells if not cell.skip):
        yield models[model], plan.target(target)


def _weights(model: PlannedModel, target: PlannedTarget) -> Iterator[File]:
    if reads_gguf(target) and not model.gguf:
        yield from _converted(model, target)
    # Only an engine that can load nothing else is given a lone GGUF's weights as a checkpoint.
    is_read = (reads_gguf(target) or target.url) and traits(model.reference.target.engine).streams_weights
    digest = model.source.base_hash
    if model.source.kind == "gguf" and not is_read and not dequantised_place(digest, digest).exists():
        yield File(f"{model.name}, dequantised", 4 * model.parameters)


def _converted(model: PlannedModel, target: PlannedTarget) -> Iterator[File]:
    """Each file is named by the hash of the one that it is made from, which is known only if that exists."""
    cache, kind, folder = places.cache_dir(), gguf_type(target), config_folder(model.source)
    converted = converted_place(PINNED, folder, model.source.base_hash, to_quantise=kind != "f32")
    if target.converter or not converted.exists():
        width = 2 if kind != "f32" and narrow_type(folder) else 4
        yield File(f"{model.name} as a GGUF", width * model.parameters)
    if kind != "f32" and not quantised_place(cache, known_hash(converted, cache) or "", kind).exists():
        yield File(f"{model.name}, {kind}", int(model.parameters * _bits(kind) / 8))


def _bits(kind: str) -> float:
    """For each weight, by the number in a name such as q4_k_m."""
    named = int(match[0]) if (match := re.search(r"\d+", kind)) else 8
    return named if named >= 16 else named + _EXTRA_BITS
