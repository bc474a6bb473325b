"""From a job file to a `Job`."""

from pathlib import Path
from typing import Any

from farm.job import document
from farm.job.canary_sets import Adopted, CanarySets
from farm.job.entries import Job
from farm.job.known_file import read_known
from farm.job.origin import Origin
from farm.job.prompt_files import read_prompts
from farm.job.schema import JobKeys, TrafficKeys
from farm.job.sources import models_of, read_models
from farm.job.targets import read_targets
from farm.job.text_files import read_text
from farm.job.traffic import read_traffic
from farm.plan import Schedule
from farm_workers.interface import PATHS, TRAFFIC_PATHS

MOST_JOB_BYTES = 4 * 2**20
#: A job has one run for each model, target and path.
MOST_RUNS = 100_000


def load_job(path: Path, adopted: Adopted | None = None) -> Job:
    """Read and check a job file and its prompt files, or raise `BadInput`. `-` is standard input."""
    if str(path) == "-":
        text = read_text(Path("/dev/stdin"), MOST_JOB_BYTES)
        return job_from_dict(document.parse(text, "job"), Path.cwd(), "job", adopted)
    data = document.parse(read_text(path, MOST_JOB_BYTES), str(path))
    file = Origin(str(path), Path.cwd()).path(str(path))
    return _job(data, Origin(str(path), file.parent, data), path.stem, file, CanarySets(adopted))


def job_from_dict(data: Any, base: Path, name: str, adopted: Adopted | None = None) -> Job:
    """Check a job made in code. Relative paths start at `base`, and `name` is its default name."""
    return _job(data, Origin(name, base.absolute()), name, None, CanarySets(adopted))


def _job(data: Any, origin: Origin, name: str, file: Path | None, sets: CanarySets) -> Job:
    if not isinstance(data, dict):
        raise origin.error(
            "not a job. The smallest has `models: [canary:llama]` and `targets: [{engine: transformers}]`."
        )
    # A key that starts with `x-` only holds anchors.
    keys = origin.validate(JobKeys, {key: data[key] for key in data if not str(key).startswith("x-")})
    models = read_models(keys, origin, sets)
    targets = read_targets(keys.targets, origin["targets"])
    paths = PATHS if "all" in keys.paths else tuple(dict.fromkeys(keys.paths))
    has_traffic = not set(paths).isdisjoint(TRAFFIC_PATHS)
    if keys.traffic and not has_traffic:
        raise origin["traffic"].error("is for the traffic path. Add `traffic` to `paths`.")

    target_models, runs = {}, 0
    for index, target in enumerate(targets):
        here = origin["targets"][index]
        target_models[target.name] = models_of(keys.targets[index], models, here["models"], sets)
        runs += len(target_models[target.name]) * len(paths)
        if runs > MOST_RUNS:
            raise here.error(
                f"models × targets × paths passes the limit of {MOST_RUNS:,} runs. Split the job."
            )
    for index, target in enumerate(targets):
        if target.against and (unmatched := target_models[target.name] - target_models[target.against]):
            raise origin["targets"][index]["against"].error(
                f"{target.against} does not run {min(unmatched)}, so it cannot be the baseline there. "
                "Give both targets the same `models`."
            )

    return Job(
        name=keys.name or name,
        file=file,
        models=models,
        prompts=read_prompts(data["prompts"], origin["prompts"]) if "prompts" in data else None,
        paths=paths,
        targets=targets,
        target_models=target_models,
        samplers=tuple(sampler.model_dump(exclude_none=True) for sampler in keys.samplers),
        schedule=Schedule(keys.schedule.cron, keys.schedule.timezone) if keys.schedule else None,
        keep=keys.keep,
        signatures=keys.signatures,
        paths_named="paths" in keys.model_fields_set,
        known=read_known(keys.known, origin["known"]),
        traffic=read_traffic(keys.traffic or TrafficKeys()) if has_traffic else None,
    )
