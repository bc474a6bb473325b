"""A job's targets and references, with defaults filled in and paths made absolute."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

from packaging.requirements import InvalidRequirement, Requirement

from farm.engines import BUILT_IN, WeightFormat, traits
from farm.job.gguf_keys import with_gguf
from farm.job.origin import Origin
from farm.job.schema import EngineKeys, TargetKeys
from farm.job.servers import with_server
from farm.plan import CHECKPOINT, NodeChoice, PlannedModel, PlannedTarget
from farm.text import nearest, shown, unknown
from farm_workers.checkpoints.formats import FORMATS
from farm_workers.devices import CPU, DEVICES
from farm_workers.secrets import hide

_QUANT_SPELLINGS = {"fp32": "f32", "float32": "f32", "fp16": "f16", "float16": "f16", "bfloat16": "bf16"}
_LOCAL_PACKAGE = re.compile(r"([\w.-]+(?:\[.*\])? *@ *)?([.~][^:]*|[^:@]*/[^:]*|[^:@]*\.(?:whl|gz|zip))")


def read_targets(listed: list[TargetKeys], origin: Origin) -> tuple[PlannedTarget, ...]:
    targets: dict[str, PlannedTarget] = {}
    for index, keys in enumerate(listed):
        name = keys.name or keys.engine
        if name in targets:
            first = origin[list(targets).index(name)]
            also = f"on line {first.line}" if first.line else f"in {first.key}"
            message = f"duplicate target name {shown(name)}, also {also}. Give each target its own `name`."
            raise origin[index]["name"].error(message)
        target = with_server(_target(name, keys, origin[index]), keys, origin[index])
        target = with_gguf(target, keys, origin[index])
        budget = keys.budget.model_dump(exclude_none=True) if keys.budget else {}
        targets[name] = replace(target, optional=keys.optional, against=keys.against, budget=budget)
    for index, target in enumerate(targets.values()):
        _check_against(target, targets, origin[index]["against"])
    return tuple(targets.values())


def reference_target(keys: EngineKeys, origin: Origin) -> PlannedTarget:
    target = _target("reference", keys, origin)
    engine = traits(target.engine)
    if not engine.library:
        raise origin["engine"].error(
            "a server cannot be the reference. Name a library, such as transformers."
        )
    if engine.reference_package is None:
        return target
    own_software = keys.python or "packages" in keys.model_fields_set
    return replace(
        target,
        options={**engine.reference_options, **target.options},
        packages=target.packages if own_software else (engine.reference_package,),
    )


def with_reader(reference: PlannedTarget, method: str | None) -> PlannedTarget:
    """With any library that dequantises such a checkpoint, unless the job has chosen its version."""
    return _with_library(reference, FORMATS[method].library if method in FORMATS else None)


def with_gguf_reader(reference: PlannedTarget, model: PlannedModel) -> PlannedTarget:
    """With the farm's own release of the library, so that an environment which has served still does."""
    return _with_library(reference, f"gguf=={version('gguf')}" if dequantised_gguf(model) else None)


def dequantised_gguf(model: PlannedModel) -> str | None:
    """The hash of the GGUF whose weights a reference is to compute with, if there is one."""
    if model.dequantised and model.source.kind == "gguf":
        return model.source.base_hash
    return None if model.dequantised == CHECKPOINT else model.dequantised


def _with_library(reference: PlannedTarget, library: str | None) -> PlannedTarget:
    if not library or reference.python or not traits(reference.engine).reference_package:
        return reference
    chosen = any(line.replace("_", "-").startswith(Requirement(library).name) for line in reference.packages)
    return reference if chosen else replace(reference, packages=(*reference.packages, library))


def _target(name: str, keys: EngineKeys, origin: Origin) -> PlannedTarget:
    device = keys.device or ("cuda" if keys.gpus else CPU)
    gpus = int(device != CPU) if keys.gpus is None else keys.gpus
    if traits(keys.engine).on_torch and not DEVICES[device].torch:
        raise origin["device"].error(f"{keys.engine} cannot run on {device}. llama.cpp can.")
    if (device != CPU) != (gpus > 0):
        raise origin["gpus"].error(f"`gpus: {gpus}` contradicts `device: {device}`. Remove one of them.")
    if keys.python and keys.packages:
        message = "`python` names an environment that exists, and `packages` builds one. Keep one of them."
        raise origin["packages"].error(message)
    nodes = keys.nodes
    return PlannedTarget(
        name=name,
        engine=keys.engine,
        dtype=keys.dtype,
        quant=_quant(keys, origin["quant"]),
        device=device,
        threads=keys.threads,
        gpus=gpus,
        memory=keys.memory,
        timeout=keys.timeout or PlannedTarget.timeout,
        queue_timeout=keys.queue_timeout or PlannedTarget.queue_timeout,
        options=keys.options,
        generate_options=keys.generate_options,
        packages=tuple(_package(text, origin["packages"][i]) for i, text in enumerate(keys.packages)),
        python=keys.python and _python(keys.python, origin["python"]),
        env=_environment(keys.env, origin),
        nodes=NodeChoice(nodes.labels, tuple(nodes.hardware), nodes.each) if nodes else NodeChoice(),
        secrets=_secrets(keys, origin["secrets"]),
        harmless=tuple(sorted(set(keys.harmless))),
    )


