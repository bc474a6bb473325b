"""A job's models: where each comes from, what it is called, and which targets run it."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from farm.engines import WeightFormat, traits
from farm.errors import BadInput
from farm.job.canary_sets import CanarySets
from farm.job.entries import GgufEntry, ModelEntry, ReferenceEntry, SourceEntry
from farm.job.origin import Origin
from farm.job.schema import GgufKeys, JobKeys, ModelKeys, ReferenceKeys, TargetKeys
from farm.job.targets import reference_target
from farm.job.text_files import similar_file
from farm.plan import SEEDED
from farm.text import shown, unknown
from farm_workers import canaries
from farm_workers.canaries import zoo

_HUB_ID = re.compile(r"(?:https://huggingface\.co/)?((?:\w[\w.-]*/)?\w[\w.-]*)/?(?:@(\w[\w./-]*))?", re.ASCII)
_HUB_FILE = re.compile(r"(\w[\w.-]*/\w[\w.@-]*)/(.+\.gguf)", re.ASCII | re.IGNORECASE)


def read_models(job: JobKeys, origin: Origin, sets: CanarySets) -> tuple[ModelEntry, ...]:
    sources = [_with_adapter(keys, origin["models"][i], sets) for i, keys in enumerate(job.models)]
    if job.reference and job.reference.source and (len(set(sources)) > 1 or sets.members(sources[0])):
        message = "one source cannot be the reference of several models. Move `reference` into its model."
        raise origin["reference"]["source"].error(message)
    shared = _reference(job.reference, origin["reference"], sets)
    closest = _closest_entries(sources, sets)
    models = []
    for index, (keys, source) in enumerate(zip(job.models, sources, strict=True)):
        here = origin["models"][index]
        if keys.name and source.kind == "canary" and not keys.adapter:
            raise here["name"].error("a canary keeps its own name. Remove `name`.")
        reference = shared
        if keys.reference:
            reference = _reference(_overlaid(job.reference, keys.reference), here["reference"], sets)
        if (members := sets.members(source)) is None:
            file = keys.gguf or (GgufKeys(file=keys.source) if source.kind == "gguf" else None)
            gguf = _gguf(file, here["gguf"]) if file else None
            models.append(ModelEntry(_name(keys, source), source, sets.reference(source, reference), gguf))
        elif keys.gguf or reference.source:
            raise here.error(
                f"canary:{source.location} is several models, so it takes no `gguf` or reference source."
            )
        else:
            own = (member for member in members if closest[member] == source)
            models += [ModelEntry(f"canary:{s.location}", s, sets.reference(s, reference)) for s in own]
    return _named_apart(models)


def _closest_entries(sources: list[SourceEntry], sets: CanarySets) -> dict[SourceEntry, SourceEntry]:
    """By model, the entry whose settings it takes. Of the sets that include a canary, the smallest wins."""
    largest_first = sorted(sources, key=lambda source: -len(sets.members(source) or ()))
    return {member: source for source in largest_first for member in sets.members(source) or [source]}


def models_of(
    target: TargetKeys, models: tuple[ModelEntry, ...], origin: Origin, sets: CanarySets
) -> frozenset[str]:
    """The names of the models that a target runs."""
    chosen = [] if target.models else list(models)
    for index, written in enumerate(target.models or ()):
        source = _parsed(written, origin[index])
        members = {member.location for member in (source and sets.members(source)) or ()}
        matches = [
            model
            for model in models
            if written == model.name
            or source == model.source
            or (model.source.kind == "canary" and model.source.location in members)
        ]
        if not matches:
            problem = unknown("model", written, [model.name for model in models])
            raise origin[index].error(f"{problem} A target picks among the job's `models`.")
        chosen += matches
    if traits(target.engine).weights is WeightFormat.SAFETENSORS and not target.weights:
        # An engine that reads no GGUF would run the same weights again for each entry, so it takes one.
        first: dict[SourceEntry, ModelEntry] = {}
        chosen = [m for m in sorted(chosen, key=lambda m: bool(m.gguf)) if first.setdefault(m.source, m) is m]
    return frozenset(model.name for model in chosen)


def canary_names(written: str, origin: Origin, sets: CanarySets) -> list[str]:
    """The canaries that a name stands for, as runs name them. Empty for any other model."""
    if not written.lower().startswith("canary:") or "+" in written:
        return []
    source = _source(written, origin, sets)
    return [f"canary:{member.location}" for member in sets.members(source) or [source]]


def _name(keys: ModelKeys, source: SourceEntry) -> str:
    base = f"canary:{source.location}" if source.kind == "canary" else keys.source
    return keys.name or (f"{base}+{keys.adapter}" if keys.adapter else base)


def _with_adapter(keys: ModelKeys, origin: Origin, sets: CanarySets) -> SourceEntry:
    source = _source(keys.source, origin, sets)
    if keys.adapter is None:
        return source
    adapter = _source(keys.adapter, origin["adapter"], sets)
    if sets.members(source) or adapter.kind not in ("hub", "folder"):
        raise origin["adapter"].error("an adapter is a folder or a hub id, and goes with one model.")
    return replace(source, adapter=adapter)


def base_of(config: Mapping[str, Any], folder: Path) -> SourceEntry:
    """The model that an adapter's config names. A relative path starts at the adapter."""
    written = config.get("base_model_name_or_path")
    base = _parsed(written, Origin(str(folder), folder)) if isinstance(written, str) and written else None
    if base is None or base.kind in SEEDED or (base.kind == "folder" and not os.path.isdir(base.location)):
        raise BadInput(
            f"this is an adapter, and its base model, {shown(str(written))}, is not here. "
            "Name both, as in {source: org/model, adapter: ./lora}."
        )
    return base


