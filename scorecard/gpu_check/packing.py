"""The check's job, and the bundle that carries it together with the code that plants its faults."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.bundle.pack import pack
from farm.job import job_from_dict
from farm.job.planner import plan_job
from farm.plan import Cell, Plan
from farm.store.database import Database
from scorecard.faults import change

#: Plain attention, sliding windows, routed experts, latent attention, and learned positions with biases.
#: Each takes one path beside `prefill`, so that the result is small enough to attach to a report.
_PATHS = {
    "canary:llama": "decode",
    "canary:gemma3": "chunked",
    "canary:mixtral": "batched",
    "canary:deepseek-v3": "generate",
    "canary:gpt2": "repeat",
}
#: Its prompt has over a thousand tokens.
_LONG = "canary:llama-far"
MODELS = [*_PATHS, _LONG]
DTYPES = ("float32", "float16", "bfloat16")
#: A size for each of DTYPES. Each is caught on a CPU with room to spare for a GPU's wider limits.
FAULTS = {
    "scale": (1e-4, 5e-3, 5e-2),
    "rope-base": (0.999, 0.9, 0.5),
    "attention-scale": (1e-3, 0.1, 0.1),
    "first-token": (0.01, 1, 1),
    "window": (32, 32, 16),
    "position": (32, 32, 8),
    "stale-cache": (24, 3, 3),
    "cache-bits": (10, 5, 3),
}
#: It goes through the cache, which some of the faults need.
_FAULT_PATH = "chunked"

#: An engine process starts in a folder that holds a link to the bundle's `farm_workers`, and nothing else.
_PLANTER = "farm_workers/planter"
_PLANTING_FILES = ("__init__.py", "faults.py", "planting.py", "torch_faults.py")
_START = "from scorecard.planting import into_models_by_name\n\ninto_models_by_name()\n"


def write_bundle(database: Database, device: str, out: Path) -> int:
    """Returns the number of runs."""
    runs = pack(database, _plan(device), out).runs
    with zipfile.ZipFile(out, "a", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{_PLANTER}/sitecustomize.py", _START)
        for name in _PLANTING_FILES:
            archive.write(Path(__file__).parents[1] / name, f"{_PLANTER}/scorecard/{name}")
    return runs


def _plan(device: str) -> Plan:
    """A job file can neither rename a canary nor keep a search path relative, so faults are added here."""
    plan = plan_job(job_from_dict(_job(device), Path.cwd(), "gpu-check"))
    llama = plan.model(MODELS[0])
    slots = tuple(range(len(llama.prompts)))
    targets = list(plan.targets)
    cells = [cell for cell in plan.cells if cell.path in ("prefill", _PATHS.get(cell.model))]
    for place, dtype in enumerate(DTYPES):
        name = f"{dtype}-planted"
        targets.append(replace(plan.target(f"{dtype}-sdpa"), name=name, env={"PYTHONPATH": _PLANTER}))
        faults = (change(kind, sizes[place]) for kind, sizes in FAULTS.items())
        cells += [Cell(f"{llama.name}+{fault}", name, _FAULT_PATH, slots) for fault in faults]
    faulty = dict.fromkeys(cell.model for cell in cells if cell.model not in MODELS)
    models = (*plan.models, *(replace(llama, name=name) for name in faulty))
    return replace(plan, models=models, targets=tuple(targets), cells=tuple(cells))


def _job(device: str) -> dict[str, Any]:
    def target(dtype: str, name: str, attention: str, against: str = "", **keys: Any) -> dict[str, Any]:
        keys |= {"against": f"{dtype}-{against}"} if against else {}
        keys |= {"dtype": dtype, "device": device, "options": {"attn_implementation": attention}}
        return {"name": f"{dtype}-{name}", "engine": "transformers"} | keys

    # `against` holds a repeat, and a change of kernel, to the limit that a series' own history sets.
    targets = [target(dtype, "sdpa", "sdpa") for dtype in DTYPES]
    others = [target(dtype, "eager", "eager", "sdpa") for dtype in DTYPES[1:]]
    others.append(target("bfloat16", "sdpa-again", "sdpa", "sdpa"))
    if device == "cuda":
        others.append(target("float32", "tf32", "sdpa", env={"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}))
    targets += [each | {"models": list(_PATHS)} for each in others]
    return {"models": MODELS, "paths": ["prefill", *_PATHS.values()], "targets": targets}