def _quant(keys: EngineKeys, origin: Origin) -> str | None:
    if keys.quant is None:
        return None
    # For a server that is given no GGUF, it only says that the server quantises.
    served = isinstance(keys, TargetKeys) and (keys.url or keys.serve)
    weights = traits(keys.engine).weights
    if served and weights is not WeightFormat.GGUF:
        weights = WeightFormat.UNDECLARED
    if weights is WeightFormat.SAFETENSORS:
        able = " and ".join(name for name, engine in BUILT_IN.items() if engine.weights is WeightFormat.GGUF)
        raise origin.error(f"`quant` is for {able}. For {keys.engine}, list a quantised model instead.")
    quant = keys.quant.lower().replace("-", "_")
    quant = _QUANT_SPELLINGS.get(quant, quant)
    # Another build of llama.cpp may have types of its own, so only its engine can tell.
    if weights is WeightFormat.GGUF and not keys.packages and not keys.python and quant not in _quants():
        raise origin.error(unknown("quant", quant, _quants()))
    return quant


def _quants() -> list[str]:
    from gguf import LlamaFileType

    return [kind.name.partition("_")[2].lower() for kind in LlamaFileType if "_" in kind.name]


def _package(written: str, origin: Origin) -> str:
    if written.startswith("-"):
        raise origin.error("installer options do not go here. Name a requirement, a URL or a path.")
    if local := _LOCAL_PACKAGE.fullmatch(written):
        return f"{local[1] or ''}{origin.path(local[2])}"
    if "://" not in written:
        try:
            Requirement(written)
        except InvalidRequirement:
            raise origin.error(
                f"{shown(written)} is not a requirement. Write it as pip takes it, such as "
                "transformers==4.52.3, and put quotes around one with a comma."
            ) from None
    return written


def _python(written: str, origin: Origin) -> str:
    """A path, or a bare command that the node looks up."""
    if re.fullmatch(r"[\d.]+", written):
        raise origin.error(f"must be an interpreter, such as .venv/bin/python or python{written}.")
    return str(origin.path(written)) if "/" in written else written


def _environment(env: dict[str, str], origin: Origin) -> dict[str, str]:
    if "PYTHONPATH" not in env:
        return env
    folders = [str(origin.path(folder)) for folder in env["PYTHONPATH"].split(os.pathsep) if folder]
    return env | {"PYTHONPATH": os.pathsep.join(folders)}


def _secrets(keys: EngineKeys, origin: Origin) -> tuple[str, ...]:
    """A name may be a variable that only the nodes have, so only a likely typo of a setting is refused."""
    names = set(_names([keys.env, keys.options, keys.generate_options]))
    for index, name in enumerate(keys.secrets):
        if name not in names and (meant := nearest(name, names - set(keys.secrets), cutoff=0.85)):
            raise origin[index].error(f"the target has no such variable or option. Did you mean {meant!r}?")
        if name not in names and (name in keys.env.values() or hide(name) != name):
            raise origin[index].error("this is a secret's value. List its name instead.")
    return tuple(sorted(set(keys.secrets)))


def _names(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _names(item)


def _check_against(target: PlannedTarget, targets: dict[str, PlannedTarget], origin: Origin) -> None:
    if target.against is None:
        return
    if target.against == target.name:
        raise origin.error("a target cannot be its own baseline. Name another target, or remove `against`.")
    if target.against not in targets:
        raise origin.error(unknown("target", target.against, targets))
    chain = [target.name]
    while (following := targets[chain[-1]].against) in targets and following not in chain:
        chain.append(str(following))
    if following == target.name:
        circle = " -> ".join([*chain, target.name])
        raise origin.error(f"the baselines form a cycle ({circle}). Remove one `against`.")