def _parsed(written: str, origin: Origin) -> SourceEntry | None:
    if written.lower().startswith("canary:"):
        return SourceEntry("canary", written.partition(":")[2].strip().lower(), where=str(origin))
    if written.lower().startswith("mini:"):
        whole = _parsed(written.partition(":")[2].strip(), origin)
        return replace(whole, kind="mini") if whole and whole.kind in ("hub", "folder") else None
    path, hub = origin.path(written), _HUB_ID.fullmatch(written)
    if hub and not os.path.isdir(path):
        return SourceEntry("hub", hub[1], hub[2], str(origin))
    if written.startswith((".", "/", "~")) or os.path.isdir(path):
        return SourceEntry("folder", str(path), where=str(origin))
    return None


def _source(written: str, origin: Origin, sets: CanarySets) -> SourceEntry:
    source = _parsed(written, origin)
    is_folder = source is not None and source.kind == "folder" and os.path.isdir(source.location)
    if written.endswith(".gguf") and not is_folder and not written.lower().startswith("mini:"):
        gguf = _gguf(GgufKeys(file=written), origin)
        return SourceEntry("gguf", "/".join(filter(None, (gguf.repo, gguf.file))), gguf.revision, str(origin))
    if source is None:
        raise origin.error(
            "not a model. Write a hub id (org/model), a folder (./model), mini:org/model or canary:NAME."
        )
    if source.kind == "canary" and source.location.partition("/")[0] == zoo.NAME:
        if problem := sets.problem(source.location):
            raise origin.error(problem)
        return sets.with_recipe(source)
    if source.kind == "canary" and source.location not in (known := [*canaries.names(), "all", zoo.NAME]):
        raise origin.error(unknown("canary", source.location, known))
    if source.kind == "folder" and not is_folder:
        path = origin.path(written)
        fix = "" if os.path.exists(path) else similar_file(path)
        raise origin.error(f"{path} is not a folder.{fix or ' Name the folder that holds config.json.'}")
    return source


def _gguf(keys: GgufKeys, origin: Origin) -> GgufEntry:
    repo, file, path = keys.repo, keys.file, origin.path(keys.file)
    if repo is None:
        if os.path.isfile(path):
            return GgufEntry(str(path), where=str(origin))
        if not (match := _HUB_FILE.fullmatch(file)) or os.path.isdir(path.parent):
            fix = similar_file(path) or " Name a GGUF file, or one on the hub as org/repo/file.gguf."
            raise origin.error(f"no file {path}.{fix}")
        repo, file = match.groups()
    if not (hub := _HUB_ID.fullmatch(repo)):
        raise origin["repo"].error("not a hub id. Write it as org/repo, or org/repo@revision.")
    return GgufEntry(file, hub[1], hub[2], str(origin))


def _overlaid(shared: ReferenceKeys | None, own: ReferenceKeys) -> ReferenceKeys:
    """A model's reference takes the keys that it leaves out from the job's, if the engine is the same."""
    if shared is None or ("engine" in own.model_fields_set and own.engine != shared.engine):
        return own
    inherited = shared.model_fields_set - own.model_fields_set
    for pair in ({"packages", "python"}, {"device", "gpus"}):
        if pair & own.model_fields_set:
            inherited -= pair
    return own.model_copy(update={key: getattr(shared, key) for key in inherited})


def _reference(keys: ReferenceKeys | None, origin: Origin, sets: CanarySets) -> ReferenceEntry:
    keys = keys or ReferenceKeys()
    source = _source(keys.source, origin["source"], sets) if keys.source else None
    if source and sets.members(source):
        raise origin["source"].error("a reference has one source. Name one canary.")
    return ReferenceEntry(reference_target(keys, origin), source, chosen=bool(keys.model_fields_set))


def _named_apart(models: list[ModelEntry]) -> tuple[ModelEntry, ...]:
    """Entries that share a source are told apart by their GGUF file, which goes into their names."""
    ggufs: dict[SourceEntry, set[GgufEntry | None]] = defaultdict(set)
    for model in models:
        if model.gguf in ggufs[model.source]:
            raise BadInput(f"{model.source.where}: duplicate model {shown(model.name)}. List it once.")
        ggufs[model.source].add(model.gguf)
    plain = {model.name for model in models if model.gguf is None}
    named: dict[str, ModelEntry] = {}
    for model in models:
        name = model.name
        if model.gguf and (name in named or name in plain):
            name += f"+{PurePath(model.gguf.file).name}"
        if name in named:
            raise BadInput(
                f"{model.source.where}: duplicate model name {shown(name)}. Give this entry its own `name`."
            )
        named[name] = replace(model, name=name)
    return tuple(named.values())
