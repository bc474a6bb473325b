"""Gets a node ready for an assignment: its environment, and its models' files."""

import shutil
import sys
from dataclasses import dataclass, field

from farm import models
from farm.engines import WeightFormat, traits
from farm.environments import cache as environments
from farm.environments.uv import Unsolvable
from farm.errors import BadInput, FarmError
from farm.fleet.assignment import Assignment
from farm.places import cache_dir
from farm.plan import Model, Target
from farm_workers import interface


@dataclass(frozen=True)
class Obstacle:
    #: "skipped" or "error".
    state: str
    cause: str
    #: The node's disk, network or files were at fault, and not the job.
    retriable: bool = False


@dataclass(frozen=True)
class Provisions:
    python: str = ""
    built: bool = False
    #: By model. A failed environment is an obstacle to every one.
    files: dict[str, interface.Model | Obstacle] = field(default_factory=dict)


def provision(assignment: Assignment) -> Provisions:
    try:
        python, built = _interpreter(assignment)
    except (FarmError, OSError) as error:
        return Provisions(files=dict.fromkeys(assignment.models, _failed(error)))
    files = {name: _try_files(model, assignment.target) for name, model in assignment.models.items()}
    return Provisions(python, built, files)


def _interpreter(assignment: Assignment) -> tuple[str, bool]:
    target = assignment.target
    if target.python:
        found = shutil.which(target.python)
        if found is None:
            raise FarmError(f"the target's `python`, {target.python}, is not an interpreter on this node")
        return found, False
    if not assignment.lock and environments.satisfied_here(target.packages):
        return sys.executable, False
    environment = environments.build(assignment.lock or environments.resolve(target.packages))
    return environment.python, environment.built


def _try_files(model: Model, target: Target) -> interface.Model | Obstacle:
    try:
        return _files(model, target)
    except interface.Unsupported as error:
        return Obstacle("skipped", str(error))
    except (interface.Refused, FarmError, OSError) as error:
        return _failed(error)


def _failed(error: Exception) -> Obstacle:
    return Obstacle("error", str(error), not isinstance(error, interface.Refused | BadInput | Unsolvable))


def _files(model: Model, target: Target) -> interface.Model:
    longest = max(len(prompt.ids) for prompt in model.prompts)
    needs_gguf = traits(target.engine).weights is WeightFormat.GGUF
    own = model.gguf if needs_gguf else None
    folder = models.fetch(model.source, weights=own is None)
    gguf = None
    if needs_gguf:
        from farm.models import convert

        if own:
            gguf = models.fetch_gguf(own)
            convert.check_vocabulary(gguf, folder)
        else:
            gguf = convert.gguf_for(folder, model.source.weights_hash, longest)
    return interface.Model(
        name=model.name,
        folder=str(folder),
        weights_hash=model.source.weights_hash,
        vocab_size=model.vocab_size,
        longest_prompt=longest,
        cache=str(cache_dir()),
        gguf=str(gguf) if gguf else None,
        gguf_converted=needs_gguf and own is None,
    )
