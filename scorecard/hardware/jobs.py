"""The sweeps: planted faults with no history, honest runs with none, and a fault on each class alone."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from farm_workers import canaries
from scorecard import models
from scorecard.faults import change
from scorecard.hardware.backends import LLAMA_CPP, TRANSFORMERS, BackEnd
from scorecard.targets import Job, Keys, with_startup

FAULTS, HONEST, MORE_PATHS, BLAME = "faults", "honest", "more-paths", "blame"
PLANTED = (change("rope-base", 0.9), change("attention-scale", 0.05))
#: The twins' imitations were worked out on these. The other canaries played no part in that.
TUNED_ON = ("llama", "llama-wide", "gpt2")

_PRECISIONS = {
    TRANSFORMERS: ("float32", "float16", "bfloat16"),
    LLAMA_CPP: ("f32", "f16", "bf16", "q8_0", "q4_k_m", "q4_0"),
}
_WITH_FAULTS = {TRANSFORMERS: ("float16", "bfloat16"), LLAMA_CPP: ("f16", "bf16", "q8_0")}
#: On many other canaries llama.cpp has a known fault on any hardware, or cannot load the shape.
_ON_LLAMA_CPP = (
    "gpt2",
    "llama",
    "llama-faint",
    "llama-far",
    "llama-head-128",
    "llama-head-64",
    "llama-linear-rope",
    "llama-long",
    "llama-rope-parameters",
    "llama-wide",
    "llama3",
    "mistral-nemo",
    "qwen2",
)
_FAULTY_MODELS = ("llama", "mistral-nemo")
#: Plain RoPE, and every engine runs them. Each back end of an engine gets its fault on another one.
_BLAMED_MODELS = ("llama", "llama-head-64", "llama-head-128", "qwen2", "mistral-nemo", "llama-wide")


def jobs(root: Path, back_ends: Sequence[BackEnd], names: Sequence[str]) -> list[Job]:
    copies = [models.folder_model(root, f"{name}+{fault}") for name in _FAULTY_MODELS for fault in PLANTED]
    planted = [_planting(root, b, precision) for b in back_ends for precision in _WITH_FAULTS[b.engine]]
    listed = [f"canary:{name}" for name in names or canaries.names()]
    runs = {TRANSFORMERS: listed, LLAMA_CPP: listed if names else [f"canary:{n}" for n in _ON_LLAMA_CPP]}
    honest = {
        b.name: [b.target(p) | {"models": runs[b.engine][b.share]} for p in _PRECISIONS[b.engine]]
        for b in back_ends
    }
    # Under an emulator these paths would take hours, and on x86 the scorecard has them.
    stepping = [target for each in back_ends if "vulkan" in each.parts for target in honest[each.name]]
    blamed = blamed_models(back_ends)
    alone = [
        _planting(
            root,
            each,
            _WITH_FAULTS[each.engine][0],
            {blamed[each.name]: PLANTED[0]} if each.name in blamed else {},
        )
        for each in back_ends
        if each.name in blamed or not (each.parts or each.keys)
    ]
    found = [
        Job(
            FAULTS,
            {"models": copies, "prompts": models.canary_prompts(), "paths": "prefill", "targets": planted},
        ),
        Job(
            HONEST, {"models": listed, "paths": "prefill", "targets": [*chain(*honest.values())]}, trial=False
        ),
        Job(
            MORE_PATHS,
            {"models": listed, "paths": ["chunked", "batched", "truncated", "repeat"], "targets": stepping},
            trial=False,
        ),
        Job(
            BLAME, {"models": sorted(set(blamed.values())), "paths": "prefill", "targets": alone}, trial=False
        ),
    ]
    return [job for job in found if job.keys["models"] and job.keys["targets"]]


def blamed_models(back_ends: Sequence[BackEnd]) -> dict[str, str]:
    """By each back end that is not x86's: the model on which it alone has a fault."""
    found = {}
    for engine in _PRECISIONS:
        others = [
            each.name for each in back_ends if each.engine == engine and {"arm", "vulkan"} & set(each.parts)
        ]
        found |= {name: f"canary:{model}" for name, model in zip(others, _BLAMED_MODELS, strict=False)}
    return found


def _planting(root: Path, back_end: BackEnd, precision: str, chosen: dict[str, str] | None = None) -> Keys:
    target = back_end.target(precision)
    folder = root / "patches" / f"{target['name']}{'-alone' * bool(chosen)}"
    return with_startup(target, folder, "into_models_by_name", {"engine": back_end.engine, **(chosen or {})})
